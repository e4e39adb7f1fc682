"""JSON-RPC 2.0 with one subprocess, in both directions.

Replies, notifications and requests are delivered synchronously, in the order that the process wrote them.
Timeouts count the ticks of a timer instead of reading a clock, so time during which reading was paused or
our own event loop was stalled does not count against the process.
"""

import asyncio
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from turngate.protocol.errors import METHOD_NOT_FOUND, TurngateError
from turngate.protocol.jsonio import JsonObject, encode_line
from turngate.rpc.lines import HEAD_BYTES, LineSplitter, Oversized
from turngate.rpc.process import ChildProcess, Launch

log = logging.getLogger(__name__)

MIN_HANDSHAKE_TIMEOUT = 10.0
"""Seconds that starting up may take, however short `rpc_timeout` is."""

_TICKS_PER_TIMEOUT = 10
_REPLY_HEAD = re.compile(
    rb'\s*\{\s*(?:"jsonrpc"\s*:\s*"2.0"\s*,\s*)?"id"\s*:\s*(\d{1,18})\s*,(?!\s*"method")'
)

RequestId = int | str
Params = TypeVar("Params")


class RpcError(Exception):
    """The process answered a request with an error."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.code, self.message, self.data = code, message, data


Failure = RpcError | TurngateError
OnReply = Callable[[Any, Failure | None], None]
"""Takes the result and `None`, or `None` and what went wrong."""


class Handler(ABC, Generic[Params]):
    """Receives the notifications and requests of a process. No method blocks."""

    params_type: type[Params]
    """What `params` is decoded as, in the same pass as the rest of its line. Absent `params` are empty."""

    @abstractmethod
    def notification(self, method: str, params: Params) -> None: ...

    def request(self, request_id: RequestId, method: str, params: Params) -> bool:
        """Return True if `Peer.reply` has been or will be called. Otherwise the request is refused."""
        return False

    def streams(self) -> int:
        """How many streams, such as running turns, share the process's output just now."""
        return 1

    @abstractmethod
    def unreadable(self, head: bytes) -> None:
        """A line that was too long, too deep or of the wrong shape has been dropped. It began with `head`."""

    @abstractmethod
    def lost(self, reason: str) -> None:
        """Called once, when the process dies, hangs or is stopped. Then every open request fails."""


class _Error(msgspec.Struct):
    code: int = 0
    message: str = "JSON-RPC error"
    data: Any = None


class _Frame(msgspec.Struct, Generic[Params], gc=False):
    id: RequestId | None = None
    method: str | None = None
    params: Params | None = None
    result: Any = None
    error: _Error | None = None


class _Pending(NamedTuple):
    method: str
    on_reply: OnReply
    last_tick: float


