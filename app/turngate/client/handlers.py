"""Calling a Python function as a tool, and turning what it returns into a result."""

import asyncio
import contextlib
import dataclasses
import inspect
import json
import logging
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from turngate.client.arguments import Arguments
from turngate.client.errors import ToolError
from turngate.client.parameters import read_parameters
from turngate.protocol.conversation.parts import JsonContent
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.tools import Approval
from turngate.protocol.utils.trace_context import in_trace
from turngate.protocol.views import Request

logger = logging.getLogger(__name__)

RESULT_NOT_SENT = "the tool ran, but its result could not be sent"


@dataclasses.dataclass(frozen=True)
class ToolResult:
    """Return it from a tool to answer with content parts, or with `details` that only clients see."""

    content: JsonContent
    details: JsonObject | None = None
    is_error: bool = False
    context: str | None = None
    """Replaces the session's context."""


class ToolHandler:
    def __init__(self, function: Callable[..., Any], *, approval: Approval, timeout: float) -> None:
        parameters = read_parameters(function)
        self.arguments = Arguments(parameters)
        self.approval = approval
        self.timeout = timeout
        self._function = function
        self._request_names = [each.name for each in parameters if each.source == "request"]

    async def run(self, request: Request) -> ToolResult:
        try:
            async with asyncio.timeout(self.timeout) as limit:
                with in_trace(request.traceparent):
                    return await self(request)
        except ToolError as error:
            return ToolResult(str(error), is_error=True)
        except (Exception, SystemExit):
            # Its text may hold secrets, and the session's user sees every result.
            logger.exception("tool %s failed", request.tool_name, extra=log_ids(request))
            what = "timed out" if limit.expired() else "failed"
            return ToolResult(f"the tool {what}; it may have had its effect", is_error=True)

    async def __call__(self, request: Request) -> ToolResult:
        arguments = self.arguments.validate(request.args) | dict.fromkeys(self._request_names, request)
        if inspect.iscoroutinefunction(self._function):
            value = self._function(**arguments)
        else:
            value = await asyncio.to_thread(self._function, **arguments)
        if inspect.isawaitable(value):
            value = await value
        return _to_result(value)


def log_ids(request: Request) -> dict[str, str]:
    return {"session_id": request.session_id, "turn_id": request.turn_id}


def _to_result(value: Any) -> ToolResult:
    """Never raises: the tool has had its effect, and the model must learn that."""
    if isinstance(value, str):
        return ToolResult(value)
    try:
        if isinstance(value, ToolResult):
            return ToolResult(_to_data(value.content), _to_data(value.details), value.is_error, value.context)
        return ToolResult(json.dumps(_to_data(value), ensure_ascii=False))
    except Exception as error:
        # Only the exception's type is told, as its text may hold secrets.
        return ToolResult(f"{RESULT_NOT_SENT} as JSON ({type(error).__name__})", is_error=True)


def _to_data(value: Any, parents: tuple[Any, ...] = ()) -> Any:
    """The value in JSON's own types. NaN and the infinities become strings."""
    if any(value is parent for parent in parents):
        return "<cycle: not JSON>"
    with contextlib.suppress(Exception):
        plain = msgspec.to_builtins(value, str_keys=True, enc_hook=_describe)
        return json.loads(json.dumps(plain), parse_constant=str)
    # Something inside cannot be encoded, so each member is tried alone.
    parents = (*parents, value)
    if isinstance(value, list | tuple | set | frozenset):
        return [_to_data(member, parents) for member in value]
    if (members := _members(value)) is None:
        return f"<{type(value).__name__}: not JSON>"
    return {str(_to_data(key, parents)): _to_data(member, parents) for key, member in members.items()}


def _members(value: Any) -> Mapping[Any, Any] | None:
    """A Pydantic model is not taken apart, since only its own serializer knows which fields are secret."""
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value if isinstance(value, Mapping) else None


def _describe(value: Any) -> Any:
    """Stands in for a value that msgspec cannot encode. A `repr` is not used, as it may hold secrets."""
    if serializer := getattr(value, "__pydantic_serializer__", None):
        return serializer.to_python(value, mode="json", fallback=_describe)
    if isinstance(value, Mapping):
        return dict(value)
    return f"<{type(value).__name__}: not JSON>"
