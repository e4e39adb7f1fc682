"""HTTP and WebSockets to other nodes. All of the cluster's use of aiohttp is here, its internals included.

Nodes always connect directly, whatever the proxy variables say, because their traffic holds conversations.
"""

import asyncio
import contextlib
import logging
import math
import socket
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import aiohttp
from aiohttp import WSMessage, WSMsgType
from yarl import URL

from turngate.cluster.node_auth import HEADER, MISDIRECTED, MISDIRECTED_CLOSE_CODE, NodeAuth, NodeRequest
from turngate.cluster.peers import NotServedError, PeerExchange, Peers
from turngate.protocol.conversation.uploads import chunks_of
from turngate.protocol.errors import Closing, TurngateError
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.sessions.log.feed import FeedClosedError
from turngate.sessions.resources import SharedResources

logger = logging.getLogger(__name__)

CONNECT_TIMEOUT = 2.0
KEEP_ALIVE = 4.0
"""Below the 5 seconds of a plain uvicorn, so that no request goes out on a connection that is closing."""
CLOSE_TIMEOUT = 1.0
MAX_RELAYED_BYTES = 4 * MAX_MESSAGE_BYTES
"""One WebSocket message from a node. `session/attached` may hold several requests of the largest size."""
_NODE_GONE = "the session's node went away"
_MOVING = "the session is moving between nodes"
_OWN_HEADERS = {
    HEADER,
    "connection",
    "date",
    "keep-alive",
    "server",
    "transfer-encoding",
    "vary",
    "x-request-id",
}
"""These belong to the reply between the two nodes, and are not passed on to the client."""


@dataclass(slots=True)
class PeerReply:
    exchange: PeerExchange
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes = b""
    events: AsyncGenerator[bytes] | None = None
    """Set instead of `body` for an event stream. Raises `FeedClosedError` if it breaks off."""
    download: AsyncIterator[bytes] | None = None
    """Set instead of `body` for a file."""


@dataclass(slots=True)
class PeerSocket:
    exchange: PeerExchange
    _socket: aiohttp.ClientWebSocketResponse
    _first: list[WSMessage]

    async def relay_to(self, write: Callable[[str], Awaitable[None]]) -> None:
        """Pass on every message until the socket closes, and then raise `FeedClosedError`."""
        # aiohttp reads a whole message ahead, however large. No public call stops that while `write` waits.
        transport = self._socket._writer.transport
        message = self._first.pop()
        while message.type is WSMsgType.TEXT:
            was_reading = transport.is_reading()
            transport.pause_reading()
            await write(message.data)
            if was_reading:
                transport.resume_reading()
            del message  # An idle socket should not keep its last message.
            message = await self._socket.receive()
        if message.type is WSMsgType.CLOSE and message.data in list(Closing):
            raise FeedClosedError(Closing(message.data), message.extra or "")
        raise FeedClosedError(Closing.TRY_AGAIN, _NODE_GONE)

    async def send(self, text: str | None, data: bytes | None) -> None:
        with contextlib.suppress(aiohttp.ClientError, OSError):  # `relay_to` is about to learn why.
            if text is not None:
                await self._socket.send_str(text)
            elif data is not None:
                await self._socket.send_bytes(data)


