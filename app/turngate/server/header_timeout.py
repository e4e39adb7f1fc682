"""A limit on the wait for a request's head. uvicorn has none, so a slow trickle could hold a connection."""

import asyncio
from dataclasses import dataclass

from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from turngate.api.streaming.streams import CONNECTION


@dataclass(slots=True)
class _Connection:
    transport: asyncio.Transport
    timer: asyncio.TimerHandle
    requests: int = 0


class HeaderTimeout:
    """The application, and a `protocol` for uvicorn that tells it of connections.

    A connection gets `first` seconds to bring a request to the application, and `later` after each reply.
    """

    def __init__(self, app: ASGIApp, first: float, later: float) -> None:
        self._app = app
        self._later = later
        self._connections: dict[object, _Connection] = {}
        connections, close_in = self._connections, self._close_in

        class Protocol(H11Protocol):
            def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
                self._ends = tuple(
                    (transport.get_extra_info(end) or ())[:2] for end in ("peername", "sockname")
                )
                connections[self._ends] = _Connection(transport, close_in(first, self._ends))
                super().connection_made(transport)

            def connection_lost(self, exc: Exception | None) -> None:
                if connection := connections.pop(self._ends, None):
                    connection.timer.cancel()
                super().connection_lost(exc)

        self.protocol = Protocol

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        ends = scope["client"], scope["server"]
        connection = self._connections.get(ends)
        if connection:
            connection.timer.cancel()
            connection.requests += 1
            scope[CONNECTION] = connection.transport
        if scope["type"] == "websocket":  # another protocol has the connection now
            self._connections.pop(ends, None)
        try:
            await self._app(scope, receive, send)
        finally:
            if connection and self._connections.get(ends) is connection:
                connection.requests -= 1
                if not connection.requests:
                    connection.timer = self._close_in(self._later, ends)

    def _close_in(self, seconds: float, ends: object) -> asyncio.TimerHandle:
        def close() -> None:
            if connection := self._connections.pop(ends, None):
                connection.transport.close()

        return asyncio.get_running_loop().call_later(seconds, close)
