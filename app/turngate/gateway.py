"""The running parts of one gateway, and the order in which they start and stop."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

from turngate.access.authenticator import Authenticator
from turngate.access.keys import operator_keys
from turngate.access.sign_in import SignIn
from turngate.access.tokens import Tokens
from turngate.api.streaming.streams import Streams
from turngate.drivers.key_files import remove_leftover_key_files
from turngate.protocol.errors import TurngateError
from turngate.sessions.log.feed import Closing
from turngate.sessions.maintenance import Maintenance
from turngate.sessions.registry import Registry
from turngate.sessions.services import Services
from turngate.settings import Settings
from turngate.store.factory import make_store
from turngate.store.interfaces import Store
from turngate.tools.checker import ArgumentChecker
from turngate.tools.server_requests import ServerRequests

if TYPE_CHECKING:
    from turngate.cluster.cluster import Cluster


class Gateway:
    def __init__(self, settings: Settings, store: Store, secret: bytes) -> None:
        self.settings = settings
        self.store = store
        self.argument_checker = ArgumentChecker()
        self._server_requests = ServerRequests()
        tool_sources = [self._server_requests]
        self.services = Services(settings, store, tool_sources, self.argument_checker.check)
        self.registry = Registry(self.services)
        self.tokens = Tokens(store, secret)
        keys = operator_keys(settings, generate=True)
        self.sign_in = SignIn(secret, keys)
        self.authenticator = Authenticator(settings, keys, self.tokens, self.sign_in)
        self.streams = Streams(self.services)
        self.upkeep = Maintenance(self.registry)
        self.upkeep.on_cut_off = self._end_streams
        self.cluster: Cluster | None = None
        if store.shared:
            from turngate.cluster import cluster  # a single node is spared its HTTP client

            self.cluster = cluster.Cluster(self.registry, self.upkeep, secret)

    def server_requests(self, *, own: bool) -> AsyncGenerator[bytes]:
        """Open and then new server-tool requests as server-sent events: every node's, or just its `own`."""
        events = self._server_requests.events()
        return events if own or self.cluster is None else self.cluster.errands.server_requests(events)

    async def check_ready(self) -> None:
        """Raise `unavailable`, with the reason, unless this node should be sent new work."""
        self.services.check_open()
        await self.store.ping()
        name, pool = next(iter(self.services.pools.items()))
        if pool.capabilities is None:
            await pool.describe_capabilities()
        if not pool.ready:
            raise TurngateError("unavailable", f"runtime '{name}' is not starting")

    async def drain(self, hurry: Callable[[], bool] = bool) -> None:
        """Refuse new turns, hand over every session, and tell every client. Safe to repeat."""
        deadline = time.monotonic() + self.settings.limits.drain_timeout
        await self.upkeep.drain(deadline, hurry)
        self._server_requests.close()
        if self.cluster:
            await self.cluster.drain(deadline, hurry)
        await self.streams.end_all()

    def _end_streams(self) -> None:
        """Their sessions may have gone on elsewhere, and these clients would never hear of it."""
        reason = "this node cannot reach the store"
        self.streams.end_each(Closing.TRY_AGAIN, reason)
        if self.cluster:
            self.cluster.end_streams(Closing.TRY_AGAIN, reason)


@asynccontextmanager
async def open_gateway(settings: Settings) -> AsyncIterator[Gateway]:
    """Raises `StartupError`, and then leaves nothing running."""
    url = settings.database_url and settings.database_url.get_secret_value()
    store = make_store(
        settings.data_dir,
        url or None,
        node_url=settings.node_url,
        lease=settings.limits.lease,
        synchronous=settings.synchronous_commits,
    )
    async with AsyncExitStack() as stack:
        await store.open()
        stack.push_async_callback(store.close)
        gateway = Gateway(settings, store, await store.tokens.secret())
        services = gateway.services
        if gateway.cluster:
            stack.push_async_callback(gateway.cluster.peers.close)
            services.spawn(gateway.cluster.peers.watch())
        stack.push_async_callback(gateway.argument_checker.close)
        stack.push_async_callback(_stop, services)
        services.spawn(services.journal.run())
        services.spawn(gateway.streams.watch())
        gateway.upkeep.start()
        remove_leftover_key_files(services.settings.data_dir)
        started = await asyncio.gather(
            *(pool.start() for pool in services.pools.values()), return_exceptions=True
        )
        for error in filter(None, started):
            raise error
        stack.push_async_callback(gateway.drain)
        await gateway.upkeep.take_over()
        yield gateway


async def _stop(services: Services) -> None:
    services.draining = True
    await asyncio.gather(*(pool.stop() for pool in services.pools.values()))
    while tasks := list(services.tasks):
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
