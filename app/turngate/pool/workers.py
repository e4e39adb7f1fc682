"""Starts and stops a pool's processes, and backs off when they keep dying."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from turngate.drivers.base import Capabilities, Driver, Runtime
from turngate.protocol import views
from turngate.protocol.errors import StartupError
from turngate.protocol.utils.backoff import backoff

log = logging.getLogger(__name__)

STEADY_AFTER = 10.0
"""A process that ran for this many seconds, or finished a turn, is restarted without backing off."""

State = Literal["starting", "ready", "stopping"]


@dataclass(eq=False)
class Worker:
    """One process, from the decision to start it until it has been reaped."""

    runtime: Runtime
    owner: str | None
    state: State = "starting"
    sessions: int = 0
    turns: int = 0
    finished_a_turn: bool = False
    spare: bool = True
    """Whether it is still warm and unused, in a pool whose processes each serve one session."""
    started_at: float = field(default_factory=time.monotonic)
    last_used: float = field(default_factory=time.monotonic)
    last_joined: float = field(default_factory=time.monotonic)
    """When it became ready, or a session last came to it."""
    retired: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def ready(self) -> bool:
        return self.state == "ready" and self.runtime.alive


class Workers:
    """Carries out the scheduler's decisions, and calls `on_change` when a process starts or is lost."""

    def __init__(self, name: str, driver: Driver, maximum: int, on_change: Callable[[], None]) -> None:
        self._name = name
        self._driver = driver
        self._maximum = maximum
        self._on_change = on_change
        # A replacement is counted from the moment it is decided on, but waits here until the old one exits.
        self._slots = asyncio.Semaphore(maximum)
        self._tasks: dict[Worker, asyncio.Task[None]] = {}
        self._crashes = 0
        self._paused = False
        self._first_start: asyncio.Event | None = None
        self.active: list[Worker] = []
        """The workers that are starting or ready, oldest first."""
        self.capabilities: Capabilities | None = None
        self.not_before = 0.0
        """No process should be started before this time."""
        self.failed_starts = 0
        """How many starts in a row have failed."""
        self._start_error: StartupError | None = None
        self.restarts = 0

    @property
    def full(self) -> bool:
        return len(self.active) >= self._maximum

    def idle(self) -> list[Worker]:
        """Those that have started and run no turn, the one that has been unused longest first."""
        idle = [worker for worker in self.active if worker.state == "ready" and not worker.turns]
        return sorted(idle, key=lambda worker: worker.last_used)

    def start(self, owner: str | None, vacant: Runtime | None = None) -> Worker:
        """`vacant` is a runtime that starts its process only when a session is loaded into it."""
        worker = Worker(vacant or self._driver.runtime(owner), owner, spare=vacant is None)
        self.active.append(worker)
        task = self._tasks[worker] = asyncio.create_task(self._run(worker))
        task.add_done_callback(lambda _: self._tasks.pop(worker))
        return worker

    async def start_first(self) -> None:
        """Start one process and wait for it. Its failure is raised as `StartupError`, and not logged."""
        finished = self._first_start = asyncio.Event()
        self.start(None)
        try:
            await finished.wait()
        finally:
            self._first_start = None
        if self.failed_starts and self._start_error is not None:
            raise self._start_error

    def retire(self, worker: Worker) -> None:
        if worker.state == "stopping":
            return
        if worker.state == "starting":
            self._tasks[worker].cancel()
        self._deactivate(worker)

    async def stop(self) -> None:
        if self._first_start is not None:
            self._first_start.set()
        for worker in list(self.active):
            self.retire(worker)
        if self._tasks:
            await asyncio.wait(self._tasks.values())

    def pause(self, paused: bool) -> None:
        self._paused = paused
        for worker in self.active:
            if worker.state == "ready":
                worker.runtime.pause(paused)

    def describe(self) -> list[views.Process]:
        return [
            views.Process(pid, worker.state, worker.sessions, worker.turns)
            for worker in self._tasks
            if (pid := worker.runtime.pid) is not None
        ]

    async def _run(self, worker: Worker) -> None:
        async with self._slots:
            try:
                await self._launch(worker)
                if self._first_start is not None:
                    self._first_start.set()
                self._on_change()
                await worker.retired.wait()
            finally:
                await worker.runtime.stop()

    async def _launch(self, worker: Worker) -> None:
        try:
            await worker.runtime.start(lambda reason: self._lost(worker, reason))
        except Exception as error:
            self._start_error = StartupError(f"runtime '{self._name}': {error}")
            expected = isinstance(error, StartupError)
            if self._first_start is None or not expected:
                log.error("%s", self._start_error, exc_info=not expected)
            self.failed_starts += 1
            self._back_off()
            self._deactivate(worker)
            return
        if worker.state == "starting":
            worker.state = "ready"
            worker.last_used = worker.last_joined = time.monotonic()
            worker.runtime.pause(self._paused)
            self.capabilities = worker.runtime.capabilities
            self.failed_starts = 0

    def _lost(self, worker: Worker, reason: str) -> None:
        if worker.state == "stopping":
            return
        log.warning("runtime '%s' lost process %s: %s", self._name, worker.runtime.pid, reason)
        self.restarts += 1
        if worker.finished_a_turn or time.monotonic() - worker.started_at > STEADY_AFTER:
            self._crashes = 0
        else:
            self._back_off()
        self._deactivate(worker)
        self._on_change()

    def _back_off(self) -> None:
        self._crashes += 1
        self.not_before = time.monotonic() + backoff(self._crashes)

    def _deactivate(self, worker: Worker) -> None:
        worker.state = "stopping"
        self.active.remove(worker)
        worker.retired.set()
