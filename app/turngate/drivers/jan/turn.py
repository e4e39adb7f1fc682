"""One turn as the gateway sees it, which may take more than one of the runtime's turns.

Jan silently drops a steer that is unread when its turn ends. So a steer is kept here until Jan has accepted
it and has then begun a `step`. If one is left when the turn completes, it starts a follow-up turn, whose
steps continue the numbering. The sink is not told of the ending until every steer is accounted for.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Any

import msgspec

from turngate.drivers.base import TurnSink
from turngate.drivers.jan.requests import REQUEST_TAGS, JanRequests
from turngate.drivers.rpc_runtime import RpcRuntime
from turngate.protocol.conversation.parts import Content
from turngate.protocol.errors import BUSY, TurngateError
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.log_events import StopReason
from turngate.protocol.tools import Tool
from turngate.protocol.turn_options import NO_OPTIONS, TurnOptions
from turngate.rpc.peer import Failure, OnReply, RpcError

BUSY_RETRIES = 40
BUSY_RETRY_DELAY = 0.05
INTERRUPT_ATTEMPTS = 10
"""Spread over `rpc_timeout`. A runtime that answers them all and still runs the turn is hung."""

_OVERLOADED = "output queue overloaded"


class Notification(msgspec.Struct, rename="camel", gc=False):
    """The params of any notification that the gateway reads."""

    session_id: str = ""
    event: msgspec.Raw = msgspec.Raw(b"null")
    messages: list[JsonObject] | None = None
    replace: bool = False
    omits_input: bool = False
    stop_reason: str = "error"
    error: str | None = None
    retryable: bool = False


class _Phase(Enum):
    STARTING = auto()
    RUNNING = auto()
    ENDING = auto()
    OVER = auto()


@dataclass
class _Steer:
    text: str
    accepted: bool = False


class _NullSink:
    """The sink of a discarded turn."""

    def _ignore(self, *arguments: Any, **named: Any) -> None:
        pass

    event = history = rewind = ended = lost = _ignore


class JanTurn:
    def __init__(
        self,
        runtime: "RpcRuntime[Notification, JanTurn]",
        session_id: str,
        tools: Sequence[Tool],
        sink: TurnSink,
        on_over: Callable[[], None],
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._runtime = runtime
        self._session_id = session_id
        self.sink = sink
        self._on_over = [on_over]
        self._phase = _Phase.STARTING
        self._unread_steers: list[_Steer] = []
        self._unanswered = 0
        """How many steers and history changes the runtime has yet to reply to. The ending waits for them."""
        self._interrupted = False
        self._failure: str | None = None
        self._completion = Notification()
        self._held_done: msgspec.Raw | None = None
        self._options = NO_OPTIONS
        self._input: Content | None = None
        """The input, kept until the runtime reports the message, from which it may leave the input out."""
        self._last_step = 0
        self._earlier_steps = 0
        self.requests = JanRequests(
            runtime.peer, tools, lambda tag, raw: self.sink.event(tag, raw), self.fail
        )
        runtime.attach(session_id, self)

    def begin(self, method: str, params: JsonObject, options: TurnOptions) -> None:
        self._options = options
        self._last_step = params.get("step", 0)
        self._start(method, params | _as_params(options), BUSY_RETRIES)

    def steer(self, text: str) -> None:
        self._unread_steers.append(_Steer(text))
        if self._phase is _Phase.RUNNING:
            self._send_steer(self._unread_steers[-1])

    def interrupt(self) -> None:
        if not self._interrupted:
            self._interrupted = True
            self._send_interrupt(INTERRUPT_ATTEMPTS)

    def fail(self, error: str) -> None:
        """Stop the turn, and have it end `error` whatever the runtime says."""
        self._failure = self._failure or error
        self.interrupt()

    def discard(self, then: Callable[[], None]) -> None:
        """Stop the turn without telling its sink, and call `then` when it is over."""
        self.sink = _NullSink()
        self._on_over.append(then)
        self.interrupt()

    def on_event(self, tag: str, raw: msgspec.Raw) -> None:
        if tag in REQUEST_TAGS:
            self.requests.on_event(tag, raw)
        elif tag == "step":
            self._on_step(raw)
        elif tag == "done":
            self._held_done = raw  # It is dropped if a follow-up turn starts.
        elif tag != "messages_updated":
            self.sink.event(tag, raw)

    def on_history(self, messages: list[JsonObject], replace: bool, omits_input: bool) -> None:
        if omits_input:
            messages[0]["content"], self._input = msgspec.to_builtins(self._input), None
        self.sink.history(messages, replace)

    def on_completed(self, completion: Notification) -> None:
        if self._phase is not _Phase.RUNNING:
            return
        self.requests.close()
        if completion.stop_reason != "completed":
            # A runtime with `history` has itself recorded the steers that it accepted.
            self._unread_steers = [steer for steer in self._unread_steers if not steer.accepted]
        self._end_as(completion)

    def on_lost(self, reason: str) -> None:
        self._finish()
        self.sink.lost(reason)

    def _call(self, method: str, params: JsonObject, on_reply: OnReply) -> None:
        def unless_over(result: Any, failure: Failure | None) -> None:
            if self._phase is _Phase.OVER:
                return
            if isinstance(failure, TurngateError) and not self._runtime.peer.alive:
                self.on_lost(failure.detail)
            else:
                on_reply(result, failure)

        self._runtime.peer.call(method, {"sessionId": self._session_id, **params}, unless_over)

    def _start(self, method: str, params: JsonObject, retries: int) -> None:
        if self._phase is _Phase.STARTING:
            self._input = params.get("input")
            self._call(method, params, partial(self._on_start_reply, method, params, retries))

    def _on_start_reply(
        self, method: str, params: JsonObject, retries: int, _: Any, failure: Failure | None
    ) -> None:
        busy = isinstance(failure, RpcError) and failure.code == BUSY
        if failure is None:
            self._phase = _Phase.RUNNING
            for steer in self._unread_steers:
                self._send_steer(steer)
            if self._interrupted:
                self._send_interrupt(INTERRUPT_ATTEMPTS)
        elif busy and self._interrupted:
            self._end_as(Notification(stop_reason="interrupted"))
        elif busy and retries:
            self._loop.call_later(BUSY_RETRY_DELAY, self._start, method, params, retries - 1)
        else:
            retryable = busy or (isinstance(failure, TurngateError) and failure.retryable)
            self._end_as(Notification(error=str(failure), retryable=retryable))

    def _send_steer(self, steer: _Steer) -> None:
        def acknowledged(_: Any, failure: Failure | None) -> None:
            steer.accepted = failure is None
            self._unanswered -= 1
            self._try_to_end()

        steer.accepted = False
        self._unanswered += 1
        self._call("turn/steer", {"input": steer.text}, acknowledged)

    def _send_interrupt(self, attempts: int) -> None:
        def repeat(_: Any, failure: Failure | None) -> None:
            delay = self._runtime.rpc_timeout / INTERRUPT_ATTEMPTS
            self._loop.call_later(delay, self._send_interrupt, attempts - 1)

        if self._phase is not _Phase.RUNNING:
            return
        if attempts:
            self._call("turn/interrupt", {}, repeat)
        else:
            self._runtime.peer.abandon("the runtime did not end an interrupted turn in time")

    def _on_step(self, raw: msgspec.Raw) -> None:
        self._unread_steers = [steer for steer in self._unread_steers if not steer.accepted]
        self.requests.next_round()
        step = msgspec.json.decode(raw, type=JsonObject)
        index = step.get("index")
        self._last_step = self._earlier_steps + index if isinstance(index, int) else self._last_step + 1
        self.sink.event("step", encode({**step, "index": self._last_step}) if self._earlier_steps else raw)

    def _end_as(self, completion: Notification) -> None:
        self._completion = completion
        self._phase = _Phase.ENDING
        self._try_to_end()

    def _try_to_end(self) -> None:
        if self._phase is not _Phase.ENDING or self._unanswered:
            return
        if self._unread_steers and self._completion.stop_reason == "completed":
            if not self._interrupted:
                self._follow_up()
                return
            self._completion = Notification(stop_reason="interrupted")
        if self._unread_steers and self._runtime.capabilities.history:
            self._record_unread()
            return
        if self._held_done is not None:
            done, self._held_done = self._held_done, None
            self.sink.event("done", done)
            self._try_to_end()  # The sink may have steered in that call.
            return
        self._finish()
        self.sink.ended(*self._outcome())

    def _follow_up(self) -> None:
        self._phase = _Phase.STARTING
        self._held_done = None
        self._earlier_steps = self._last_step
        params = {"input": self._unread_steers.pop(0).text} | _as_params(self._options.after_first_round())
        self._start("turn/start", params, BUSY_RETRIES)

    def _record_unread(self) -> None:
        messages = [{"role": "user", "content": self._unread_steers.pop(0).text}]

        def recorded(_: Any, failure: Failure | None) -> None:
            self._unanswered -= 1
            self.sink.history(messages, False)
            self._try_to_end()

        self._unanswered += 1
        self._call("session/history/append", {"messages": messages}, recorded)

    def _outcome(self) -> tuple[StopReason, str | None, bool]:
        completion = self._completion
        if self._failure is not None:
            return "error", self._failure, False
        if completion.stop_reason == "completed":
            return "completed", None, False
        if completion.stop_reason == "interrupted":
            return "interrupted", None, False
        error = completion.error or f"the runtime ended the turn with '{completion.stop_reason}'"
        return "error", error, completion.retryable or _OVERLOADED in error

    def _finish(self) -> None:
        self.requests.close()
        self._phase = _Phase.OVER
        self._runtime.detach(self._session_id)
        for callback in self._on_over:
            callback()


def _as_params(options: TurnOptions) -> JsonObject:
    """Jan refuses parameters that it does not know."""
    return {} if options == NO_OPTIONS else {"options": options}
