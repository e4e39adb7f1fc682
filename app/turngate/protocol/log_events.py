"""The events of a session's log. `frames.py` encodes and decodes them.

Stored logs hold these, so a new field needs a default. The docstrings become `docs/reference/events.md`.
"""

from typing import Any, ClassVar, Generic, Literal, TypeVar

import msgspec
from msgspec import UNSET, UnsetType

from turngate.protocol import events
from turngate.protocol.conversation.parts import Content
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.models.settings import ModelSettings
from turngate.protocol.usage import Usage

StopReason = Literal["completed", "interrupted", "error"]
FinishReason = Literal["stop", "length", "content_filter"]
Decision = Literal["allow_once", "allow_always", "deny"]
Outcome = Literal["answered", "cancelled", "timeout", "unknown", "superseded"]
Rating = Literal["up", "down"]
Origin = Literal["app"]
"""Who wrote an input, where that is not the user."""
E = TypeVar("E")


class LogEvent(msgspec.Struct, kw_only=True, rename="camel", omit_defaults=True):
    """The `params` of a frame. The session fills in these three fields when it logs the event."""

    method: ClassVar[str]
    session_id: str = ""
    seq: int = 0
    at: str = ""


class TurnScoped(LogEvent, kw_only=True):
    turn_id: str


class TurnScheduled(TurnScoped, kw_only=True):
    """The turn waits until `runAt`. Then `turn/accepted` gives its input, unless it has ended before."""

    method = "turn/scheduled"
    run_at: str


class TurnAccepted(TurnScoped, kw_only=True):
    """The turn is stored. It starts once the turns before it have ended.

    With the `origin` `app`, the input is the application's note, and not the user's words.
    """

    method = "turn/accepted"
    input: Content
    origin: Origin | None = None


class TurnStarted(TurnScoped):
    """The turn was given to a runtime."""

    method = "turn/started"


class TurnSteered(TurnScoped, kw_only=True):
    """The user added a message, which the model reads in its next round."""

    method = "turn/steered"
    input: str


class TurnRewound(TurnScoped, kw_only=True):
    """A model call is being retried. Drop this turn's deltas whose `seq` is greater than `afterSeq`."""

    method = "turn/rewound"
    after_seq: int


class TurnResumed(TurnScoped):
    """The turn lost its runtime, and goes on in another. Its text stays. Drop a half-written call."""

    method = "turn/resumed"


class TurnCompleted(TurnScoped, kw_only=True):
    """The turn has ended. Every turn gets exactly one, after all its requests are resolved.

    A `finishReason` of `length` or `content_filter` means that the answer is not whole. `output` is present
    if the turn had an `outputSchema` and completed.
    """

    method = "turn/completed"
    stop_reason: StopReason
    error: str | None
    retryable: bool
    usage: Usage
    finish_reason: FinishReason | UnsetType | None = UNSET
    finish_detail: str | UnsetType | None = UNSET
    model: str | UnsetType | None = UNSET
    output: Any = UNSET


class TurnRated(TurnScoped, kw_only=True):
    """Somebody rated a turn that has ended. A `rating` of null takes the rating and its comment back."""

    method = "turn/rated"
    rating: Rating | None
    comment: str | None


class ToolClaimed(TurnScoped, kw_only=True):
    """A client has claimed a tool request, so no other client may run it."""

    method = "tool/claimed"
    request_id: str


class ToolReleased(TurnScoped, kw_only=True):
    """The request may be claimed again: its claim expired or was given back, or a first pick is over."""

    method = "tool/released"
    request_id: str


class RequestAnswer(msgspec.Struct, rename="camel", omit_defaults=True):
    """A permission request is answered with the last three fields, and a tool request with the others."""

    content: Content | None = None
    is_error: bool | None = None
    details: JsonObject | None = None
    decision: Decision | None = None
    args: JsonObject | None = None
    """The arguments that replace the call's. In the log, only if they differ."""
    reason: str | None = None


class RequestResolved(TurnScoped, kw_only=True):
    """A request is closed. `answer` is the tool's result or the `decision`, if it was answered.

    The outcome is `unknown` if a client claimed a tool that is not `read` and gave no result. It is
    `superseded` if a tool request gave way to a permission request for the same call. A decision that has
    `args` replaces the call's arguments.
    """

    method = "request/resolved"
    request_id: str
    outcome: Outcome
    answer: RequestAnswer | None = None


class SessionUpdated(LogEvent, kw_only=True):
    """The session's settings changed. Only those that were set are present."""

    method = "session/updated"
    model: str | UnsetType = UNSET
    tools: list[JsonObject] | UnsetType = UNSET
    title: str | UnsetType | None = UNSET
    metadata: JsonObject | UnsetType = UNSET
    allowed_tools: list[str] | UnsetType = UNSET
    model_settings: ModelSettings | UnsetType = UNSET
    agent: str | UnsetType | None = UNSET
    attributes: dict[str, str] | UnsetType = UNSET


class SessionReset(LogEvent):
    """The conversation was emptied. The log stays, and `seq` keeps counting."""

    method = "session/reset"


class SessionTruncated(LogEvent, kw_only=True):
    """That turn and all later ones were dropped from the conversation. The log keeps them."""

    method = "session/truncated"
    before_turn_id: str


class SessionDeleted(LogEvent):
    """The session was deleted. This is its last event."""

    method = "session/deleted"


class SessionImported(LogEvent, kw_only=True):
    """The first event of a session that was created with `messages`."""

    method = "session/imported"
    messages: list[JsonObject]


class SessionForked(SessionImported, kw_only=True):
    """The first event of a fork. It holds the messages that were copied from the session `from`."""

    method = "session/forked"
    source: str = msgspec.field(name="from")


class SessionRestored(LogEvent, kw_only=True):
    """The session was loaded into a new runtime process, with its exact history or with a recap of it."""

    method = "session/restored"
    fidelity: Literal["exact", "recap"]


class SessionRolledBack(LogEvent, kw_only=True):
    """Events that followed `afterSeq` may have been lost, so `seq` skips the numbers that they had."""

    method = "session/rolledBack"
    after_seq: int
    cause: Literal["power_cut", "restore"]


class Item(TurnScoped, Generic[E], kw_only=True):
    """An event from the runtime, logged as `item/<type>`. Only requests have `executor`."""

    event: E
    """One of the types in `events.py`, one of the two below, or a dict if its type is unknown."""
    executor: Literal["client", "server"] | None = None


class CallRequest(events.Event):
    """The log holds these in place of the runtime's requests, under ids that the gateway makes."""

    request_id: str
    call_id: str
    tool_name: str
    args: Any
    run_id: str | None = None


class ToolRequested(CallRequest, tag="tool_request"):
    """A tool must be run: claim the request, run the tool, and answer. `run_id` names a subagent."""


class PermissionRequested(CallRequest, tag="permission_request"):
    """A call waits for a person's decision. If it is allowed, a host tool is then requested anew."""


GATEWAY_EVENTS: tuple[type[LogEvent], ...] = (
    *(TurnScheduled, TurnAccepted, TurnStarted, TurnSteered, TurnRewound, TurnResumed, TurnCompleted),
    *(TurnRated, ToolClaimed, ToolReleased, RequestResolved),
    *(SessionUpdated, SessionReset, SessionTruncated, SessionDeleted),
    *(SessionImported, SessionForked, SessionRestored, SessionRolledBack),
)
