"""What callers get, as the OpenAPI document describes it. `turngate.sessions.views` makes the JSON."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from turngate.access.admission import REQUEST_BYTES
from turngate.api.middleware.body_reader import HOLDING
from turngate.api.request_models import Declaration, example
from turngate.protocol.errors import ErrorKind
from turngate.protocol.jsonio import encode


class JsonReply(Response):
    """A large one counts against its caller's share of memory until they have read it."""

    media_type = "application/json"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if len(self.body) <= REQUEST_BYTES or HOLDING not in scope:
            await super().__call__(scope, receive, send)
            return
        scope[HOLDING].add(len(self.body), refusable=scope["method"] == "GET")  # others have had their effect
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        await send({"type": "http.response.body"})  # the server waits here until its buffer has drained


def reply(value: Any, status: int = 200) -> Response:
    return JsonReply(encode(value), status)


class Reply(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


_AT = "2026-03-02T14:05:09.120Z"
_SESSION_ID, _TURN_ID = "ses_5d0c3b7a9e1f4c62b8a07d3e6f19c254", "turn_a41f9c07d2e85b36c190f7e4b8d2035a"
_USAGE = {"promptTokens": 310, "completionTokens": 9, "totalTokens": 319, "cachedTokens": 0}


class Done(Reply):
    pass


class Problem(Reply):
    model_config = example(
        title="Too Many Requests",
        status=429,
        detail="turns_per_minute (60) is reached",
        kind="quota",
        retryable=True,
    )

    title: str
    status: int
    detail: str = Field(description="Names the field or the cause.")
    kind: ErrorKind
    retryable: bool


class Usage(Reply):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    cached_tokens: int


class Tools(Reply):
    tools: list[Declaration]
    advertised: list[str] = Field(description="The names that the model sees.")
    tool_specs: list[dict[str, Any]]


class Request(Reply):
    model_config = example(
        requestId="req_0e7b52c9a3d1486f9b2c70d5e8a1f643",
        kind="tool",
        turnId=_TURN_ID,
        callId="call_1",
        toolName="clock",
        args={},
        executor="client",
        claimed=False,
        expiresAt=_AT,
    )

    request_id: str
    kind: Literal["tool", "permission"]
    turn_id: str
    call_id: str
    tool_name: str
    args: Any
    executor: Literal["client", "server"]
    claimed: bool
    expires_at: datetime
    run_id: str | None = Field(None, description="The subagent that asks.")


class ServerRequest(Request):
    model_config = ConfigDict(json_schema_extra=None)

    session_id: str
    owner: str | None


class Session(Tools):
    model_config = example(
        id=_SESSION_ID,
        agent=None,
        runtime="default",
        model="demo/echo",
        status="idle",
        tools=[],
        advertised=[],
        toolSpecs=[],
        title="Support chat",
        metadata={"order": 1042},
        owner="user-42",
        activeTurnId=None,
        pending=[],
        seq=12,
        usage=_USAGE,
        subagents=False,
        permissions="host",
        ephemeral=False,
        createdAt=_AT,
        updatedAt=_AT,
    )

    id: str
    agent: str | None
    runtime: str
    model: str
    status: Literal["idle", "queued", "running", "waiting"]
    title: str | None
    metadata: dict[str, Any]
    owner: str | None
    active_turn_id: str | None
    pending: list[Request]
    seq: int = Field(description="The last event that this reflects.")
    usage: Usage
    subagents: bool
    permissions: Literal["host", "jan"]
    ephemeral: bool
    created_at: datetime
    updated_at: datetime
    system_prompt: str | None = Field(None, description="For the operator only.")


class SessionPage(Reply):
    sessions: list[Session]
    next_cursor: str | None


class Model(Reply):
    model: str


class Turn(Reply):
    model_config = example(
        turnId=_TURN_ID,
        status="ended",
        stopReason="completed",
        error=None,
        retryable=False,
        text="It is five past two.",
        usage=_USAGE,
    )

    turn_id: str
    status: Literal["queued", "running", "ended"]
    stop_reason: Literal["completed", "interrupted", "error"] | None
    error: str | None
    retryable: bool
    text: str = Field(description="What the model has said, with a blank line between its messages.")
    usage: Usage


class Message(Reply):
    id: str
    turn_id: str
    created_at: datetime
    role: Literal["user", "assistant", "tool"]
    content: str | list[dict[str, Any]] | None
    reasoning_content: str | None = Field(None, alias="reasoning_content")
    tool_calls: list[dict[str, Any]] | None = Field(None, alias="tool_calls")
    tool_call_id: str | None = Field(None, alias="tool_call_id")
    is_error: bool | None = None
    details: dict[str, Any] | None = None
    partial: bool | None = Field(None, description="The model is still writing it.")
    stop_reason: Literal["interrupted", "error"] | None = Field(None, description="Its turn ended here.")
    error: str | None = None


class QueuedTurn(Reply):
    turn_id: str
    input: str | list[dict[str, Any]]
    truncated: bool | None = Field(None, description="The queue is too large to list: only its first words.")


class MessagePage(Reply):
    messages: list[Message]
    next_cursor: str | None = Field(description="Pass as `before` for older messages.")
    seq: int
    queued: list[QueuedTurn]


class Frame(Reply):
    model_config = example(
        jsonrpc="2.0",
        method="item/token",
        params={
            "sessionId": _SESSION_ID,
            "turnId": _TURN_ID,
            "seq": 7,
            "event": {"type": "token", "text": "It "},
        },
    )

    jsonrpc: Literal["2.0"]
    method: str
    params: dict[str, Any]


class EventPage(Reply):
    events: list[Frame]
    seq: int = Field(description="The head of the log.")


class Process(Reply):
    pid: int | None
    state: str
    sessions: int
    turns: int


class Runtime(Reply):
    name: str
    kind: Literal["builtin", "jan", "oda"]
    models: list[str]
    capabilities: dict[str, bool] = Field(description="Empty until a process has shaken hands.")
    processes: list[Process] | None = Field(None, description="For the operator only.")


class Agent(Reply):
    name: str


class Runtimes(Reply):
    runtimes: list[Runtime]
    agents: list[Agent]
    default_model: str


class UsageEntry(Usage):
    model_config = example(
        owner="user-42",
        sessionId=_SESSION_ID,
        turnId=_TURN_ID,
        model="demo/echo",
        at=_AT,
        **_USAGE,
        estimated=False,
        cursor="17",
    )

    owner: str | None
    session_id: str
    turn_id: str
    model: str
    at: datetime
    estimated: bool
    cursor: str = Field(description="Pass as `cursor` to read on from here, now or later.")


class UsagePage(Reply):
    usage: list[UsageEntry]
    next_cursor: str | None


class Token(Reply):
    token: str
    expires_at: datetime


class Health(Reply):
    status: Literal["ok"]
