"""Server-sent events: lines that end in LF, heartbeats, and the same limits as a WebSocket."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Mapping

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from turngate.api.middleware.authorization import RequestContext
from turngate.api.streaming.streams import CONNECTION, FAREWELL, Stream
from turngate.sessions.log.feed import FeedClosedError

MEDIA_TYPE = "text/event-stream"
_HEADERS = {"Cache-Control": "no-cache, no-transform", "X-Accel-Buffering": "no"}
_HEARTBEAT = b": heartbeat\n\n"


class EventStream(Response):
    """Sends `chunks`, each of whole events, until they end or raise `FeedClosedError`."""

    media_type = MEDIA_TYPE
    _stream: Stream

    def __init__(
        self, visit: RequestContext, chunks: AsyncGenerator[bytes], headers: Mapping[str, str] | None = None
    ) -> None:
        self.status_code, self.background = 200, None
        self.init_headers({**_HEADERS, **(headers or {})})
        self._visit = visit
        self._chunks = chunks

    async def opened(self) -> None:
        """Runs once the stream counts against the quota, while a `TurngateError` is still an HTTP error."""

    def farewell(self, closed: FeedClosedError) -> bytes:
        """The last bytes of a stream that the gateway ends."""
        return b""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        gateway = self._visit.gateway
        limits = gateway.settings.limits

        async def write(data: bytes, more: bool = True) -> None:
            with stream.unread.writing(len(data), len(data)):
                await send({"type": "http.response.body", "body": data, "more_body": more})

        async def pump() -> None:
            async for chunk in self._chunks:
                stream.blocked = 1
                await write(chunk)
                stream.blocked = 0

        async with (
            contextlib.aclosing(self._chunks),
            gateway.streams.open(self._visit.caller, scope) as stream,
        ):
            self._stream = stream
            await self.opened()
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            await write(_HEARTBEAT)  # some proxies hold the headers back until there is a body
            pumping = asyncio.create_task(stream.run(pump))
            tasks = (pumping, asyncio.create_task(_disconnect(receive)))
            try:
                while not (
                    await asyncio.wait(tasks, timeout=limits.heartbeat, return_when="FIRST_COMPLETED")
                )[0]:
                    if not stream.blocked:
                        await asyncio.wait_for(write(_HEARTBEAT), limits.stall_timeout)
                if pumping.done():
                    last = self.farewell(closed) if (closed := pumping.result()) else b""
                    patience = FAREWELL if gateway.services.draining else limits.stall_timeout
                    await asyncio.wait_for(write(last, more=False), patience)
            except (TimeoutError, OSError, FeedClosedError):
                if connection := scope.get(CONNECTION):
                    connection.abort()  # closing it would wait for ever for its buffer to be read
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
