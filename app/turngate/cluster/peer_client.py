"""What a node asks of the others on its own account."""

import asyncio
import contextlib
import random
from collections.abc import AsyncGenerator

import msgspec
from msgspec.structs import replace

from turngate.access.caller import OPERATOR, Caller
from turngate.cluster.node_auth import Ticket
from turngate.cluster.peers import NotServedError, Peers, whole_events
from turngate.protocol import views
from turngate.protocol.errors import TurngateError
from turngate.sessions.log.feed import FeedClosedError
from turngate.sessions.services import Services

MAX_AT_ONCE = 16
_FAILURES = (NotServedError, TurngateError, TimeoutError)


class PeerClient:
    def __init__(self, services: Services, peers: Peers) -> None:
        self._services = services
        self._peers = peers
        self._slots = asyncio.Semaphore(MAX_AT_ONCE)

    async def describe(self, session_id: str, caller: Caller) -> views.Session | None:
        """Another node's ephemeral session. None if that node does not answer: the session goes with it."""
        with contextlib.suppress(*_FAILURES):
            async with asyncio.timeout(self._services.limits.lease), self._slots:
                if url := await self._services.store.nodes.locate(session_id):
                    return await self._get_session(url, caller, session_id, peek=True)
        return None

    async def offer(self, session_id: str) -> None:
        """Have some node take a session that was just released. Failing that, it is found as an orphan."""
        with contextlib.suppress(*_FAILURES):
            async with asyncio.timeout(self._services.limits.lease / 4), self._slots:
                peers = (
                    await self._services.store.nodes.peers()
                )  # this node's successor may only just have joined
                for url in random.sample(peers, len(peers)):
                    with contextlib.suppress(NotServedError, TurngateError):
                        await self._get_session(url, OPERATOR, session_id, peek=False)
                        return

    async def _get_session(
        self, url: str, caller: Caller, session_id: str, peek: bool
    ) -> views.Session | None:
        ticket = Ticket(caller, "GET", f"/v1/sessions/{session_id}", peek=peek)
        async with self._peers.link(url) as link, self._peers.request(link, ticket) as reply:
            return _session_view(await reply.read(), caller) if reply.ok else None

    async def server_requests(self, own: AsyncGenerator[bytes]) -> AsyncGenerator[bytes]:
        """This node's stream of requests together with every other's, as nodes come and go."""
        ready: asyncio.Queue[bytes | FeedClosedError] = asyncio.Queue(1)

        async def follow_own() -> None:
            try:
                async with contextlib.aclosing(own):
                    async for events in own:
                        await ready.put(events)
            except FeedClosedError as closed:
                await ready.put(closed)

        tasks = [asyncio.create_task(follow_own()), asyncio.create_task(self._follow_all(ready))]
        try:
            while isinstance(found := await ready.get(), bytes):
                yield found
            raise found
        finally:
            for task in tasks:
                task.cancel()

    async def _follow_all(self, ready: asyncio.Queue[bytes | FeedClosedError]) -> None:
        following: dict[str, asyncio.Task[None]] = {}
        try:
            while True:
                following = {url: task for url, task in following.items() if not task.done()}
                for url in self._peers.live:
                    if url not in following:
                        following[url] = asyncio.create_task(self._follow(url, ready))
                await asyncio.sleep(self._peers.interval / 2)
        finally:
            for task in following.values():
                task.cancel()

    async def _follow(self, url: str, ready: asyncio.Queue[bytes | FeedClosedError]) -> None:
        """A node begins with all its open requests, so none is missed between two connections."""
        ticket = Ticket(OPERATOR, "GET", "/v1/requests")
        with contextlib.suppress(*_FAILURES):
            async with self._peers.link(url) as link, self._peers.request(link, ticket) as reply:
                link.streaming = True
                async for events in whole_events(reply):
                    await ready.put(events)


def _session_view(body: bytes, caller: Caller) -> views.Session:
    """Another node's reply, ready to be encoded again."""
    view = msgspec.json.decode(body, type=views.OperatorSession if caller.operator else views.Session)
    return replace(
        view,
        created_at=views.encoded_time(view.created_at.timestamp()),
        updated_at=views.encoded_time(view.updated_at.timestamp()),
        pending=[replace(r, expires_at=views.encoded_time(r.expires_at.timestamp())) for r in view.pending],
    )
