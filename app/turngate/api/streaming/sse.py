"""Server-sent events: lines that end in LF, heartbeats, and the same limits as a WebSocket."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Awaitable, Mapping
from typing import Any

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from turngate.api.context import RequestContext
from turngate.api.streaming.connection import connection_of, heartbeat_delay
from turngate.api.streaming.stream import Stream
from turngate.api.streaming.streams import LAST_FRAMES_TIMEOUT
from turngate.api.streaming.unread import UNCOUNTED_BYTES
from turngate.sessions.log.feed import FeedClosedError

MEDIA_TYPE = "text/event-stream"
_HEADERS = {"Cache-Control": "no-cache, no-transform", "X-Accel-Buffering": "no"}
_HEARTBEAT = b": heartbeat\n\n"


def documented(data_schema: str | None = None, description: str = "Successful Response") -> dict[int, Any]:
    """A route's OpenAPI `responses` for an event stream whose data is JSON of the schema with that name."""
    text: dict[str, Any] = {"type": "string"}
    data = text
    if data_schema:
        reference = {"$ref": f"#/components/schemas/{data_schema}"}
        data = {**text, "contentMediaType": "application/json", "contentSchema": reference}
    fields = {"id": text, "event": text, "data": data}
    event = {"type": "object", "description": "Each event.", "properties": fields, "required": ["data"]}
    return {200: {"description": description, "content": {MEDIA_TYPE: {"schema": event}}}}


class EventStream(Response):
    """Sends `chunks`, each of whole events, until they end or raise `FeedClosedError`."""

    media_type = MEDIA_TYPE
    forwarded = False
    _stream: Stream
    _transport: asyncio.WriteTransport | None = None

    def __init__(
        self, context: RequestContext, chunks: AsyncGenerator[bytes], headers: Mapping[str, str] | None = None
    ) -> None:
        self.status_code, self.background = 200, None
        self.init_headers({**_HEADERS, **(headers or {})})
        self._context = context
        self._chunks = chunks

    async def opened(self) -> None:
        """Runs once the stream counts against the quota, while a `TurngateError` is still an HTTP error."""

    def last_event(self, closed: FeedClosedError) -> bytes:
        """What to send last when the gateway ends the stream."""
        return b""

    def can_write_at_once(self, size: int) -> bool:
        transport = self._transport
        if transport is None or size > UNCOUNTED_BYTES:
            return False
        return not (transport.is_closing() or transport.get_write_buffer_size())

    def write_at_once(self, events: bytes) -> None:
        """Send an HTTP chunk with no task and no middleware. Only for while `chunks` waits for its source."""
        if self._transport and events:
            self._transport.write(b"%x\r\n%b\r\n" % (len(events), events))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        gateway, caller = self._context.gateway, self._context.caller

        async def wait_for_disconnect() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        async with (
            contextlib.aclosing(self._chunks),
            gateway.streams.open(caller, scope, send, forwarded=self.forwarded) as self._stream,
        ):
            await self.opened()
            self._transport = _chunked_transport(scope)
            await self._stream.send(
                {"type": "http.response.start", "status": 200, "headers": self.raw_headers}
            )
            try:
                closed = await self._stream.run_until(
                    self._write_chunks, self._write_heartbeats, wait_for_disconnect
                )
                stopping, limits = gateway.resources.draining, gateway.settings.limits
                async with asyncio.timeout(LAST_FRAMES_TIMEOUT if stopping else limits.stall_timeout):
                    await self._write(self.last_event(closed) if closed else b"", more=False)
            except (TimeoutError, ClientDisconnect, FeedClosedError):
                if connection := connection_of(scope):
                    connection.transport.abort()  # Closing it would wait for ever for its buffer to be read.
                    await asyncio.sleep(0)  # The server must see the loss, or it logs an unfinished reply.

    async def _write_chunks(self) -> None:
        await self._write(_HEARTBEAT)  # Some proxies hold the headers back until there is a body.
        async for chunk in self._chunks:
            await self._write(chunk)

    async def _write_heartbeats(self) -> None:
        while True:
            await asyncio.sleep(heartbeat_delay(self._context.gateway.settings.limits.heartbeat))
            if not self._stream.blocked_ticks:
                await self._write(_HEARTBEAT)

    def _write(self, data: bytes, *, more: bool = True) -> Awaitable[None]:
        return self._stream.write({"type": "http.response.body", "body": data, "more_body": more}, len(data))


def _chunked_transport(scope: Scope) -> asyncio.WriteTransport | None:
    """The connection, unless its body is not chunked, or an application's middleware may want to see it."""
    app, connection = scope["app"], connection_of(scope)
    if connection and scope["http_version"] == "1.1" and app.user_middleware == app.state.own_middleware:
        return connection.transport
    return None