class PeerHttp:
    """Whatever goes wrong with the other node before its reply begins is a `NotServedError`."""

    def __init__(self, resources: SharedResources, peers: Peers, auth: NodeAuth) -> None:
        self._resources = resources
        self._peers = peers
        self._auth = auth
        self._reported: set[str] = set()
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, keepalive_timeout=KEEP_ALIVE, use_dns_cache=False, socket_factory=self._socket
            ),
            timeout=aiohttp.ClientTimeout(total=None, connect=CONNECT_TIMEOUT),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent"),
        )

    async def close(self) -> None:
        await self._client.close()

    async def is_silent(self, url: str, seconds: float) -> bool:
        """Whether the node neither answers nor refuses in that time."""
        address = URL(url).origin().with_path(f"{self._prefix(URL(url))}/healthz", encoded=True)
        try:
            async with asyncio.timeout(seconds), self._client.get(address, allow_redirects=False) as response:
                await response.read()
        except (aiohttp.ClientError, OSError) as error:
            return isinstance(error, TimeoutError)
        return False

    @contextlib.asynccontextmanager
    async def request(
        self, url: str, request: NodeRequest, query: bytes = b"", body: bytes = b""
    ) -> AsyncIterator[PeerReply]:
        address, signed = await self._prepare(url, request, query, body)
        length = {"Content-Length": str(len(body))} if body else {}
        async with (
            self._exchange(url) as exchange,
            self._client.request(
                request.method,
                address,
                headers={HEADER: signed, **length},
                data=_in_chunks(body) if body else None,
                allow_redirects=False,
            ) as response,
        ):
            self._check_signature(url, response.headers.get(HEADER), signed, response.status)
            if response.status == MISDIRECTED:
                raise NotServedError(_MOVING, may_have_run=False)
            headers = [
                (n.lower(), v) for n, v in response.raw_headers if n.decode().lower() not in _OWN_HEADERS
            ]
            if response.content_type == "text/event-stream":
                yield PeerReply(exchange, response.status, headers, events=_whole_events(response))
            elif "Content-Disposition" in response.headers:
                yield PeerReply(exchange, response.status, headers, download=response.content.iter_any())
            else:
                yield PeerReply(exchange, response.status, headers, await response.read())

    @contextlib.asynccontextmanager
    async def websocket(self, url: str, request: NodeRequest, query: bytes) -> AsyncIterator[PeerSocket]:
        address, signed = await self._prepare(url, request, query, b"")
        async with self._exchange(url) as exchange:
            try:
                upstream = await self._client.ws_connect(
                    address, headers={HEADER: signed}, autoclose=False, max_msg_size=MAX_RELAYED_BYTES
                )
            except aiohttp.WSServerHandshakeError as error:
                raise self._not_a_peer(url, error.status) from None
            try:
                signature = await upstream.receive()
                if signature.type is not WSMsgType.TEXT and not 4000 <= (upstream.close_code or 0) < 5000:
                    raise ConnectionResetError
                self._check_signature(url, signature.data, signed, 101)
                first = [await upstream.receive()]  # In a list, so that `relay_to` can let go of it.
                if upstream.close_code == MISDIRECTED_CLOSE_CODE:
                    raise NotServedError(_MOVING, may_have_run=False)
                if first[0].type not in (WSMsgType.TEXT, WSMsgType.CLOSE):
                    raise ConnectionResetError
                yield PeerSocket(exchange, upstream, first)
            finally:
                self._resources.spawn(_close(upstream))  # The client need not wait for a frozen node.

    @contextlib.asynccontextmanager
    async def _exchange(self, url: str) -> AsyncIterator[PeerExchange]:
        try:
            async with self._peers.exchange(url) as exchange:
                yield exchange
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            self._report(url, getattr(error, "strerror", None) or "no answer")
            raise NotServedError("the session's node cannot be reached", may_have_run=False) from None
        except (aiohttp.ClientError, OSError):
            raise NotServedError(_NODE_GONE, may_have_run=True) from None

    async def _prepare(self, url: str, request: NodeRequest, query: bytes, body: bytes) -> tuple[URL, str]:
        base, quoted = URL(url), quote(query, safe="%&=+")
        target = self._prefix(base) + quote(request.path) + (f"?{quoted}" if quoted else "")
        signed = await self._auth.sign(request, quoted.encode(), body)
        return URL(str(base.origin()) + target, encoded=True), signed

    def _prefix(self, base: URL) -> str:
        return base.raw_path.rstrip("/") or quote(self._resources.settings.root_path)

    def _check_signature(self, url: str, signature: object, signed: str, status: int) -> None:
        if not self._auth.is_reply_signature(signature, signed):
            raise self._not_a_peer(url, status)
        self._reported.discard(url)

    def _not_a_peer(self, url: str, status: int) -> TurngateError:
        self._report(url, f"HTTP {status}, and not as a node of this cluster; check node_url and clocks")
        return TurngateError("unavailable", "the session's node gave no usable answer", retry_after=1)

    def _report(self, url: str, failure: str) -> None:
        """Logs a node's failure once, until it has worked again or has left the cluster."""
        if url not in self._reported:
            self._reported = {url, *self._reported.intersection(self._peers.live)}
            logger.warning("cannot use the node at %s: %s", url, failure)

    def _socket(self, address: tuple[Any, ...]) -> socket.socket:
        """Keep-alive probes let the kernel find a broken path to a live node while nothing is sent."""
        limits, made = self._resources.limits, socket.socket(*address[:3])
        made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        probe = min(math.ceil(limits.heartbeat), 60)
        timeout = min(math.ceil(2 * max(limits.stall_timeout, limits.lease)), 3600) * 1000
        options = {"TCP_KEEPIDLE": probe, "TCP_KEEPINTVL": probe, "TCP_USER_TIMEOUT": timeout}
        for name, value in options.items():
            if hasattr(socket, name):
                made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        return made


async def _in_chunks(body: bytes) -> AsyncIterator[memoryview]:
    """Given the bytes or a `BytesIO`, aiohttp would copy a large body whole."""
    for chunk in chunks_of(body):
        yield chunk


async def _whole_events(response: aiohttp.ClientResponse) -> AsyncGenerator[bytes]:
    """An event stream in pieces that end where an event does, so that a broken one leaves no half event."""
    held = bytearray()
    try:
        async for chunk in response.content.iter_any():
            held += chunk
            end = held.rfind(b"\n\n", max(len(held) - len(chunk) - 1, 0))
            if end >= 0:
                events = bytes(held[: end + 2])
                del held[: end + 2]
                yield events
    except (aiohttp.ClientError, OSError):
        raise FeedClosedError(Closing.TRY_AGAIN, _NODE_GONE) from None


async def _close(upstream: aiohttp.ClientWebSocketResponse) -> None:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(upstream.close(), CLOSE_TIMEOUT)
