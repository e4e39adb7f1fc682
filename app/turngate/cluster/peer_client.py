"""The requests that a node makes of the others for itself, and not for a client."""

import asyncio
import contextlib
import random
from collections.abc import AsyncGenerator

import msgspec
from msgspec.structs import replace

from turngate.access.caller import OPERATOR, Caller
from turngate.cluster.node_auth import NodeRequest
from turngate.cluster.peer_http import PeerHttp
from turngate.cluster.peers import NotServedError, Peers
from turngate.protocol import views
from turngate.protocol.errors import TurngateError
from turngate.sessions.log.feed import FeedClosedError
from turngate.sessions.resources import SharedResources

MAX_AT_ONCE = 16
_FAILURES = (NotServedError, TurngateError, TimeoutError, FeedClosedError)


class PeerClient:
    def __init__(self, resources: SharedResources, peers: Peers, http: PeerHttp) -> None:
        self.handovers: set[asyncio.Task[None]] = set()
        self._resources = resources
        self._peers = peers
        self._http = http
        self._slots = asyncio.Semaphore(MAX_AT_ONCE)

    async def describe(self, session_id: str, caller: Caller) -> views.Session | None:
        """Another node's ephemeral session. None if that node does not answer: the session goes with it."""
        request = NodeRequest(caller, "GET", f"/v1/sessions/{session_id}", for_listing=True)
        with contextlib.suppress(*_FAILURES):
            async with asyncio.timeout(self._resources.limits.lease), self._slots:
                if url := await self._resources.store.nodes.locate(session_id):
                    async with self._http.request(url, request) as reply:
                        return _session_view(reply.body, caller) if reply.status == 200 else None
        return None

    async def delete(self, url: str, session_id: str) -> None:
        """Ask that node to delete a session. The caller sees from the store whether it has."""
        request = NodeRequest(OPERATOR, "DELETE", f"/v1/sessions/{session_id}")
        with contextlib.suppress(*_FAILURES):
            async with asyncio.timeout(self._resources.limits.lease), self._slots:
                if url:
                    async with self._http.request(url, request):
                        pass

    async def export_ephemeral(self, user: str) -> AsyncGenerator[bytes]:
        """The lines of an export for the user's sessions that are only in other nodes' memory."""
        store, request = self._resources.store, NodeRequest(OPERATOR, "GET", f"/v1/users/{user}/export")
        ephemeral = await store.users.session_ids(user, only_ephemeral=True)
        for url in filter(None, {await store.nodes.locate(session_id) for session_id in ephemeral}):
            async with self._http.request(url, request) as reply:
                if reply.download is None:
                    raise TurngateError("unavailable", "another node did not give its part of the export")
                async for chunk in reply.download:
                    yield chunk

    def hand_over(self, session_id: str) -> None:
        """Ask some node to open a session that was just released. If none does, it is found as an orphan."""
        self.handovers.add(task := self._resources.spawn(self._hand_over(session_id)))
        task.add_done_callback(self.handovers.discard)

    async def _hand_over(self, session_id: str) -> None:
        request = NodeRequest(OPERATOR, "GET", f"/v1/sessions/{session_id}")
        with contextlib.suppress(*_FAILURES):
            async with asyncio.timeout(self._resources.limits.lease / 4), self._slots:
                # `Peers.live` may lack this node's successor, if that has only just joined.
                urls = await self._resources.store.nodes.peers()
                for url in random.sample(urls, len(urls)):
                    with contextlib.suppress(NotServedError, TurngateError):
                        async with self._http.request(url, request):
                            return

    async def with_other_nodes_requests(self, own: AsyncGenerator[bytes]) -> AsyncGenerator[bytes]:
        """This node's stream of server-tool requests merged with every other's, as nodes come and go."""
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
                await asyncio.sleep(self._peers.poll_interval / 2)
        finally:
            for task in following.values():
                task.cancel()

    async def _follow(self, url: str, ready: asyncio.Queue[bytes | FeedClosedError]) -> None:
        """A node begins with all its open requests, so none is missed between two connections."""
        with contextlib.suppress(*_FAILURES):
            async with self._http.request(url, NodeRequest(OPERATOR, "GET", "/v1/requests")) as reply:
                if reply.events:
                    async for events in reply.events:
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
