"""The records of the stream-json transport, besides the events that it shares with RPC."""

from typing import Any

import msgspec

from turngate.protocol.events import Event, TokenUsage
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.log_events import Decision
from turngate.runtime.transports.jan.records import InputContentParts


class _Input(msgspec.Struct, tag_field="type", forbid_unknown_fields=True):
    pass


class UserInput(_Input, tag="user"):
    """A further message, read before the model's next request. It has `text` or `content`, not both."""

    text: str | None = None
    content: list[Any] | None = None


class PermissionInput(_Input, tag="permission"):
    """The answer to a `permission_request`."""

    request_id: str
    decision: Decision


class ToolResultInput(_Input, tag="tool_result"):
    """The answer to a `tool_request`."""

    request_id: str
    content: str | list[Any]
    is_error: bool = False
    details: JsonObject | None = None


class AbortInput(_Input, tag="abort"):
    """Ends the run."""


Input = UserInput | PermissionInput | ToolResultInput | AbortInput


class Init(Event):
    """The first record of a run that could be set up."""

    protocol_version: int
    session_id: str
    model: str
    cwd: str
    tools: list[str]
    input_kinds: list[str]
    input_content_parts: InputContentParts | None
    tool_specs: list[JsonObject] | None = None


class PermissionDecision(Event):
    """How a `permission_request` was settled."""

    request_id: str
    decision: Decision


class InputError(Event):
    """An input line was refused. The run goes on."""

    message: str
    line: str
    line_truncated: bool


class RunError(msgspec.Struct):
    code: str
    message: str


class Result(Event):
    """The last record. `num_turns` counts the main agent's rounds; `usage` sums every request."""

    protocol_version: int
    is_error: bool
    result: str
    stop_reason: str
    session_id: str | None
    model: str
    num_turns: int
    duration_ms: int
    usage: TokenUsage
    error: RunError | None = None


RunRecord = Init | PermissionDecision | InputError | Result
