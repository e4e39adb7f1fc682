"""The other live nodes, and the connections to them. None outlives the lease of the node that it leads to."""

import asyncio
import contextlib
import io
import logging
import math
import socket
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import aiohttp
from yarl import URL

from turngate.cluster.node_auth import HEADER, MISDIRECTED, Ticket, Tickets
from turngate.protocol.errors import TurngateError
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.sessions.log.feed import Closing
from turngate.sessions.services import Services
from turngate.store.base import StoreError

logger = logging.getLogger(__name__)

CONNECT_TIMEOUT = 2.0
KEEP_ALIVE = 4.0
"""Below the 5 seconds of a plain uvicorn, so that no request goes out on a connection that is closing."""
LONGEST_POLL = 1.0
CLOSE_TIMEOUT = 1.0
MAX_RELAYED_BYTES = 4 * MAX_MESSAGE_BYTES
"""One WebSocket message from a node. `session/attached` may hold several requests of the largest size."""


class NotServedError(Exception):
    """A node gave no answer for the caller. Unless `untouched`, it may have acted all the same."""

    def __init__(self, reason: str, *, untouched: bool, code: Closing = Closing.TRY_AGAIN) -> None:
        super().__init__(reason)
        self.reason = reason
        self.untouched = untouched
        self.code = code


def misdirected() -> NotServedError:
    return NotServedError("the session is moving between nodes", untouched=True)


@dataclass(slots=True, eq=False)
class PeerExchange:
    """One exchange with a node, which `cut` ends wherever it waits."""

    url: str
    _limit: asyncio.Timeout
    streaming: bool = False
    blocked_since: float = math.inf
    """On the loop's clock, while a write to the client waits."""
    cut_by: NotServedError | None = None

    def cut(self, reason: str, code: Closing = Closing.TRY_AGAIN) -> None:
        if self.cut_by is None:
            self.cut_by = NotServedError(reason, untouched=False, code=code)
            self._limit.reschedule(0)


class Peers:
    def __init__(self, services: Services, secret: bytes) -> None:
        self.tickets = Tickets(secret)
        self.live: list[str] = []
        self.links: set[PeerExchange] = set()
        self.interval = min(services.limits.lease / 8, LONGEST_POLL)
        self._services = services
        self._limits = services.limits
        self._unreachable: set[str] = set()
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, keepalive_timeout=KEEP_ALIVE, use_dns_cache=False, socket_factory=self._socket
            ),
            timeout=aiohttp.ClientTimeout(total=None, connect=CONNECT_TIMEOUT),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent"),
        )

    async def close(self) -> None:
        await self._http.close()

    async def _refresh(self) -> None:
        earlier = set(self.links)  # a later one may lead to a node that joins during the query
        self.live = await self._services.store.nodes.peers()
        self._unreachable.intersection_update(self.live)
        for link in earlier & self.links:
            if link.url not in self.live:
                link.cut("the session's node has lost its lease")

    async def watch(self) -> None:
        while True:
            stalled = asyncio.get_running_loop().time() - self._limits.stall_timeout
            for link in self.links:
                if link.blocked_since < stalled:
                    link.cut("the client is too slow; reconnect with after")
            with contextlib.suppress(StoreError):  # logged where it failed
                await self._refresh()
            await asyncio.sleep(self.interval)

    @contextlib.asynccontextmanager
    async def link(self, url: str) -> AsyncIterator[PeerExchange]:
        """Whatever goes wrong with that node inside the block is a `NotServedError`."""
        link = PeerExchange(url, limit := asyncio.timeout(None))
        try:
            async with limit:
                self.links.add(link)
                try:
                    yield link
                finally:
                    self.links.discard(link)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            self._complain(url, str(getattr(error, "strerror", None) or "no answer"))
            raise NotServedError("the session's node cannot be reached", untouched=True) from None
        except (aiohttp.ClientError, OSError):
            raise link.cut_by or NotServedError("the session's node went away", untouched=False) from None

    @contextlib.asynccontextmanager
    async def request(
        self, link: PeerExchange, ticket: Ticket, query: bytes = b"", body: bytes | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        signed, address = self.tickets.sign(ticket), self._address(link.url, ticket.path, query)
        data = None if body is None else io.BytesIO(body)
        async with self._http.request(
            ticket.method, address, headers={HEADER: signed}, data=data, allow_redirects=False
        ) as response:
            self._check_receipt(link.url, response.headers.get(HEADER), signed, response.status)
            if response.status == MISDIRECTED:
                raise misdirected()
            yield response

    @contextlib.asynccontextmanager
    async def websocket(
        self, link: PeerExchange, ticket: Ticket, query: bytes
    ) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        signed, address = self.tickets.sign(ticket), self._address(link.url, ticket.path, query)
        try:
            upstream = await self._http.ws_connect(
                address, headers={HEADER: signed}, autoclose=False, max_msg_size=MAX_RELAYED_BYTES
            )
        except aiohttp.WSServerHandshakeError as error:
            raise self._stranger(link.url, error.status) from None
        try:
            first = await upstream.receive()
            if first.type is not aiohttp.WSMsgType.TEXT and not 4000 <= (upstream.close_code or 0) < 5000:
                raise ConnectionResetError
            self._check_receipt(link.url, first.data, signed, 101)
            yield upstream
        finally:
            self._services.spawn(_close(upstream))  # the client need not wait for a frozen node

    def _check_receipt(self, url: str, receipt: object, signed: str, status: int) -> None:
        if not self.tickets.is_receipt(receipt, signed):
            raise self._stranger(url, status)
        self._unreachable.discard(url)

    def _stranger(self, url: str, status: int) -> TurngateError:
        self._complain(url, f"HTTP {status}, and not as a node of this cluster; check node_url and clocks")
        return TurngateError("unavailable", "the session's node gave no usable answer", retry_after=1)

    def _complain(self, url: str, failure: str) -> None:
        if url not in self._unreachable:
            self._unreachable.add(url)
            logger.warning("cannot use the node at %s: %s", url, failure)

    def _address(self, url: str, path: str, query: bytes) -> URL:
        base = URL(url)
        prefix = base.raw_path.rstrip("/") or quote(self._services.settings.root_path)
        target = prefix + quote(path) + ("?" + quote(query, safe="%&=+") if query else "")
        return URL(str(base.origin()) + target, encoded=True)

    def _socket(self, address: tuple[Any, ...]) -> socket.socket:
        """The kernel finds a broken path to a node whose lease is in order, also while nothing is sent."""
        made = socket.socket(*address[:3])
        made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        probe = min(math.ceil(self._limits.heartbeat), 60)
        patience = min(math.ceil(2 * max(self._limits.stall_timeout, self._limits.lease)), 3600) * 1000
        for name, value in (
            ("TCP_KEEPIDLE", probe),
            ("TCP_KEEPINTVL", probe),
            ("TCP_USER_TIMEOUT", patience),
        ):
            if hasattr(socket, name):
                made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        return made


async def whole_events(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    """An event stream in pieces that end where an event does, so that a broken one leaves no half event."""
    held = bytearray()
    async for chunk in response.content.iter_any():
        held += chunk
        end = held.rfind(b"\n\n", max(len(held) - len(chunk) - 1, 0))
        if end >= 0:
            yield bytes(held[: end + 2])
            del held[: end + 2]


async def _close(upstream: aiohttp.ClientWebSocketResponse) -> None:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(upstream.close(), CLOSE_TIMEOUT)