class Peer:
    """Starts the process at once, or raises `StartupError`. Its owner calls `stop`, even after `lost`."""

    def __init__(self, launch: Launch, handler: Handler[Any], rpc_timeout: float) -> None:
        self._loop = asyncio.get_running_loop()
        self._handler = handler
        self._splitter = LineSplitter()
        self._decode = msgspec.json.Decoder(_Frame[handler.params_type]).decode  # type: ignore[name-defined]
        self._timeout = rpc_timeout
        self._pending: dict[RequestId, _Pending] = {}
        self._last_id = 0
        self._ticks = 0
        self._timer: asyncio.TimerHandle | None = None
        self._paused = False
        self._pinging = False
        self._stray_lines = 0
        self._lost: str | None = None
        self.process = ChildProcess(
            launch, self._receive, lambda what: self.abandon(f"the runtime {what}"), handler.streams
        )

    @property
    def alive(self) -> bool:
        return self._lost is None

    def check_alive(self) -> None:
        if self._lost is not None:
            raise TurngateError("unavailable", self._lost)

    def call(self, method: str, params: Any, on_reply: OnReply, timeout: float | None = None) -> None:
        """Send a request. `on_reply` is called exactly once, and never before this returns.

        Without a reply in `timeout` seconds the process counts as hung. The default is `rpc_timeout`, and
        `math.inf` waits for ever.
        """
        self._last_id += 1
        try:
            self._send({"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params})
        except TurngateError as error:
            self._loop.call_soon(on_reply, None, error)
            return
        ticks = _TICKS_PER_TIMEOUT * (timeout / self._timeout if timeout else 1)
        self._pending[self._last_id] = _Pending(method, on_reply, self._ticks + ticks)
        self._schedule_tick()

    async def request(self, method: str, params: Any, timeout: float | None = None) -> Any:
        """Await a `call`. Raises `RpcError`, or `TurngateError` (`too_large`, `unavailable`)."""
        reply: asyncio.Future[Any] = self._loop.create_future()

        def on_reply(result: Any, failure: Failure | None) -> None:
            if reply.done():
                return
            if failure is None:
                reply.set_result(result)
            else:
                reply.set_exception(failure)

        self.call(method, params, on_reply, timeout)
        return await reply

    async def handshake(self, method: str, params: Any) -> Any:
        """A `request` that also allows time for the program to load."""
        return await self.request(method, params, max(self._timeout, MIN_HANDSHAKE_TIMEOUT))

    def notify(self, method: str, params: Any = None) -> None:
        """Like `reply`, this raises `too_large` or `unavailable` if nothing could be sent."""
        self._send({"jsonrpc": "2.0", "method": method, **({} if params is None else {"params": params})})

    def reply(self, request_id: RequestId, result: Any) -> None:
        self._send({"jsonrpc": "2.0", "id": request_id, "result": result})

    def keep_pinging(self, pinging: bool) -> None:
        """Start or stop sending `ping`, to notice a hang while turns run. An error counts as an answer."""
        self._pinging = pinging
        self._schedule_tick()

    def pause(self, paused: bool) -> None:
        self._paused = paused
        self.process.pause(paused)

    def abandon(self, reason: str) -> None:
        """Count the process as lost, and ignore whatever else it writes."""
        if self._lost is not None:
            return
        self._lost = reason
        if self._timer is not None:
            self._timer.cancel()
        pending, self._pending = self._pending, {}
        try:
            self._handler.lost(reason)
        finally:
            for request in pending.values():
                request.on_reply(None, TurngateError("unavailable", reason))

    async def stop(self) -> None:
        try:
            self.abandon("the runtime was stopped")
        finally:
            await self.process.stop()

    def _send(self, frame: JsonObject) -> None:
        self.check_alive()
        self.process.write(encode_line(frame))

    def _receive(self, chunk: bytes) -> None:
        """Decode each line once and deliver it. Every token passes through this loop."""
        handler, decode = self._handler, self._decode
        for line in self._splitter.feed(chunk):
            if self._lost is not None:
                return
            try:
                if isinstance(line, Oversized):
                    self._drop(line.head)
                    continue
                frame = decode(line)
                if frame.method is None:
                    self._on_reply(frame, line)
                elif frame.id is None:
                    handler.notification(frame.method, frame.params or handler.params_type())
                elif not handler.request(frame.id, frame.method, frame.params or handler.params_type()):
                    error = {"code": METHOD_NOT_FOUND, "message": "Method not found"}
                    self._send({"jsonrpc": "2.0", "id": frame.id, "error": error})
            except (msgspec.DecodeError, RecursionError) as fault:
                self._on_bad_line(line.head if isinstance(line, Oversized) else line, fault)
            except Exception:
                # The rest of the chunk holds other sessions' events, so one fault must not end the loop.
                log.exception("could not handle a line from runtime process %d", self.process.pid)

    def _on_reply(self, frame: _Frame[Any], line: bytes) -> None:
        if frame.id is not None and (request := self._pending.pop(frame.id, None)):
            error = RpcError(*msgspec.structs.astuple(frame.error)) if frame.error else None
            request.on_reply(frame.result, error)
        else:
            self._skip_stray(line)

    def _on_bad_line(self, line: bytes, fault: Exception) -> None:
        """A message that cannot be read is a loss. Other output, such as a stray print, is harmless."""
        wrong_shape = isinstance(fault, msgspec.ValidationError) and b'"method"' in line
        if wrong_shape or isinstance(fault, RecursionError):
            self._drop(line[:HEAD_BYTES])
        else:
            self._skip_stray(line)

    def _skip_stray(self, line: bytes) -> None:
        if not line.strip():
            return
        self._stray_lines += 1
        if self._stray_lines.bit_count() == 1:  # Only the 1st, 2nd, 4th, 8th and so on are logged.
            log.warning(
                "skipped a stray line of %d bytes from runtime process %d (%d so far)",
                *(len(line), self.process.pid, self._stray_lines),
            )

    def _drop(self, head: bytes) -> None:
        reply = _REPLY_HEAD.match(head)
        if reply and (request := self._pending.pop(int(reply[1]), None)):
            detail = f"the runtime's reply to {request.method} is too large to read"
            request.on_reply(None, TurngateError("too_large", detail))
        else:
            self._handler.unreadable(head)

    def _schedule_tick(self) -> None:
        if self._timer is None and self._lost is None and (self._pending or self._pinging):
            self._timer = self._loop.call_later(self._timeout / _TICKS_PER_TIMEOUT, self._tick)

    def _tick(self) -> None:
        self._timer = None
        if not self._paused:
            self._ticks += 1
            for request in self._pending.values():
                if self._ticks > request.last_tick:
                    self.abandon(f"the runtime did not answer {request.method} in time")
                    return
            if self._pinging and all(request.method != "ping" for request in self._pending.values()):
                self.call("ping", {}, lambda result, failure: None)
        self._schedule_tick()
