"""Limits on what a connection may send outside a request's body, on which uvicorn's httptools sets none."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 64 * 1024
"""A request line with its headers, or a body's trailers, is refused if it is not over by then."""


class BoundedHttp(HttpToolsProtocol):
    """`patience` is the time allowed for a request's head, and for the rest of a body that was refused."""

    def __init__(self, patience: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._patience = patience
        self._held = 0
        self._timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch()

    def connection_lost(self, exc: Exception | None) -> None:
        self._unwatch()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._held += len(data)
        super().data_received(data)
        if self._held > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The request's headers are over {MAX_HEAD_BYTES} bytes.")
        self._watch()

    def on_headers_complete(self) -> None:
        self._held = 0
        self._unwatch()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._held = 0
        super().on_body(body)

    def _watch(self) -> None:
        serving = self.cycle is not None and not self.cycle.response_complete
        if self._timer is None and not serving and self in self.connections:  # an upgraded one has left
            self._timer = self.loop.call_later(self._patience, self.transport.close)

    def _unwatch(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
