"""What all the sessions of one gateway share."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextvars import Context
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol
from urllib.parse import urlsplit

from turngate.access.quotas import Quotas
from turngate.drivers.factory import make_driver
from turngate.files.inspector import FileInspector
from turngate.pool import Pool
from turngate.protocol.errors import TurngateError
from turngate.protocol.tools import Tool
from turngate.protocol.utils.redact import Redactor
from turngate.protocol.views import ServerRequest
from turngate.sessions.argument_checker import ArgumentChecker
from turngate.sessions.hooks import Hooks
from turngate.sessions.log.commit import Journal
from turngate.sessions.log.long_turns import LongTurns
from turngate.sessions.machine.outbox import Outbox
from turngate.sessions.metrics import Metrics
from turngate.sessions.presets import Presets
from turngate.sessions.toolsets import Toolset
from turngate.sessions.webhooks import WebhookWriter
from turngate.settings import Catalog, Settings
from turngate.store.interfaces import Store

if TYPE_CHECKING:
    from turngate.sessions.titles.title_model import TitleModel

logger = logging.getLogger(__name__)


class StoredRequest(NamedTuple):
    view: ServerRequest
    source: str | None
    """The toolset that runs the call, or None if it is for a back end."""


class ToolSource(Protocol):
    """Something that runs `server` tools. Like any client, it calls `Session.claim` and `Session.respond`."""

    def update(self, session_id: str, requests: list[StoredRequest]) -> None:
        """Take a session's open requests, which have been checked, approved and stored."""


class SharedResources:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        *,
        toolsets: Mapping[str, Toolset],
        tool_sources: Sequence[ToolSource],
        checker: ArgumentChecker,
        hooks: Hooks,
        as_served: Callable[[Tool], Tool],
        new_outbox: Callable[..., Outbox],
    ) -> None:
        self.settings = settings
        self.limits = settings.limits
        self.store = store
        self.catalog = Catalog(settings)
        self.presets = Presets(settings, self.catalog, toolsets)
        self.drivers = {name: make_driver(name, settings) for name in settings.runtimes}
        self.pools = {
            name: Pool(name, self.drivers[name], config, settings.limits)
            for name, config in settings.runtimes.items()
        }
        self.metrics = Metrics(self.pools)
        self.journal = Journal(store, self.metrics, self._pause)
        self.metrics.store_up.set_function(lambda: self.journal.failure is None)
        self.webhooks = WebhookWriter(settings.webhooks)
        self.new_outbox = new_outbox
        """`Outbox`, or its tracing subclass. So while tracing is off, it costs a token nothing."""
        self.long_turns = LongTurns(self.spawn)
        self.file_inspector = FileInspector()
        self.quotas = Quotas(store, settings.limits)
        self.checker = checker
        self.hooks = hooks
        self.as_served = as_served
        """Gives a declared tool its `source`, if the application has a function for it in this process."""
        self._tool_sources = tool_sources
        providers = self.catalog.providers.values()
        keys = settings.auth.key_values()
        keys += [secret for provider in providers for secret in provider.secrets()]
        hosts = {urlsplit(provider.base_url).hostname for provider in providers}
        self.redact = Redactor(keys, filter(None, hosts))
        self.title_model: TitleModel | None = None
        if any(agent.auto_title for agent in settings.agents.values()):
            from turngate.sessions.titles import title_model  # The providers' code would slow every start-up.

            self.title_model = title_model.TitleModel(self.catalog, self.redact)
        self.schedule_changed = asyncio.Event()
        """Set when a scheduled turn may be due sooner than the store last said."""
        self.draining = False
        self.draining_alone = False
        """There is no other node to hand sessions to, so this one serves them until the drain ends."""
        self._tasks: set[asyncio.Task[None]] = set()

    def pool(self, runtime: str) -> Pool:
        if runtime not in self.pools:
            raise TurngateError("unsupported", f"this session's runtime, '{runtime}', is not configured here")
        return self.pools[runtime]

    def check_open(self, *, needs_room: bool = True) -> None:
        """Refuse new work while draining or while the store fails or is full."""
        if self.draining:
            raise TurngateError("unavailable", "the gateway is shutting down", retry_after=1)
        self.journal.check()
        if needs_room:
            self.store.check_room()

    def publish_requests(self, session_id: str, requests: list[StoredRequest]) -> None:
        for source in self._tool_sources:
            source.update(session_id, requests)

    async def erase(self, runtime: str, resume: str) -> None:
        """Delete the files that a runtime keeps of a session, here and on any node that had it before."""
        if driver := self.drivers.get(runtime):
            await driver.erase(resume)
        await self.store.nodes.announce_erasure(runtime, resume)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run in the background until done, or until the gateway stops."""
        task = asyncio.create_task(work, context=Context())  # It outlives the request that began it.
        self._tasks.add(task)
        task.add_done_callback(self._done)
        return task

    async def close(self) -> None:
        """Stop the runtimes' processes, and then all background work."""
        self.draining = True
        await asyncio.gather(*(pool.stop() for pool in self.pools.values()))
        while tasks := list(self._tasks):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def _done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if isinstance(error, TurngateError):
            logger.warning("background work failed: %s", error.detail)
        elif error:
            logger.error("background work failed", exc_info=error)

    def _pause(self, paused: bool) -> None:
        for pool in self.pools.values():
            pool.pause(paused)
