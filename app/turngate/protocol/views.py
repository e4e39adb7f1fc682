"""Every reply of the API, defined once.

The gateway encodes these, the OpenAPI document is generated from them, and the Python client decodes
into them. A field with a default is left out of the JSON while it has that value.
"""

from datetime import datetime
from typing import Annotated, Any, Literal, NotRequired, TypedDict, cast

import msgspec
from msgspec import Meta

from turngate.protocol.errors import ErrorKind
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.log_events import FinishReason, Origin, Rating, StopReason
from turngate.protocol.models.settings import ModelSettings
from turngate.protocol.usage import Usage
from turngate.protocol.utils.clock import iso

Time = Annotated[datetime, Meta(tz=True)]
TurnStatus = Literal["scheduled", "queued", "running", "ended"]
SessionStatus = Literal["idle", "queued", "running", "waiting"]


def encoded_time(epoch_seconds: float) -> datetime:
    """The value of a `Time` field in a reply that is about to be encoded.

    It is text already, because the API gives times to the millisecond and msgspec would write microseconds.
    """
    return cast(datetime, iso(epoch_seconds))


def _schema(name: str) -> Meta:
    """Names the OpenAPI schema of a value that stays a plain dict in Python."""
    return Meta(extra_json_schema={"$ref": f"#/components/schemas/{name}"})


