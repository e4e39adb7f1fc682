"""Bounds the connections that have not yet brought a valid credential."""

import asyncio


class AnonymousConnections:
    """Past the limit the oldest is dropped, so a flood of idle connections cannot lock new callers out."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._oldest_first: dict[asyncio.Transport, None] = {}

    def add(self, transport: asyncio.Transport) -> None:
        self._oldest_first[transport] = None
        if len(self._oldest_first) > self._limit:
            oldest = next(iter(self._oldest_first))
            self.discard(oldest)
            oldest.abort()

    def discard(self, transport: asyncio.Transport) -> None:
        self._oldest_first.pop(transport, None)
