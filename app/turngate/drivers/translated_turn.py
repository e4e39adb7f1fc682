"""What Oda's and ACP's turns have in common. Their runtimes do not speak Jan's protocol."""

import asyncio
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from turngate.drivers.base import TurnSink
from turngate.drivers.rpc_runtime import RpcRuntime
from turngate.protocol import events
from turngate.protocol.conversation.parts import Content
from turngate.protocol.jsonio import encode


class TurnFailure(NamedTuple):
    message: str
    retryable: bool = False


class TranslatedTurn(ABC):
    """A subclass turns the runtime's messages into events for `_emit`, and calls `_end` when it is done."""

    def __init__(self, runtime: RpcRuntime[Any, Any], session_id: str, sink: TurnSink) -> None:
        self.over = asyncio.Event()
        self._rpc = runtime
        self._session_id = session_id
        self._sink: TurnSink | None = sink
        """None once the sink is to get no more calls."""
        self._stopping = False
        self._failure: TurnFailure | None = None

    def start(self, content: Content) -> None:
        if self._rpc.alive:
            self._rpc.attach(self._session_id, self)
            self._begin(content)
        else:
            asyncio.get_running_loop().call_soon(self.on_lost, "the runtime is gone")

    def stop(self) -> None:
        if not (self._stopping or self.over.is_set()):
            self._stopping = True
            self._cancel()

    def fail(self, message: str, retryable: bool = False) -> None:
        """Stop the turn and have it end `error`, unless it is already being stopped."""
        if not self._stopping:
            self._failure = TurnFailure(message, retryable)
            self.stop()

    def discard(self) -> None:
        """Stop the turn without telling its sink."""
        self._sink = None
        self.stop()

    def on_lost(self, reason: str) -> None:
        if sink := self._close():
            sink.lost(reason)

    @abstractmethod
    def _begin(self, content: Content) -> None:
        """Send the input to the runtime."""

    @abstractmethod
    def _cancel(self) -> None:
        """Stop the work as far as the runtime allows, and have `_end` called later."""

    @abstractmethod
    def _release(self) -> None:
        """Give up whatever the turn still holds. Called once, while events still reach the sink."""

    def _emit(self, event: events.Event) -> None:
        if self._sink:
            self._sink.event(events.tag_of(type(event)), encode(event))

    def _rewind(self) -> None:
        if self._sink:
            self._sink.rewind()

    def _end(self, done: events.Done, *, began: bool) -> None:
        """`done` is sent only if the turn completed. `began` is whether the runtime has taken the input."""
        failure, interrupted = self._failure, self._stopping
        # The gateway takes any event as a sign that the input has reached the runtime's history.
        if failure and began:
            self._emit(events.Error("error", failure.message))
        elif not (failure or interrupted):
            self._emit(done)
        if (sink := self._close()) is None:
            return
        if failure:
            sink.ended("error", failure.message, failure.retryable)
        else:
            sink.ended("interrupted" if interrupted else "completed")

    def _close(self) -> TurnSink | None:
        """Mark the turn as over, and return the sink if it has yet to be told."""
        if not self.over.is_set():
            self.over.set()
            self._rpc.detach(self._session_id)
            self._release()
        sink, self._sink = self._sink, None
        return sink