class View(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class ChatPage(View, frozen=True):
    messages: Annotated[list[JsonObject], Meta(description="The AI SDK's `UIMessage`s, oldest first.")]
    next_cursor: str | None


class Done(View, frozen=True):
    pass


class Problem(View, frozen=True):
    title: str
    status: int
    detail: Annotated[str, Meta(description="Names the field or the cause.")]
    kind: ErrorKind
    retryable: bool


WorkspaceEntryType = Literal["file", "directory", "link", "other"]


class WorkspaceEntry(View, frozen=True):
    name: str
    type: WorkspaceEntryType
    size: Annotated[int, Meta(description="A file's bytes. It is 0 for anything else.")]


class WorkspaceFolder(View, frozen=True):
    entries: Annotated[list[WorkspaceEntry], Meta(description="Folders first, and then by name.")]
    truncated: Annotated[bool, Meta(description="The folder has more than the 10,000 entries listed.")]


class File(View, frozen=True):
    file_id: str
    filename: str
    media_type: Annotated[str, Meta(description="Read from the bytes. Text of any kind is `text/plain`.")]
    size: int

    @property
    def part(self) -> JsonObject:
        """The content part that puts this file in an input or a tool's result."""
        return {"type": "file", "file": {"file_id": self.file_id}}


class Request(View, frozen=True, kw_only=True):
    """An open tool call, or a question whether to allow one."""

    request_id: str
    kind: Literal["tool", "permission"]
    turn_id: str
    call_id: str
    tool_name: str
    args: Any
    executor: Literal["client", "server"]
    claimed: bool
    expires_at: Time
    run_id: Annotated[str | None, Meta(description="The subagent that asks.")] = None
    session_id: Annotated[str, Meta(description="Only on `/v1/requests`.")] = ""
    owner: Annotated[str | None, Meta(description="Only on `/v1/requests`.")] = None
    attributes: Annotated[dict[str, str], Meta(description="The session's. Only on `/v1/requests`.")] = {}
    traceparent: Annotated[str | None, Meta(description="The call's span. Only on `/v1/requests`.")] = None


class ServerRequest(Request, frozen=True, kw_only=True):
    """A call of a server tool, as `/v1/requests` gives it."""

    session_id: str
    owner: str | None
    attributes: dict[str, str]


class Tools(View, frozen=True, kw_only=True):
    tools: list[Annotated[JsonObject, _schema("Declaration")]]
    advertised: Annotated[list[str], Meta(description="The names that the model sees.")]
    tool_specs: list[JsonObject]


class ScheduledTurn(View, frozen=True):
    turn_id: str
    run_at: Time


class Session(Tools, frozen=True, kw_only=True):
    id: str
    agent: str | None
    runtime: str
    model: str
    model_settings: ModelSettings
    status: SessionStatus
    title: str | None
    preview: Annotated[str | None, Meta(description="The start of its first input.")]
    metadata: JsonObject
    attributes: Annotated[dict[str, str], Meta(description="Only the operator controls them.")]
    owner: str | None
    active_turn_id: str | None
    scheduled_turns: Annotated[list[ScheduledTurn], Meta(description="The earliest is first.")]
    pending: list[Request]
    allowed_tools: Annotated[list[str], Meta(description="The tools that were given `allow_always`.")]
    seq: Annotated[int, Meta(description="The last event that this reflects.")]
    usage: Usage
    subagents: bool
    permissions: Literal["host", "jan"]
    ephemeral: bool
    created_at: Time
    updated_at: Time
    system_prompt: Annotated[str | None, Meta(description="For the operator only.")] = None


class OperatorSession(Session, frozen=True, omit_defaults=False):
    """The operator's view has `systemPrompt` even when it is null."""


class SessionPage(View, frozen=True):
    sessions: list[Session]
    next_cursor: str | None


class Model(View, frozen=True):
    model: str


class Feedback(View, frozen=True):
    rating: Rating
    comment: str | None


class Turn(View, frozen=True, kw_only=True):
    turn_id: str
    status: TurnStatus
    stop_reason: StopReason | None
    error: str | None
    retryable: bool
    text: Annotated[str, Meta(description="What the model has said, with a blank line between its messages.")]
    usage: Usage
    finish_reason: Annotated[FinishReason | None, Meta(description="Why the model ended its last answer.")]
    finish_detail: Annotated[str | None, Meta(description="The provider's explanation.")]
    model: Annotated[str | None, Meta(description="The model of its last round.")]
    output: Annotated[Any, Meta(description="The answer, parsed, once it has passed `outputSchema`.")] = None
    run_at: Annotated[Time | None, Meta(description="Only while it is `scheduled`.")] = None
    feedback: Annotated[Feedback | None, Meta(description="Only while it has a rating.")] = None


class ModelRequest(View, frozen=True):
    model: str
    body: Annotated[JsonObject, Meta(description="As it was sent, but with a name in place of each image.")]


class ModelRequests(View, frozen=True):
    requests: list[ModelRequest]
    next_cursor: Annotated[str | None, Meta(description="If there are more: pass it as `cursor`.")] = None


class Message(TypedDict):
    """A message in the form of OpenAI's chat API, with its place in the session."""

    id: str
    turnId: str
    createdAt: Time
    role: Literal["user", "assistant", "tool"]
    content: str | list[JsonObject] | None
    origin: NotRequired[Annotated[Origin, Meta(description="The application's note, not the user's words.")]]
    reasoning_content: NotRequired[str]
    tool_calls: NotRequired[list[JsonObject]]
    tool_call_id: NotRequired[str]
    isError: NotRequired[bool]
    details: NotRequired[JsonObject | None]
    partial: NotRequired[Annotated[bool, Meta(description="The model is still writing it.")]]
    stopReason: NotRequired[Annotated[StopReason, Meta(description="Its turn was cut short here.")]]
    error: NotRequired[str | None]
    finishReason: NotRequired[Annotated[FinishReason, Meta(description="On the last message of a turn.")]]
    finishDetail: NotRequired[str | None]
    feedback: NotRequired[Annotated[Feedback, Meta(description="On each answer of a rated turn.")]]


class QueuedTurn(View, frozen=True):
    turn_id: str
    input: str | list[Any]
    truncated: Annotated[bool, Meta(description="The queue is too large to list: only its first words.")] = (
        False
    )
    origin: Origin | None = None


class MessagePage(View, frozen=True, kw_only=True):
    messages: list[Annotated[JsonObject, _schema("Message")]]
    next_cursor: Annotated[str | None, Meta(description="Pass as `before` for older messages.")]
    seq: int
    queued: list[QueuedTurn]


class Frame(View, frozen=True):
    """One event of a session's log."""

    jsonrpc: Literal["2.0"]
    method: str
    params: JsonObject


class EventPage(View, frozen=True):
    events: list[Frame]
    seq: Annotated[int, Meta(description="The last event in the log.")]


class Process(View, frozen=True):
    pid: int | None
    state: str
    sessions: int
    turns: int


class Runtime(View, frozen=True):
    name: str
    kind: str
    models: list[str]
    capabilities: Annotated[dict[str, bool], Meta(description="Empty until a process has started.")]
    processes: Annotated[list[Process] | None, Meta(description="For the operator only.")] = None


class Agent(View, frozen=True):
    name: str


class Runtimes(View, frozen=True):
    runtimes: list[Runtime]
    agents: list[Agent]
    default_model: str


class UsageEntry(Usage, frozen=True, kw_only=True):
    owner: str | None
    session_id: str
    turn_id: str
    model: str
    at: Time
    estimated: bool
    cost: Annotated[float | None, Meta(description="Null if the model had no price.")]
    attributes: Annotated[dict[str, str], Meta(description="The session's, during that turn.")]
    cursor: Annotated[str, Meta(description="Pass as `cursor` to read on from here, now or later.")]


class UsagePage(View, frozen=True):
    usage: list[UsageEntry]
    next_cursor: str | None


class UsageGroup(Usage, frozen=True, kw_only=True):
    key: Annotated[str | None, Meta(description="Null for the turns with no owner, or no such attribute.")]
    turns: int
    cost: Annotated[float | None, Meta(description="Of the entries that have one. Null if none has.")]


class UsageSummary(View, frozen=True):
    groups: list[UsageGroup]


class Token(View, frozen=True):
    token: str
    expires_at: Time


class Health(View, frozen=True):
    status: Literal["ok"]
