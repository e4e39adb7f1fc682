"""Tool and permission requests that wait for the host. Ids count up per process, and are answered once."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from turngate.protocol.conversation.parts import Content
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.log_events import Decision

T = TypeVar("T")


@dataclass(frozen=True)
class ToolAnswer:
    content: Content
    is_error: bool = False
    details: JsonObject | None = None
    args: JsonObject | None = field(default=None, kw_only=True)
    """The arguments that the tool ran with, if the host changed them."""
    context: str | None = None


@dataclass(frozen=True)
class PermissionAnswer:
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
