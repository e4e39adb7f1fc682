"""Everything that depends on uvicorn's internals: its server and its two protocols, subclassed.

pyproject.toml caps uvicorn's version. tests/server/test_uvicorn_internals.py fails when the code that is
overridden here changes, so read this module against the new version before you raise the cap.
"""

import asyncio
import logging
import random
import socket
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from http import HTTPStatus
from types import FrameType
from typing import Any, cast

import h11
import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets import http11
from websockets.protocol import State

from turngate.api.streaming.connection import CONNECTION, Connection, heartbeat_delay
from turngate.server.anonymous import AnonymousConnections
from turngate.server.lingering import close_lingering

MAX_HEADER_BYTES = 64 * 1024
"""The request line and the headers together."""
_PING_HEADER = b"\x89\x04"
_OPEN = State.OPEN
"""Looking up a member of an enum is slow."""


class Server(uvicorn.Server):
    """Calls `drain` while connections are still open. uvicorn would close them before the lifespan ends."""

    def __init__(
        self,
        app: ASGIApp,
        *,
        on_started: Callable[[], None],
        drain: Callable[[Callable[[], bool]], Awaitable[None]],
        header_timeout: float,
        max_anonymous: int,
        **config: Any,
    ) -> None:
        # websockets parses an upgrade again, and would refuse a header of over 8 KiB, such as a large JWT.
        http11.MAX_LINE_LENGTH = MAX_HEADER_BYTES
        # This is h11, because httptools would buffer a request's headers without limit.
        http: Any = partial(_HttpProtocol, header_timeout, AnonymousConnections(max_anonymous))
        super().__init__(uvicorn.Config(app, http=http, ws=_WebSocketProtocol, **config))
        logging.getLogger("uvicorn.error").addFilter(_is_not_about_client_text)
        self._on_started = on_started
        self._drain = drain
        self._loop = asyncio.get_running_loop()
        self._stopping = asyncio.Event()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_started()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        super().handle_exit(sig, frame)
        self._loop.call_soon_threadsafe(self._stopping.set)

    async def main_loop(self) -> None:
        """Ends with uvicorn's own loop, or at once on a signal, which that loop takes 0.1 s to notice."""
        ticking = asyncio.create_task(super().main_loop())
        ticking.add_done_callback(lambda _: self._stopping.set())
        await self._stopping.wait()
        ticking.cancel()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        had_connections = bool(self.server_state.connections)
        await self._drain(lambda: self.force_exit)  # A second Ctrl-C sets it.
        if had_connections or self.server_state.connections or self.server_state.tasks:
            await super().shutdown(sockets)
        else:  # There is no need for the 0.1 s that uvicorn gives connections to close.
            for server in self.servers:
                server.close()


def _is_not_about_client_text(record: logging.LogRecord) -> bool:
    """uvicorn logs a traceback for a client's text frame that is not UTF-8, besides closing with 1007."""
    return not (record.exc_info and record.getMessage().startswith("Invalid UTF-8"))


class _HeaderLimitedParser(h11.Connection):
    def next_event(self) -> Any:
        """h11 applies its limit only to headers that are still incomplete after a read."""
        event = super().next_event()
        if isinstance(event, h11.Request):
            size = len(event.target) + sum(len(name) + len(value) for name, value in event.headers)
            if size > MAX_HEADER_BYTES:
                raise h11.RemoteProtocolError("the headers are too large", error_status_hint=431)
        return event


