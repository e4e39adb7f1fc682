"""A Python function as a tool: its declaration, its checked arguments and its result."""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_type_hints

import msgspec

from turngate.client.records import Request
from turngate.client.transport import to_json
from turngate.protocol.content import Content
from turngate.protocol.jsonio import JsonObject


class ToolError(Exception):
    """Raise it in a tool to give the model this message as an error. The session's user sees it too."""


@dataclass(frozen=True)
class ToolResult:
    """Return it from a tool to answer with content parts, or with `details` that only clients see."""

    content: Content
    details: JsonObject | None = None
    is_error: bool = False


class Handler:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        hints = get_type_hints(function, include_extras=True)
        self._request_names = [name for name, hint in hints.items() if hint is Request and name != "return"]
        fields: list[Any] = []
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"a tool's arguments are passed by name, so it cannot take '{parameter}'")
            if name not in self._request_names:
                default = msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default
                fields.append((name, hints.get(name, Any), default))
        self._arguments = msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)

    def schema(self) -> JsonObject:
        """Providers want an object at the top, not a reference to one."""
        (reference,), definitions = msgspec.json.schema_components([self._arguments])
        schema: JsonObject = definitions.pop(reference["$ref"].rpartition("/")[2])
        del schema["title"]
        return {**schema, "$defs": definitions} if definitions else schema

    async def __call__(self, request: Request) -> ToolResult:
        try:
            arguments = msgspec.structs.asdict(msgspec.convert(request.args, self._arguments, strict=False))
        except msgspec.ValidationError as error:
            raise ToolError(f"invalid arguments: {error}") from None
        arguments |= dict.fromkeys(self._request_names, request)
        if inspect.iscoroutinefunction(self._function):
            value = self._function(**arguments)
        else:
            value = await asyncio.to_thread(self._function, **arguments)
        if inspect.isawaitable(value):
            value = await value
        if isinstance(value, ToolResult):
            return value
        return ToolResult(value if isinstance(value, str) else to_json(value).decode())
