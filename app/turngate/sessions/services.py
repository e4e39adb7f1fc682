"""What all the sessions of one gateway share."""

import asyncio
import logging
from collections.abc import Coroutine
from contextvars import Context
from typing import Any
from urllib.parse import urlsplit

from turngate.access.quotas import Quotas
from turngate.drivers.factory import make_driver
from turngate.pool import Pool
from turngate.protocol.errors import TurngateError
from turngate.protocol.redact import Redactor
from turngate.sessions.log.commit import Journal
from turngate.sessions.metrics import Metrics
from turngate.sessions.server_requests import ServerRequests
from turngate.settings import Catalog, Settings
from turngate.store.interfaces import Store

logger = logging.getLogger(__name__)


class Services:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings = settings
        self.limits = settings.limits
        self.store = store
        self.catalog = Catalog(settings)
        self.drivers = {name: make_driver(name, settings) for name in settings.runtimes}
        self.pools = {
            name: Pool(name, self.drivers[name], config, settings.limits)
            for name, config in settings.runtimes.items()
        }
        self.metrics = Metrics(self.pools)
        commits_wait = store.shared or settings.synchronous_commits
        self.journal = Journal(store, self.metrics, self._pause, sliced=not commits_wait)
        self.metrics.store_up.set_function(lambda: self.journal.failure is None)
        self.quotas = Quotas(store, settings.limits)
        self.server_requests = ServerRequests()
        providers = self.catalog.providers.values()
        keys = [*settings.auth.api_keys, *(provider.api_key for provider in providers)]
        hosts = {urlsplit(provider.base_url).hostname for provider in providers}
        self.redact = Redactor((key.get_secret_value() for key in keys if key), filter(None, hosts))
        self.draining = False
        self.tasks: set[asyncio.Task[None]] = set()

    def pool(self, runtime: str) -> Pool:
        if runtime not in self.pools:
            raise TurngateError("unsupported", f"this session's runtime, '{runtime}', is not configured here")
        return self.pools[runtime]

    def check_open(self) -> None:
        """Refuse new work while draining or while the store fails."""
        if self.draining:
            raise TurngateError("unavailable", "the gateway is shutting down", retry_after=1)
        self.journal.check()

    async def erase(self, runtime: str, resume: str) -> None:
        """Delete the files that a runtime keeps of a session, here and on any node that had it before."""
        if driver := self.drivers.get(runtime):
            await driver.erase(resume)
        await self.store.nodes.announce_erasure(runtime, resume)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run in the background until done, or until the gateway stops."""
        task = asyncio.create_task(work, context=Context())  # it outlives the request that began it
        self.tasks.add(task)
        task.add_done_callback(self._done)
        return task

    def _done(self, task: asyncio.Task[None]) -> None:
        self.tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if isinstance(error, TurngateError):
            logger.warning("background work failed: %s", error.detail)
        elif error:
            logger.error("background work failed", exc_info=error)

    def _pause(self, paused: bool) -> None:
        for pool in self.pools.values():
            pool.pause(paused)
