"""Passes one request or WebSocket to another node, and the answer back at the client's pace.

Until the client has been sent something, a failure is a `NotServedError` and the request may go elsewhere.
After that the stream ends, and the client reconnects. It has the same limits as a stream served here.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from turngate.api.context import CONTEXT, RequestContext
from turngate.api.responses import DownloadResponse, JsonResponse, accept_socket, close_socket, refuse_socket
from turngate.api.routing import route_path
from turngate.api.streaming.sse import EventStream
from turngate.cluster.node_auth import MISDIRECTED, MISDIRECTED_CLOSE_CODE, NodeRequest
from turngate.cluster.peers import NotServedError, PeerExchange
from turngate.logs import current_request
from turngate.sessions.log.feed import FeedClosedError

if TYPE_CHECKING:
    from turngate.cluster.peer_http import PeerSocket

_REQUEST_HEADERS = ("accept", "last-event-id", "idempotency-key", "traceparent", "tracestate")


async def forward(url: str, scope: Scope, receive: Receive, send: Send) -> None:
    context: RequestContext = scope[CONTEXT]
    assert context.gateway.cluster is not None
    http, given, query = context.gateway.cluster.http, Headers(scope=scope), scope["query_string"]
    headers = {name: given[name] for name in _REQUEST_HEADERS if name in given}
    headers["x-request-id"] = current_request() or ""
    request = NodeRequest(context.caller, scope.get("method", "GET"), route_path(scope), headers)

    if scope["type"] == "websocket":
        async with http.websocket(url, request, query) as upstream:
            ending = await _relay_socket(upstream, scope, receive, send)
        # The other node is let go first, because a stalled client may take long to accept this.
        with contextlib.suppress(OSError, RuntimeError):
            async with asyncio.timeout(2 * context.gateway.settings.limits.stall_timeout):
                if ending:
                    await close_socket(send, ending.code, ending.reason)
        return

    response: Response | None = None
    try:
        async with http.request(url, request, query, context.body) as reply:
            if reply.events:
                response = _ForwardedEvents(context, reply.events, reply.exchange)
            elif reply.download:
                response = DownloadResponse(reply.download)
            if response:
                response.raw_headers = reply.headers
                await response(scope, receive, send)
                return
    except NotServedError:
        if isinstance(response, DownloadResponse):
            raise ClientDisconnect from None  # The download has begun, so it can only be cut short.
        raise
    response = JsonResponse(reply.body, reply.status)
    response.raw_headers = reply.headers
    await response(scope, receive, send)


async def refuse_misdirected(scope: Scope, receive: Receive, send: Send) -> None:
    """Tell the node that forwarded this request that the session is not here."""
    if scope["type"] == "http":
        await Response(status_code=MISDIRECTED)(scope, receive, send)
    else:
        await refuse_socket(scope, send, MISDIRECTED_CLOSE_CODE)


class _ForwardedEvents(EventStream):
    forwarded = True

    def __init__(
        self, context: RequestContext, events: AsyncGenerator[bytes], exchange: PeerExchange
    ) -> None:
        super().__init__(context, events)
        self._exchange = exchange

    async def opened(self) -> None:
        self._exchange.begin_stream(self._stream.end)

    def last_event(self, closed: FeedClosedError) -> bytes:
        return self._context.route.node_lost_event


async def _relay_socket(
    upstream: "PeerSocket", scope: Scope, receive: Receive, send: Send
) -> FeedClosedError | None:
    """Relay in both directions, and return why it ended unless the client left."""
    context: RequestContext = scope[CONTEXT]

    async def relay_requests() -> None:
        while (message := await receive())["type"] != "websocket.disconnect":
            await upstream.send(message.get("text"), message.get("bytes"))
            del message  # An idle socket should not keep its last message.

    async with context.gateway.streams.open(context.caller, scope, send, forwarded=True) as stream:
        upstream.exchange.begin_stream(stream.end)
        await accept_socket(scope, stream.send)
        return await stream.run_until(lambda: upstream.relay_to(stream.write_text), relay_requests)
