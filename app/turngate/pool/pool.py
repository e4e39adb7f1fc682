"""The processes of one configured runtime."""

import logging

from turngate.drivers.base import Capabilities, Driver, SessionDriver
from turngate.pool.handle import PoolHandle
from turngate.pool.queue import Assignment
from turngate.pool.scheduler import Scheduler
from turngate.pool.session_scheduler import SessionScheduler
from turngate.protocol import views
from turngate.protocol.errors import StartupError
from turngate.settings import Limits, RuntimeSettings

log = logging.getLogger(__name__)


class Pool:
    def __init__(self, name: str, driver: Driver, config: RuntimeSettings, limits: Limits) -> None:
        self.name = name
        self._driver = driver
        self._config = config
        self._queue_timeout = limits.queue_timeout
        self._scheduler = (
            SessionScheduler(name, driver, config)
            if isinstance(driver, SessionDriver)
            else Scheduler(name, driver, config)
        )
        self._workers = self._scheduler.workers

    async def start(self) -> None:
        """Return once the first of `min_processes` has finished its handshake, or raise `StartupError`."""
        try:
            self._driver.check()
        except StartupError as error:
            raise StartupError(f"runtime '{self.name}': {error}") from None
        if self._config.min_processes:
            try:
                await self._workers.start_first()
            except BaseException as error:
                if self._driver.required or not isinstance(error, StartupError):
                    await self.stop()
                    raise
                log.error("%s", error)
                return  # With no minimum, it is tried again only when a session needs it.
        self._scheduler.minimum = self._config.min_processes
        self._scheduler.schedule()

    async def stop(self) -> None:
        """Refuse every waiting request, and stop and reap every process."""
        self._scheduler.closed = True
        self._scheduler.schedule()
        await self._workers.stop()

    @property
    def ready(self) -> bool:
        """Whether a handshake has ever succeeded, and either a process is ready or the last start worked."""
        workers = self._workers
        if self._scheduler.closed or workers.capabilities is None:
            return False
        return not workers.failed_starts or any(worker.ready for worker in workers.active)

    @property
    def capabilities(self) -> Capabilities | None:
        """From the last handshake."""
        return self._workers.capabilities

    @property
    def waiting(self) -> int:
        """How many turns wait for a process."""
        return self._scheduler.queue.turns

    @property
    def restarts(self) -> int:
        """How many processes have died or hung."""
        return self._workers.restarts

    async def describe_capabilities(self) -> Capabilities:
        """Starts a process if none ever ran, and raises `unavailable` if that fails."""
        if self.capabilities is not None:
            return self.capabilities
        handle = self.handle(None)
        try:
            return (await handle.acquire()).capabilities
        finally:
            handle.release()

    def handle(self, owner: str | None, *, new: bool = True) -> PoolHandle:
        return PoolHandle(self._scheduler, Assignment(owner, new), self._queue_timeout)

    def pause(self, paused: bool) -> None:
        self._workers.pause(paused)

    def processes(self) -> list[views.Process]:
        return self._workers.describe()
