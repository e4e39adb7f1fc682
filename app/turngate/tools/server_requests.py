"""The open server-tool requests of every session on this node, for back ends that serve them."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager

from turngate.protocol.errors import Closing
from turngate.protocol.jsonio import encode
from turngate.protocol.views import ServerRequest
from turngate.sessions.log.feed import FeedClosedError
from turngate.sessions.resources import StoredRequest


class RequestWatch:
    """One back end's unsent requests. Resolved ones are taken out, so it holds no more than are open."""

    def __init__(self, unsent: dict[str, ServerRequest]) -> None:
        self.unsent = unsent
        self.changed = asyncio.Event()
        self.closed = False

    async def next(self) -> bytes:
        """One request, as JSON. Raises `FeedClosedError`. Cancelling it loses nothing."""
        while not self.unsent:
            if self.closed:
                raise FeedClosedError(Closing.RESTARTING, "the gateway is restarting")
            self.changed.clear()
            await self.changed.wait()
        return encode(self.unsent.pop(next(iter(self.unsent))))


class ServerRequests:
    def __init__(self) -> None:
        self._open: dict[str, dict[str, ServerRequest]] = {}
        self._watches: list[RequestWatch] = []

    def update(self, session_id: str, requests: list[StoredRequest]) -> None:
        """Take a session's stored requests. Those that are new, or free again, are sent out."""
        before = self._open.pop(session_id, {})
        now = {view.request_id: view for view, source in requests if source is None}
        if now:
            self._open[session_id] = now
        for watch in self._watches:
            for request_id in before.keys() - now.keys():
                watch.unsent.pop(request_id, None)
            for request_id, request in now.items():
                if request_id not in before or before[request_id].claimed > request.claimed:
                    watch.unsent[request_id] = request
                    watch.changed.set()

    async def events(self) -> AsyncGenerator[bytes]:
        with self.watch() as watch:
            while True:
                yield b"data: %b\n\n" % await watch.next()

    @contextmanager
    def watch(self) -> Iterator[RequestWatch]:
        """Every open request, and then each new one."""
        watch = RequestWatch(
            {key: request for found in self._open.values() for key, request in found.items()}
        )
        self._watches.append(watch)
        try:
            yield watch
        finally:
            self._watches.remove(watch)

    def close(self) -> None:
        for watch in self._watches:
            watch.closed = True
            watch.changed.set()
