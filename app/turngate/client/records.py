"""What the gateway answers. Fields that a newer gateway adds are ignored."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

import msgspec

from turngate.protocol.jsonio import JsonObject
from turngate.protocol.usage import Usage


class _Record(msgspec.Struct, frozen=True, rename="camel", kw_only=True):
    pass


class Request(_Record, frozen=True, kw_only=True):
    """An open tool call, or a question whether to allow one."""

    request_id: str
    kind: Literal["tool", "permission"]
    turn_id: str
    call_id: str | None
    tool_name: str
    args: Any
    executor: str | None
    claimed: bool
    expires_at: datetime
    session_id: str = ""
    """This and `owner` are set on the requests that `ServerTools` receives."""
    owner: str | None = None


class Tools(_Record, frozen=True, kw_only=True):
    tools: list[JsonObject]
    advertised: list[str]
    tool_specs: list[JsonObject]


class SessionInfo(Tools, frozen=True, kw_only=True):
    id: str
    agent: str | None
    runtime: str
    model: str
    status: Literal["idle", "queued", "running", "waiting"]
    title: str | None
    metadata: JsonObject
    owner: str | None
    active_turn_id: str | None
    pending: list[Request]
    seq: int
    usage: Usage
    created_at: datetime
    updated_at: datetime
    system_prompt: str | None = None


class Turn(_Record, frozen=True, kw_only=True):
    turn_id: str
    status: Literal["queued", "running", "ended"]
    stop_reason: Literal["completed", "interrupted", "error"] | None = None
    error: str | None = None
    text: str = ""
    usage: Usage = Usage()


class MessagePage(_Record, frozen=True, kw_only=True):
    messages: list[JsonObject]
    next_cursor: str | None
    seq: int


@dataclass(frozen=True, kw_only=True)
class Token:
    """A dataclass, so that a web framework's route can return it as it is."""

    token: str = field(repr=False)
    expires_at: datetime


class UsageRecord(Usage, frozen=True, kw_only=True):
    owner: str | None
    session_id: str
    turn_id: str
    model: str
    at: datetime
    estimated: bool = False


class Event(_Record, frozen=True):
    """One notification of a session's log."""

    method: str
    params: JsonObject

    @property
    def seq(self) -> int:
        return int(self.params["seq"])

    @property
    def turn_id(self) -> str | None:
        return self.params.get("turnId")

    @property
    def text(self) -> str:
        """The next piece of the answer; empty for any event but `item/token`."""
        return str(self.params["event"]["text"]) if self.method == "item/token" else ""
