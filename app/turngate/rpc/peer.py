"""JSON-RPC 2.0 with one subprocess, in both directions.

Replies, notifications and requests are handed over synchronously, in the order that the process wrote them.
Silence is counted in ticks of a timer, so neither a pause nor a stall of our own loop counts against it.
"""

import asyncio
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from turngate.protocol.errors import METHOD_NOT_FOUND, TurngateError
from turngate.protocol.jsonio import JsonObject, encode
from turngate.rpc.lines import HEAD_BYTES, Oversized
from turngate.rpc.process import Launch, Process

log = logging.getLogger(__name__)

MIN_HANDSHAKE_TIMEOUT = 10.0
"""Seconds that starting up may take, however short `rpc_timeout` is."""

_TICKS_PER_TIMEOUT = 10
_REPLY_HEAD = re.compile(
    rb'\s*\{\s*(?:"jsonrpc"\s*:\s*"2.0"\s*,\s*)?"id"\s*:\s*(\d{1,18})\s*,(?!\s*"method")'
)

RequestId = int | str


class RpcError(Exception):
    """The process answered a request with an error."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.code, self.message, self.data = code, message, data


Failure = RpcError | TurngateError
OnReply = Callable[[Any, Failure | None], None]
"""Takes the result and `None`, or `None` and what went wrong."""


class Handler(ABC):
    """Hears what a process sends unasked. No method blocks."""

    def shortcut(self, line: bytes) -> bool:
        """A first look at each line, for a hot path with a decoder of its own. True if it dealt with it."""
        return False

    @abstractmethod
    def notification(self, method: str, params: msgspec.Raw) -> None: ...

    def request(self, request_id: RequestId, method: str, params: msgspec.Raw) -> bool:
        """True if `Peer.reply` or `Peer.refuse` has been or will be called; otherwise it is refused."""
        return False

    @abstractmethod
    def unreadable(self, head: bytes) -> None:
        """A line that was too long, too deep or of the wrong shape has been dropped. It began with `head`."""

    @abstractmethod
    def lost(self, reason: str) -> None:
        """Called once, when the process dies, hangs or is stopped. Then every open request fails."""


class _Error(msgspec.Struct):
    code: int = 0
    message: str = ""
    data: Any = None


class _Frame(msgspec.Struct):
    id: RequestId | None = None
    method: str | None = None
    params: msgspec.Raw = msgspec.Raw(b"{}")
    result: Any = None
    error: _Error | None = None


class _Pending(NamedTuple):
    method: str
    on_reply: OnReply
    last_tick: float


_decode_frame = msgspec.json.Decoder(_Frame).decode


class Peer:
    """Starts the process at once, or raises `StartupError`. Its owner calls `stop`, even after `lost`."""

    def __init__(self, launch: Launch, handler: Handler, rpc_timeout: float) -> None:
        self._loop = asyncio.get_running_loop()
        self._handler = handler
        self._timeout = rpc_timeout
        self._pending: dict[RequestId, _Pending] = {}
        self._last_id = 0
        self._ticks = 0
        self._timer: asyncio.TimerHandle | None = None
        self._paused = False
        self._watched = False
        self._noise = 0
        self._lost: str | None = None
        self.process = Process(launch, self._receive, lambda what: self.abandon(f"the runtime {what}"))

    @property
    def alive(self) -> bool:
        return self._lost is None

    def call(self, method: str, params: Any, on_reply: OnReply, timeout: float | None = None) -> None:
        """Send a request. `on_reply` is called exactly once, and never before this returns.

        No reply in `timeout` seconds (`rpc_timeout` by default; `math.inf` will do) means that it hangs.
        """
        self._last_id += 1
        try:
            self._send({"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params})
        except TurngateError as error:
            self._loop.call_soon(on_reply, None, error)
            return
        patience = _TICKS_PER_TIMEOUT * (timeout / self._timeout if timeout else 1)
        self._pending[self._last_id] = _Pending(method, on_reply, self._ticks + patience)
        self._keep_time()

    async def request(self, method: str, params: Any, timeout: float | None = None) -> Any:
        """`call`, awaited. Raises `RpcError`, or `TurngateError` (`too_large`, `unavailable`)."""
        reply: asyncio.Future[Any] = self._loop.create_future()

        def settle(result: Any, failure: Failure | None) -> None:
            if reply.done():
                return
            if failure is None:
                reply.set_result(result)
            else:
                reply.set_exception(failure)

        self.call(method, params, settle, timeout)
        return await reply

    async def handshake(self, method: str, params: Any) -> Any:
        """The first `request`, which also waits for the program to load."""
        return await self.request(method, params, max(self._timeout, MIN_HANDSHAKE_TIMEOUT))

    def notify(self, method: str, params: Any = None) -> None:
        """This, `reply` and `refuse` raise `too_large` or `unavailable` if nothing could be sent."""
        self._send({"jsonrpc": "2.0", "method": method, **({} if params is None else {"params": params})})

    def reply(self, request_id: RequestId, result: Any) -> None:
        self._send({"jsonrpc": "2.0", "id": request_id, "result": result})

    def refuse(self, request_id: RequestId, code: int, message: str) -> None:
        self._send({"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}})

    def watch(self, watched: bool) -> None:
        """While watched, as when turns run, the process is sent `ping`. Any reply will do, even an error."""
        self._watched = watched
        self._keep_time()

    def pause(self, paused: bool) -> None:
        self._paused = paused
        self.process.pause(paused)

    def abandon(self, reason: str) -> None:
        """Count the process as lost, and hear no more from it."""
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
        if self._lost is not None:
            raise TurngateError("unavailable", self._lost)
        self.process.write(encode(frame) + b"\n")

    def _receive(self, lines: list[bytes | Oversized]) -> None:
        shortcut = self._handler.shortcut
        for line in lines:
            if self._lost is not None:
                return
            try:
                if isinstance(line, Oversized):
                    self._drop(line.head)
                elif not shortcut(line):
                    self._dispatch(line)
            except (msgspec.ValidationError, RecursionError):
                self._drop(line.head if isinstance(line, Oversized) else line[:HEAD_BYTES])
            except Exception:
                # One line's fault must not take the rest of the chunk, and other sessions' events, with it.
                log.exception("could not handle a line from runtime process %d", self.process.pid)

    def _dispatch(self, line: bytes) -> None:
        try:
            frame = _decode_frame(line)
        except msgspec.DecodeError:
            frame = _Frame()
        if frame.method is None:
            error = RpcError(*msgspec.structs.astuple(frame.error)) if frame.error else None
            if frame.id is not None and (request := self._pending.pop(frame.id, None)):
                request.on_reply(frame.result, error)
            elif line.strip():
                self._skip_noise(len(line))
        elif frame.id is None:
            self._handler.notification(frame.method, frame.params)
        elif not self._handler.request(frame.id, frame.method, frame.params):
            self.refuse(frame.id, METHOD_NOT_FOUND, "Method not found")

    def _skip_noise(self, size: int) -> None:
        self._noise += 1
        if self._noise.bit_count() == 1:
            log.warning(
                "skipped a stray line of %d bytes from runtime process %d (%d so far)",
                *(size, self.process.pid, self._noise),
            )

    def _drop(self, head: bytes) -> None:
        reply = _REPLY_HEAD.match(head)
        if reply and (request := self._pending.pop(int(reply[1]), None)):
            detail = f"the runtime's reply to {request.method} is too large to read"
            request.on_reply(None, TurngateError("too_large", detail))
        else:
            self._handler.unreadable(head)

    def _keep_time(self) -> None:
        if self._timer is None and self._lost is None and (self._pending or self._watched):
            self._timer = self._loop.call_later(self._timeout / _TICKS_PER_TIMEOUT, self._tick)

    def _tick(self) -> None:
        self._timer = None
        if not self._paused:
            self._ticks += 1
            for request in self._pending.values():
                if self._ticks > request.last_tick:
                    self.abandon(f"the runtime did not answer {request.method} in time")
                    return
            if self._watched and all(request.method != "ping" for request in self._pending.values()):
                self.call("ping", {}, lambda result, failure: None)
        self._keep_time()
