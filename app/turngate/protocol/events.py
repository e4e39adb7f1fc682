"""What a turn reports, in Jan's vocabulary. Both transports and both schemas are made from these types."""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal

import msgspec

from turngate.protocol.jsonio import JsonObject

CancelReason = Literal["interrupted", "client_gone", "aborted"]
CompactionReason = Literal["preflight", "context_overflow"]


class TokenUsage(msgspec.Struct):
    """Counts as the provider gave them; null where it gave none. `prompt_tokens` includes cached ones."""

    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    """The part of `completion_tokens` that went into reasoning."""

    def __add__(self, other: "TokenUsage") -> "TokenUsage":
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return TokenUsage(*(None if a is None and b is None else (a or 0) + (b or 0) for a, b in pairs))


def _snake_case(name: str) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name).lstrip("_")


class Event(msgspec.Struct, tag_field="type", tag=_snake_case, omit_defaults=True):
    """A record whose `type` is its class name in snake case."""


Emit = Callable[[Event], None]


class Token(Event):
    """A piece of the answer."""

    text: str


class Reasoning(Event):
    """A piece of the model's reasoning."""

    text: str


class Step(Event):
    """A model round begins. `index` counts from 1; `max` is 0 where there is no cap."""

    index: int
    max: int


class ImageDigest(msgspec.Struct, omit_defaults=True):
    sha256: str
    mime_type: str
    bytes: int
    tool_call_id: str | None = None


class RequestProvenance(Event):
    """The identity of a provider request, and none of its content."""

    session_id: str
    provider: str
    model: str
    request_sha256: str
    body_bytes: int
    run_id: str | None = None
    api_type: str | None = None
    tools_sha256: str | None = None
    images: list[ImageDigest] | None = None


class Retry(Event):
    """Attempt `attempt` failed before anything was streamed; the next follows after `delay_ms`."""

    attempt: int
    max_attempts: int
    delay_ms: int
    reason: str


class ToolCallStarted(Event):
    """The model began to write a call. `name` is the advertised name."""

    id: str
    name: str


class ToolCallArgsDelta(Event):
    """A fragment of a call's JSON arguments."""

    id: str
    delta: str


class ToolCall(Event):
    """A whole call. `args` is null if they are not JSON."""

    id: str
    name: str
    args: Any


class ToolResult(Event):
    """The text that the model is given for a call."""

    id: str
    content: str
    is_error: bool


class ToolDetails(Event):
    """The host's data for display, directly after the call's result. The model never sees it."""

    id: str
    details: JsonObject


class ToolRequest(Event):
    """The host must run a tool and answer. `tool_name` is the declared name; `run_id` names a subagent."""

    request_id: str
    tool_name: str
    args: JsonObject
    run_id: str | None = None
    call_id: str | None = None


class ToolRequestCancelled(Event):
    """A request is withdrawn, and can no longer be answered."""

    request_id: str
    reason: CancelReason


class PermissionRequest(Event):
    """A call waits for a decision. `tool_name` is the advertised name."""

    request_id: str
    tool_name: str
    capability: Literal["run"]
    path: None
    prompt_kind: Literal["mcp"]
    offers_always: bool
    call_id: str | None = None


class TurnUsage(Event):
    """The usage of one provider request."""

    usage: TokenUsage


class MessagesUpdated(Event):
    """The whole history with the system prompt. At the end of a turn it leaves out the final answer."""

    messages: list[JsonObject]


class CompactionReport(msgspec.Struct, omit_defaults=True):
    model: str
    input_tokens: int
    summary: str
    usage: TokenUsage | None = None


class Compaction(Event):
    """Older messages are being replaced by a summary. `messages` is how many."""

    phase: Literal["started", "finished", "failed"]
    reason: CompactionReason
    messages: int | None = None
    report: CompactionReport | None = None


class Notice(Event):
    """The headline of a note that the model is given, such as a subagent's ending."""

    text: str


class Parked(Event):
    """The model is idle until a subagent ends or a steer arrives. The turn is still active."""


class PlannedSubagent(msgspec.Struct):
    name: str
    phase: int


class SubagentPlan(Event):
    """The subagents that wait for an earlier phase."""

    pending: list[PlannedSubagent]


class SubagentQueued(Event):
    """A subagent waits for a free place. `waiting` is its position, from 1."""

    run_id: str
    name: str
    task: str
    waiting: int


class SubagentStart(Event):
    """A subagent begins."""

    run_id: str
    name: str
    task: str


class Subagent(Event):
    """One event of a subagent."""

    run_id: str
    name: str
    event: "TurnEvent"


class SubagentEnd(Event):
    """A subagent is over. Its answer goes to the model, not into this record."""

    run_id: str
    name: str
    error: str | None = None


class AgentMessage(Event, rename={"sender": "from"}):
    """A subagent has read a message from the main agent."""

    sender: str
    to: str
    text: str


class Done(Event):
    """The turn succeeded. `usage` is that of the last request only. `detail` explains a cut or a refusal."""

    stop_reason: str
    usage: TokenUsage | None
    detail: str | None = None


class Error(Event):
    """The turn failed; `message` has the provider's words where it gave any."""

    code: str
    message: str


class OutputCheck(Event):
    """The host must check a final answer against the output schema, and respond as it does to a tool request.

    Only a host that gave a schema gets this, and the gateway does not log it.
    """

    request_id: str
    output: msgspec.Raw


class NoResume(Event):
    """If the runtime is lost from here on, resuming could repeat work or skip a check. Not logged."""

    scope: Literal["round", "turn"]
    """With `round` this lasts until the next `step`, and the turn can still resume from a tool request."""


class CommitRequest(Event):
    """The gateway must store the turn so far, and then respond as it does to a tool request. Not logged."""

    request_id: str


class ProxiedRequest(Event):
    """A model request passes the gateway's proxy, which from now on counts the turn's steps. Not logged."""


class ProxiedUsage(Event):
    """What that request cost. It is charged in place of what the runtime reports. Not logged."""

    usage: TokenUsage
    estimated: bool


class Rewind(Event):
    """The deltas since the last `step` are withdrawn. The gateway logs this as `turn/rewound`."""


TurnEvent = (
    Token
    | Reasoning
    | Step
    | RequestProvenance
    | Retry
    | ToolCallStarted
    | ToolCallArgsDelta
    | ToolCall
    | ToolResult
    | ToolDetails
    | ToolRequest
    | ToolRequestCancelled
    | PermissionRequest
    | TurnUsage
    | MessagesUpdated
    | Compaction
    | Notice
    | Parked
    | SubagentPlan
    | SubagentQueued
    | SubagentStart
    | Subagent
    | SubagentEnd
    | AgentMessage
    | Done
    | Error
)


@cache  # Some drivers call this for every token.
def tag_of(kind: type[msgspec.Struct]) -> str:
    return str(kind.__struct_config__.tag)