class _HttpProtocol(H11Protocol):
    """Adds a time limit for a request's headers, 431, and the `Connection` that the application sees."""

    def __init__(self, header_timeout: float, anonymous: AnonymousConnections, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.conn = _HeaderLimitedParser(h11.SERVER, MAX_HEADER_BYTES)
        self._header_timeout = header_timeout
        self._anonymous = anonymous

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._anonymous.add(transport)
        # uvicorn copies this into each request's scope, and passes it on to the WebSocket protocol.
        self.app_state = {CONNECTION: Connection(transport, partial(self._anonymous.discard, transport))}
        self._header_timer = self.loop.call_later(self._header_timeout, self._close_unless_serving)

    def connection_lost(self, exc: Exception | None) -> None:
        self._header_timer.cancel()
        self._anonymous.discard(self.transport)
        super().connection_lost(exc)

    def on_response_complete(self) -> None:
        # uvicorn's keep-alive timer stops at a request's first byte, so a trickle would outlast it.
        self._header_timer.cancel()
        timeout = self.timeout_keep_alive + self._header_timeout
        self._header_timer = self.loop.call_later(timeout, self._close_unless_serving)
        super().on_response_complete()

    def handle_websocket_upgrade(self, event: h11.Request) -> None:
        self._header_timer.cancel()
        super().handle_websocket_upgrade(event)

    def send_400_response(self, msg: str) -> None:
        """uvicorn calls this while it handles any of the parser's errors."""
        if getattr(sys.exception(), "error_status_hint", None) != HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE:
            super().send_400_response(msg)
            return
        if self.cycle is None or self.cycle.response_complete:
            status = b"HTTP/1.1 431 Request Header Fields Too Large\r\n"
            text = b"The request line and headers are over %d bytes.\n" % MAX_HEADER_BYTES
            self.transport.write(
                b"%bconnection: close\r\ncontent-length: %d\r\n\r\n%b" % (status, len(text), text)
            )
        close_lingering(self.transport)
        self._header_timer.cancel()
        super().connection_lost(ConnectionAbortedError())

    def _close_unless_serving(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.close()


class _WebSocketProtocol(WebSocketsSansIOProtocol):
    """Adds a lingering close, a send that does not wait, and pings that share wake-ups."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._wrapper = _WebSocketTransport(cast(asyncio.Transport, transport), self)
        super().connection_made(cast(asyncio.Transport, self._wrapper))
        self.app_state[CONNECTION].try_send = self._try_send

    def data_received(self, data: bytes) -> None:
        self._wrapper.pause_if_asked()
        super().data_received(data)

    def schedule_ping(self) -> None:
        delay = heartbeat_delay(self.ping_interval or 0)
        self.ping_timer = self.loop.call_later(delay, self.send_keepalive_ping)

    def send_keepalive_ping(self) -> None:
        """uvicorn sets a timer for each pong. Here only a pong that the next ping finds missing gets one."""
        self.ping_timer = None
        timeout = self.ping_timeout or 0
        if timeout < (self.ping_interval or 0):  # The next ping would notice too late.
            super().send_keepalive_ping()
        elif self.pending_ping_payload is not None:
            left = self.ping_sent_at + timeout - self.loop.time()
            self.pong_timer = self.loop.call_later(left, self.keepalive_timeout)
        elif not (self.close_sent or self._wrapper.is_closing()):
            self.pending_ping_payload, self.ping_sent_at = random.randbytes(4), self.loop.time()
            self._wrapper.write(_PING_HEADER + self.pending_ping_payload)
            self.schedule_ping()

    def shutdown(self) -> None:
        """This refuses an upgrade that is under way, which the application must not then answer too."""
        super().shutdown()
        self._wrapper.report_closed()

    def _try_send(self, text: bytes) -> bool:
        if self.conn.state is not _OPEN or not self.writable.is_set() or self._wrapper.is_closing():
            return False
        self._wrapper.write(_text_frame(text))
        return True


def _text_frame(text: bytes) -> bytes:
    """A whole message from a server, as RFC 6455 section 5.2 lays it out. `websockets` takes far longer."""
    size = len(text)
    if size < 126:
        return b"\x81%c%b" % (size, text)
    if size < 65536:
        return b"\x81\x7e" + size.to_bytes(2) + text
    return b"\x81\x7f" + size.to_bytes(8) + text


class _WebSocketTransport:
    """What uvicorn's protocol sees in place of the real transport."""

    __slots__ = ("_asked_to_pause", "_closing", "_paused", "_protocol", "_transport", "_unreported", "write")

    def __init__(self, transport: asyncio.Transport, protocol: asyncio.Protocol) -> None:
        self._transport = transport
        self._protocol = protocol
        self._closing = self._unreported = self._asked_to_pause = self._paused = False
        self.write = transport.write

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def is_closing(self) -> bool:
        return self._closing or self._transport.is_closing()

    def pause_reading(self) -> None:
        """uvicorn pauses and resumes around every message. Until more arrives, that needs no system call."""
        self._asked_to_pause = True

    def pause_if_asked(self) -> None:
        if self._asked_to_pause and not self._paused and not self.is_closing():
            self._paused = True
            self._transport.pause_reading()

    def resume_reading(self) -> None:
        self._asked_to_pause = False
        if self._paused:
            self._paused = False
            self._transport.resume_reading()

    def close(self) -> None:
        if self.is_closing():
            return
        self._closing = self._unreported = True
        self.write = lambda data: None
        close_lingering(self._transport)
        asyncio.get_running_loop().call_soon(self.report_closed)

    def report_closed(self) -> None:
        if self._unreported:
            self._unreported = False
            self._protocol.connection_lost(None)
