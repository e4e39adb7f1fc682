"""Closing a WebSocket so that its close code arrives, and within a limit.

A socket that is closed with input unread is reset, and the peer then loses what we sent last: the 1009 for
the very message that it is still sending. So the rest of the input is read and dropped first. And asyncio
waits for ever to flush to a peer that has stopped reading, so the wait is cut off.
"""

import asyncio
from typing import Any, cast

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

LINGER = 5.0


class LingeringWebSocket(WebSocketsSansIOProtocol):
    """uvicorn's protocol on a wrapped transport. None of its state is touched."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._wrapped = _Transport(cast(asyncio.Transport, transport), self)
        super().connection_made(cast(asyncio.Transport, self._wrapped))

    def data_received(self, data: bytes) -> None:
        self._wrapped.pause_if_asked()
        super().data_received(data)

    def shutdown(self) -> None:
        """This refuses an upgrade that is under way, which the application must not then answer too."""
        super().shutdown()
        self._wrapped.report_closed()


class _Transport:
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
        """uvicorn pauses and resumes around every message. Until more comes, that needs no system call."""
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
        loop = asyncio.get_running_loop()
        self._transport.set_protocol(_Discard(loop.call_later(LINGER, self._transport.abort)))
        self._transport.resume_reading()
        try:
            self._transport.write_eof()
        except (OSError, RuntimeError):
            self._transport.abort()
        loop.call_soon(self.report_closed)

    def report_closed(self) -> None:
        if self._unreported:
            self._unreported = False
            self._protocol.connection_lost(None)


class _Discard(asyncio.Protocol):
    """Reads to the peer's end of file, at which asyncio closes the transport."""

    def __init__(self, limit: asyncio.TimerHandle) -> None:
        self._limit = limit

    def connection_lost(self, exc: Exception | None) -> None:
        self._limit.cancel()
