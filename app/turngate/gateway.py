"""Builds the parts of one gateway, passes each its collaborators, and starts and stops them in order."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from turngate.access.admission import Admission
from turngate.access.authenticator import Authenticator
from turngate.access.keys import operator_keys
from turngate.access.sign_in import ConsoleSignIn
from turngate.access.tokens import Tokens
from turngate.api.streaming.streams import Streams
from turngate.application import NO_CODE, ApplicationCode
from turngate.descriptors import check_descriptors, watch_descriptors
from turngate.drivers.key_files import remove_leftover_key_files
from turngate.protocol.errors import Closing, TurngateError
from turngate.sessions.argument_checker import ArgumentChecker
from turngate.sessions.hooks import Hooks
from turngate.sessions.listing import Listing
from turngate.sessions.log.format1_config import load_preset_digests
from turngate.sessions.machine.outbox import Outbox
from turngate.sessions.maintenance import Maintenance
from turngate.sessions.presets import missing_presets
from turngate.sessions.registry import Registry
from turngate.sessions.resources import SharedResources
from turngate.sessions.search.indexer import Indexer
from turngate.sessions.stranded import warn_of_stranded
from turngate.sessions.users.erasure import UserErasure
from turngate.settings import Settings
from turngate.settings.tracing import tracing_obstacle, wants_traces
from turngate.store.factory import make_store
from turngate.store.folder import make_data_folder
from turngate.store.interfaces import Store
from turngate.tools.factory import ToolsetParts, make_toolsets
from turngate.tools.functions import Functions, check_function_names
from turngate.tools.runner import ToolRunner
from turngate.tools.server_requests import ServerRequests

if TYPE_CHECKING:
    from turngate.cluster.cluster import Cluster

logger = logging.getLogger(__name__)


class Gateway:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        secret: bytes,
        code: ApplicationCode,
        new_outbox: Callable[..., Outbox],
    ) -> None:
        self.loop = asyncio.get_running_loop()
        self.settings = settings
        self.store = store

        keys = operator_keys(settings, generate=True)
        self.tokens = Tokens(store, secret)
        self.sign_in = ConsoleSignIn(secret, keys)
        self.authenticator = Authenticator(settings, keys, self.tokens, self.sign_in)
        self.admission = Admission()

        self.argument_checker = ArgumentChecker()
        self.server_requests = ServerRequests()
        self.functions = Functions(code.tools)
        self.toolsets = make_toolsets(ToolsetParts(settings, self.argument_checker, self.functions))
        runner = ToolRunner(self.toolsets, lambda session_id: self.registry.resident[session_id])
        self.resources = SharedResources(
            settings,
            store,
            toolsets=self.toolsets,
            tool_sources=[self.server_requests, runner],
            checker=self.argument_checker,
            hooks=Hooks(code.before_turn, code.before_tool, settings.limits.hook_timeout),
            as_served=self.functions.as_served,
            new_outbox=new_outbox,
        )
        self.streams = Streams(self.resources, self.admission.share)
        self.registry: Registry = Registry(self.resources)
        self.cluster = self._build_cluster(secret) if store.shared else None
        self.maintenance = self.cluster.maintenance if self.cluster else Maintenance(self.registry)
        peers = self.cluster.client if self.cluster else None
        self.indexer = Indexer(self.resources)
        self.listing = Listing(store, self.resources.presets, self.indexer, peers.describe if peers else None)
        self.user_erasure = UserErasure(self.registry, peers.delete if peers else None)

    def _build_cluster(self, secret: bytes) -> "Cluster":
        # These are imported here because a single node starts faster without their HTTP client.
        from turngate.cluster import cluster, node_auth, peer_client, peer_http, peers

        resources, auth = self.resources, node_auth.NodeAuth(secret)
        others = peers.Peers(self.store, self.settings.limits.lease)
        http = peer_http.PeerHttp(resources, others, auth)
        client = peer_client.PeerClient(resources, others, http)
        maintenance = Maintenance(self.registry, on_handed_over=client.hand_over, on_cut_off=self._on_cut_off)
        resources.metrics.peers.set_function(lambda: len(others.live))
        return cluster.Cluster(resources, self.registry, maintenance, auth, others, http, client)

    def _on_cut_off(self) -> None:
        """Close every stream. Other nodes may have taken over our sessions, and clients must follow them."""
        self.streams.end_all(Closing.TRY_AGAIN, "this node cannot reach the store")

    async def check_ready(self) -> None:
        """Raise `unavailable`, with the reason, unless this node should be sent new work."""
        check_descriptors()
        self.resources.check_open()
        await self.store.ping()
        name, pool = next(iter(self.resources.pools.items()))
        if pool.capabilities is None:
            await pool.describe_capabilities()
        if not pool.ready:
            raise TurngateError("unavailable", f"runtime '{name}' is not starting")

    async def drain(self, hurry: Callable[[], bool] = lambda: False) -> None:
        """Refuse new turns, hand over every session, and tell every client. Safe to repeat."""
        deadline = time.monotonic() + self.settings.limits.drain_timeout
        await self.maintenance.drain(deadline, hurry)
        await self.functions.drain(deadline, hurry)
        self.server_requests.close()
        if self.cluster:
            await self.cluster.drain(deadline, hurry)
        await self.streams.drain()


@asynccontextmanager
async def open_gateway(settings: Settings, code: ApplicationCode = NO_CODE) -> AsyncIterator[Gateway]:
    """Run a gateway inside the block. If it cannot start, raise `StartupError` and leave nothing running."""
    check_function_names(settings, code.tools)
    store = make_store(
        settings.data_dir,
        settings.database_url_value(),
        node_url=settings.node_url,
        lease=settings.limits.lease,
        synchronous=settings.synchronous_commits,
    )
    async with AsyncExitStack() as stack:
        # Tracing starts first so that it stops last: if the collector is down, stopping it takes a while.
        new_outbox = _start_tracing(stack) if wants_traces() else Outbox
        await store.open()
        stack.push_async_callback(store.close)
        # With PostgreSQL only some runtimes need the data folder, and they report it if it is missing.
        with suppress(OSError):
            make_data_folder(settings.data_dir)
        gateway = Gateway(settings, store, await store.tokens.secret(), code, new_outbox)
        resources = gateway.resources
        presets_in_use = await store.index.agents()
        await load_preset_digests(resources.presets, store.settings, presets_in_use)
        if warning := missing_presets(settings, presets_in_use):
            logger.warning("%s", warning)
        if gateway.cluster:
            stack.push_async_callback(gateway.cluster.http.close)
            gateway.cluster.start()
        stack.push_async_callback(gateway.argument_checker.close)
        for toolset in gateway.toolsets.values():
            toolset.start()
        stack.push_async_callback(_close_toolsets, gateway)
        if resources.title_model:
            stack.push_async_callback(resources.title_model.close)
        stack.push_async_callback(resources.close)
        resources.spawn(resources.journal.run())
        resources.spawn(gateway.streams.watch())
        resources.spawn(watch_descriptors())
        if settings.webhooks:
            from turngate.webhooks.dispatcher import Dispatcher  # Its HTTP client would slow every start-up.

            resources.spawn(Dispatcher(resources).run())
        gateway.maintenance.start()
        remove_leftover_key_files(settings.data_dir)
        started = await asyncio.gather(
            *(pool.start() for pool in resources.pools.values()), return_exceptions=True
        )
        for error in filter(None, started):
            raise error
        stack.push_async_callback(gateway.drain)
        await gateway.maintenance.take_over()
        resources.spawn(warn_of_stranded(settings, store))
        resources.spawn(gateway.indexer.run())
        resources.spawn(gateway.user_erasure.run())
        yield gateway


def _start_tracing(stack: AsyncExitStack) -> Callable[..., Outbox]:
    """Returns the kind of `Outbox` that sessions get. Bad `OTEL_` variables only turn tracing off."""
    if obstacle := tracing_obstacle():
        logger.warning("%s", obstacle)
        return Outbox
    from turngate.sessions.tracing.outbox import TracedOutbox
    from turngate.sessions.tracing.tracer import Tracer

    try:
        tracer = Tracer()
    except ValueError as error:
        logger.warning("traces need other OTEL_ variables: %s", error)
        return Outbox
    stack.push_async_callback(tracer.close)
    return partial(TracedOutbox, tracer)


async def _close_toolsets(gateway: Gateway) -> None:
    await asyncio.gather(*(toolset.close() for toolset in gateway.toolsets.values()))
