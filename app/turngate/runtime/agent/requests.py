"""Tool and permission requests that wait for the host. Ids count up per process, and are answered once."""

import itertools
from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec

from turngate.protocol import events
from turngate.protocol.conversation.messages import Message, ToolMessage, error_result
from turngate.protocol.conversation.parts import Content, text_of
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.log_events import Decision

T = TypeVar("T")

NOT_RUN = "the turn ended before this call was run"


class ToolReply(msgspec.Struct, frozen=True):
    content: Content
    is_error: bool = False
    details: JsonObject | None = None
    args: JsonObject | None = None
    """The arguments that the tool ran with, if the host changed them."""
    context: str | None = None

    def report(self, call_id: str, record: Callable[[Message], None], emit: events.Emit) -> None:
        """Add it to a history as the result of that call, and emit its events."""
        message = (error_result if self.is_error else ToolMessage)(call_id, self.content)
        record(message)
        emit(events.ToolResult(call_id, text_of(message.content), self.is_error))
        if self.details is not None:
            emit(events.ToolDetails(call_id, self.details))


class PermissionReply(msgspec.Struct, frozen=True):
    decision: Decision
    reason: str | None = None
    args: JsonObject | None = None
    """The arguments to run the call with, if the host changed them."""


class PendingRequests(Generic[T]):
    def __init__(self, prefix: str, noun: str) -> None:
        self._ids = (f"{prefix}-{number}" for number in itertools.count(1))
        self._noun = noun
        self._waiting: dict[str, Callable[[T], None]] = {}

    def open(self, deliver: Callable[[T], None]) -> str:
        request_id = next(self._ids)
        self._waiting[request_id] = deliver
        return request_id

    def answer(self, request_id: str, value: T) -> None:
        deliver = self._waiting.pop(request_id, None)
        if deliver is None:
            missing = f"no {self._noun} request '{request_id[:200]}' is pending"
            raise TurngateError("not_pending", f"{missing} (answered, cancelled, or never issued)")
        deliver(value)

    def withdraw(self, request_id: str) -> bool:
        """Stop waiting for an answer. True if the request was still waiting."""
        return self._waiting.pop(request_id, None) is not None
