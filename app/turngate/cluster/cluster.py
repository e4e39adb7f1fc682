"""This node among the others: where a request is served, also while its session moves."""

import asyncio
import random
import time
from collections.abc import Callable
from typing import Protocol

from turngate.cluster.peer_client import PeerClient
from turngate.cluster.peers import NotServedError, Peers
from turngate.cluster.proxy import Relay
from turngate.protocol.errors import TurngateError
from turngate.sessions.log.feed import Closing
from turngate.sessions.maintenance import RESTARTING, Maintenance
from turngate.sessions.registry import DrainingError, Registry
from turngate.sessions.session import Session
from turngate.store.base import OwnedElsewhereError

PATIENCE = 2
"""Leases for which a request waits for its session to have a node that answers. A takeover needs one."""
PAUSES = (0.0, 0.02, 0.05, 0.1, 0.2)
LAST_REQUESTS = 1.0
"""Seconds for the requests that reach a node once it has nothing left to hand over."""
_DRAIN_INTERVAL = 0.02


class Passage(Protocol):
    """An admitted request, which can be served here or passed on."""

    session_id: str | None
    """None for one that makes a session."""
    forwarded: bool
    """Another node passed it on. It goes no further, so there can be no loop."""

    @property
    def repeatable(self) -> bool:
        """Whether serving it again is harmless, even if it has already had its effect."""

    async def serve(self, session: Session | None) -> None: ...

    async def forward(self, url: str) -> None:
        """Raises `NotServedError`."""

    async def send_back(self) -> None:
        """Tell the node that passed it on to look again."""


class Cluster:
    def __init__(self, registry: Registry, upkeep: Maintenance, secret: bytes) -> None:
        self._services = services = registry.services
        self._registry = registry
        self._upkeep = upkeep
        self.peers = Peers(services, secret)
        self.relay = Relay(services, self.peers)
        self.errands = PeerClient(services, self.peers)
        self._travelling: set[Passage] = set()
        self._offers: set[asyncio.Task[None]] = set()
        self._stopped = False
        registry.describe_elsewhere = self.errands.describe
        upkeep.on_handed_over = self._offer
        services.metrics.peers.set_function(lambda: len(self.peers.live))

    async def route(self, passage: Passage) -> None:
        """Serve the request wherever its session is. Raises `TurngateError`."""
        patience, attempt = PATIENCE * self._services.limits.lease, 0
        asked: set[str] = set()
        try:
            while True:
                began = time.monotonic()
                try:
                    await self._attempt(passage, asked)
                    return
                except NotServedError as failure:
                    self._travelling.add(passage)
                    pause = PAUSES[min(attempt, len(PAUSES) - 1)]
                    # An attempt that was cut short may have waited for a turn, which is no delay of ours.
                    patience -= pause + (time.monotonic() - began if failure.untouched else 0)
                    if self._stopped or patience <= 0 or not (failure.untouched or passage.repeatable):
                        raise TurngateError("unavailable", failure.reason, retry_after=1) from None
                await asyncio.sleep(pause)
                attempt += 1
        finally:
            self._travelling.discard(passage)

    async def _attempt(self, passage: Passage, asked: set[str]) -> None:
        try:
            session = await self._open(passage.session_id)
        except (OwnedElsewhereError, DrainingError) as elsewhere:
            if passage.forwarded:
                await passage.send_back()
            elif isinstance(elsewhere, OwnedElsewhereError):
                await self._forward(passage, elsewhere.node_url)
            elif others := [url for url in await self._services.store.nodes.peers() if url not in asked]:
                asked.add(url := random.choice(others))
                await self._forward(passage, url)
            else:
                raise
            return
        try:
            await passage.serve(session)
        except TurngateError as error:
            leaving = self._services.draining and bool(self.peers.live)
            moved = leaving or (session is not None and self._registry.has_left(session))
            if error.kind == "unavailable" and moved and passage.repeatable:
                raise NotServedError(error.detail, untouched=False) from None
            raise

    async def _open(self, session_id: str | None) -> Session | None:
        await self._upkeep.confirm_lease()
        if session_id is not None:
            return await self._registry.open(session_id)
        if self._services.draining:
            raise DrainingError
        return None

    async def _forward(self, passage: Passage, url: str) -> None:
        if self._stopped:
            raise DrainingError
        if not url:
            raise NotServedError("the session is on another node, which has no node_url", untouched=True)
        if url == self._services.settings.node_url:  # or this node's earlier life, whose lease is running out
            raise NotServedError("the session is on another node with this one's node_url", untouched=True)
        self._travelling.add(passage)
        await passage.forward(url)
        self._services.metrics.forwarded.inc()

    def _offer(self, session_id: str) -> None:
        self._offers.add(task := self._services.spawn(self.errands.offer(session_id)))
        task.add_done_callback(self._offers.discard)

    def end_streams(self, code: Closing, reason: str) -> None:
        for link in self.peers.links:
            if link.streaming:
                link.cut(reason, code)

    async def drain(self, deadline: float, hurry: Callable[[], bool]) -> None:
        """Let the requests that were passed on get their answers, and send streams' clients elsewhere."""
        await asyncio.sleep(_DRAIN_INTERVAL)  # those that met the last hand-over are setting out
        await self._wait_for(set(self._travelling), deadline, hurry)
        await self._wait_for(self._travelling, time.monotonic() + LAST_REQUESTS, hurry)
        self._stopped = True
        for link in self.peers.links:
            link.cut(RESTARTING, Closing.RESTARTING)
        await self._wait_for(self._travelling, time.monotonic() + LAST_REQUESTS, bool)

    async def _wait_for(self, passages: set[Passage], deadline: float, hurry: Callable[[], bool]) -> None:
        while (self._offers or passages & self._travelling) and time.monotonic() < deadline and not hurry():
            self.end_streams(Closing.RESTARTING, RESTARTING)
            await asyncio.sleep(_DRAIN_INTERVAL)
