"""The JSON Schema of a tool's arguments, and their validation with msgspec and Pydantic."""

import inspect
from collections.abc import Sequence
from typing import Any

import msgspec

from turngate.client.errors import ToolError
from turngate.client.parameters import Parameter
from turngate.client.transport import to_json
from turngate.protocol.jsonio import JsonObject

_NUMBER_KEYWORDS = {"le", "lt", "ge", "gt", "multiple_of", "multipleOf"}
_LENGTH_KEYWORDS = {"minLength", "maxLength", "pattern"}


class Arguments:
    """Each parameter is validated by the library whose types and constraints its annotation uses."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        for_pydantic = [each for each in parameters if each.source == "pydantic"]
        self._model = _pydantic_model(for_pydantic) if for_pydantic else None
        self._struct = _msgspec_struct([each for each in parameters if each.source == "msgspec"])
        # Both libraries may describe the same class, so their definitions need different names.
        self.schema = _struct_schema(self._struct, prefix="_" if self._model else "")
        self._model_keys: set[str] = set()
        if self._model:
            schema = _model_schema(self._model)
            self._model_keys = set(schema["properties"])
            self.schema["properties"] |= schema["properties"]
            self.schema["required"] = [*self.schema.get("required", ()), *schema.get("required", ())]
            if "$defs" in schema:
                self.schema["$defs"] = self.schema.get("$defs", {}) | schema["$defs"]

    def validate(self, args: Any) -> dict[str, Any]:
        """The keyword arguments for the function. Raises `ToolError` with what the model must correct."""
        if not isinstance(args, dict):
            raise ToolError("invalid arguments: expected an object")
        for_struct = {key: value for key, value in args.items() if key not in self._model_keys}
        try:
            values = msgspec.structs.asdict(msgspec.convert(for_struct, self._struct, strict=False))
        except msgspec.ValidationError as error:
            raise ToolError(f"invalid arguments: {error}") from None
        if self._model:
            values |= _validate_model(self._model, {key: args[key] for key in args.keys() & self._model_keys})
        return values


def _default(parameter: Parameter, if_required: Any) -> Any:
    return if_required if parameter.default is inspect.Parameter.empty else parameter.default


def _msgspec_struct(parameters: Sequence[Parameter]) -> type[msgspec.Struct]:
    fields = [(each.name, each.annotation, _default(each, msgspec.NODEFAULT)) for each in parameters]
    return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)


def _struct_schema(struct: type[msgspec.Struct], prefix: str) -> JsonObject:
    """Providers want an object at the top, not a reference to one."""
    (top,), found = msgspec.json.schema_components([struct], ref_template=f"#/$defs/{prefix}{{name}}")
    definitions = {prefix + name: definition for name, definition in found.items()}
    schema: JsonObject = definitions.pop(top["$ref"].rpartition("/")[2])
    del schema["title"]
    return {**schema, "$defs": definitions} if definitions else schema


def _pydantic_model(parameters: Sequence[Parameter]) -> Any:
    from pydantic import create_model  # Only programs that use Pydantic pay for its import.
    from pydantic_core import PydanticUndefined

    fields: JsonObject = {
        each.name: (each.annotation, _default(each, PydanticUndefined)) for each in parameters
    }
    return create_model("Arguments", **fields)


def _model_schema(model: Any) -> JsonObject:
    schema: JsonObject = model.model_json_schema()
    _refuse_misplaced_constraints(schema)
    return schema


def _refuse_misplaced_constraints(schema: Any) -> None:
    """Pydantic accepts a bound on a string, or a length on a number, and fails only when it validates."""
    if isinstance(schema, dict):
        kind, misplaced = schema.get("type"), set()
        if kind in ("integer", "number", "boolean"):
            misplaced = schema.keys() & _LENGTH_KEYWORDS
        elif kind in ("string", "array", "object") and "format" not in schema:
            misplaced = schema.keys() & _NUMBER_KEYWORDS
        if misplaced:
            raise TypeError(f"the constraint '{min(misplaced)}' cannot be checked on a value of type {kind}")
        schema = [value for key, value in schema.items() if key not in ("default", "examples")]
    for child in schema if isinstance(schema, list) else ():
        _refuse_misplaced_constraints(child)


def _validate_model(model: Any, args: JsonObject) -> dict[str, Any]:
    from pydantic import ValidationError

    try:
        # From JSON, since a strict model takes a date or a UUID as a string only there.
        return dict(model.model_validate_json(to_json(args)))
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise ToolError(f"invalid arguments: {'; '.join(problems)}") from None
