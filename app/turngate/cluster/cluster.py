"""Decides which node serves a request, also while its session moves from one node to another."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol

from turngate.cluster.links import watch_links
from turngate.cluster.node_auth import NodeAuth
from turngate.cluster.peer_client import PeerClient
from turngate.cluster.peer_http import PeerHttp
from turngate.cluster.peers import NotServedError, Peers
from turngate.protocol.errors import Closing, TurngateError
from turngate.protocol.utils.backoff import backoff
from turngate.sessions.maintenance import RESTARTING, Maintenance
from turngate.sessions.registry import DrainingError, Registry
from turngate.sessions.resources import SharedResources
from turngate.sessions.session import Session
from turngate.store.base import OwnedElsewhereError

TIMEOUT_IN_LEASES = 2
"""How long a request waits for its session to have a node that answers. A takeover needs one lease."""
LAST_REQUESTS_TIMEOUT = 1.0
"""Seconds for the requests that reach a node once it has nothing left to hand over."""
_DRAIN_INTERVAL = 0.02


class RoutableRequest(Protocol):
    """An authorized request, which can be served here or forwarded."""

    session_id: str | None
    """None for one that creates a session."""
    from_node: bool
    """Another node forwarded it. It goes no further, so there can be no loop."""

    async def can_retry(self) -> bool:
        """Whether serving it again is harmless, even if it has already had its effect."""

    def serve(self, session: Session | None) -> Awaitable[None]: ...

    def forward(self, url: str) -> Awaitable[None]:
        """Raises `NotServedError`."""

    def refuse_misdirected(self) -> Awaitable[None]:
        """Tell the node that forwarded it to look for the session again."""


@dataclass
class Cluster:
    resources: SharedResources
    registry: Registry
    maintenance: Maintenance
    auth: NodeAuth
    peers: Peers
    http: PeerHttp
    client: PeerClient
    _in_flight: set[RoutableRequest] = field(default_factory=set)
    """The requests that are being forwarded, or wait to be tried again."""
    _stopped: bool = False

    def start(self) -> None:
        self.resources.spawn(self.peers.watch())
        self.resources.spawn(watch_links(self.peers, self.http, self.resources.limits.lease))

    async def route(self, request: RoutableRequest) -> None:
        """Serve the request wherever its session is. Raises `TurngateError`."""
        time_left, failures = TIMEOUT_IN_LEASES * self.resources.limits.lease, 0
        tried: set[str] = set()
        try:
            while True:
                began = time.monotonic()
                try:
                    await self._attempt(request, tried)
                    return
                except NotServedError as failure:
                    self._in_flight.add(request)
                    failures += 1
                    pause = backoff(failures, first=0.01, longest=0.2)
                    # An attempt that reached its node may have spent its time waiting for a turn to end.
                    time_left -= pause + (0 if failure.may_have_run else time.monotonic() - began)
                    if (
                        self._stopped
                        or time_left <= 0
                        or (failure.may_have_run and not await request.can_retry())
                    ):
                        raise TurngateError("unavailable", failure.reason, retry_after=1) from None
                await asyncio.sleep(pause)
        finally:
            self._in_flight.discard(request)

    async def _attempt(self, request: RoutableRequest, tried: set[str]) -> None:
        try:
            session = await self._open(request.session_id)
        except (OwnedElsewhereError, DrainingError) as elsewhere:
            if request.from_node:
                await request.refuse_misdirected()
            elif isinstance(elsewhere, OwnedElsewhereError):
                await self._forward(request, elsewhere.node_url)
            elif others := [url for url in await self.resources.store.nodes.peers() if url not in tried]:
                tried.add(url := random.choice(others))
                await self._forward(request, url)
            else:
                raise
            return
        try:
            await request.serve(session)
        except TurngateError as error:
            leaving = self.resources.draining and bool(self.peers.live)
            moved = leaving or (session is not None and self.registry.has_left(session))
            if error.kind == "unavailable" and moved and await request.can_retry():
                raise NotServedError(error.detail, may_have_run=True) from None
            raise

    async def _open(self, session_id: str | None) -> Session | None:
        await self.maintenance.confirm_lease()
        if session_id is not None:
            return await self.registry.open(session_id)
        if self.resources.draining:
            raise DrainingError
        return None

    async def _forward(self, request: RoutableRequest, url: str) -> None:
        if self._stopped:
            raise DrainingError
        if not url:
            raise NotServedError("the session is on another node, which has no node_url", may_have_run=False)
        if url == self.resources.settings.node_url:
            # It may also be this node before a restart, whose lease has not yet run out.
            raise NotServedError(
                "the session is on another node with this one's node_url", may_have_run=False
            )
        self._in_flight.add(request)
        await request.forward(url)
        self.resources.metrics.forwarded.inc()

    async def drain(self, deadline: float, hurry: Callable[[], bool]) -> None:
        """Let the forwarded requests get their answers, and send the clients of streams elsewhere."""
        # Requests that arrived during the last hand-over are about to be forwarded.
        await asyncio.sleep(_DRAIN_INTERVAL)
        await self._wait_for(set(self._in_flight), deadline, hurry)
        await self._wait_for(self._in_flight, time.monotonic() + LAST_REQUESTS_TIMEOUT, hurry)
        self._stopped = True
        for exchange in self.peers.exchanges:
            exchange.abort(Closing.RESTARTING, RESTARTING)
        await self._wait_for(self._in_flight, time.monotonic() + LAST_REQUESTS_TIMEOUT, lambda: False)

    async def _wait_for(
        self, requests: set[RoutableRequest], deadline: float, hurry: Callable[[], bool]
    ) -> None:
        while (
            (self.client.handovers or requests & self._in_flight)
            and time.monotonic() < deadline
            and not hurry()
        ):
            for exchange in self.peers.exchanges:
                if exchange.end_stream:
                    exchange.abort(Closing.RESTARTING, RESTARTING)
            await asyncio.sleep(_DRAIN_INTERVAL)
