"""A Python type as a turn's output schema, and the turn's output as a value of that type."""

from collections.abc import Callable
from typing import Any, get_args

import msgspec

from turngate.protocol.jsonio import JsonObject, encode


class OutputType:
    """A type that is made of msgspec `Struct`s, or any type that Pydantic takes."""

    def __init__(self, annotation: Any) -> None:
        self._decode: Callable[[bytes], Any]
        if _has_struct(annotation):
            schema, self._decode = msgspec.json.schema(annotation), msgspec.json.Decoder(annotation).decode
        else:
            from pydantic import TypeAdapter  # Only programs that need it pay for its import.

            adapter = TypeAdapter(annotation)
            schema, self._decode = adapter.json_schema(), adapter.validate_json
        # Providers want the type at the top, not a reference to it.
        top = schema["$defs"][schema.pop("$ref").rpartition("/")[2]] if "$ref" in schema else {}
        self.schema: JsonObject = top | schema

    def convert(self, output: Any) -> Any:
        """Raises `ValueError` if the type has a rule that its schema lacks, and the output breaks it."""
        return self._decode(encode(output))


def _has_struct(annotation: Any) -> bool:
    return isinstance(annotation, type(msgspec.Struct)) or any(map(_has_struct, get_args(annotation)))
