"""Group commit: one transaction for every session that has something to store.

Clients are told of nothing, by event or by reply, until its commit has returned.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from itertools import islice
from typing import Protocol

from turngate.sessions.metrics import Metrics
from turngate.store.base import Batch, StoreError
from turngate.store.interfaces import Store

logger = logging.getLogger(__name__)

SPACING = 0.002
"""While several sessions stream, their deltas wait this long for company. It saves a fifth of the CPU."""
SLICE = 128
"""With more sessions ready than this, those that have waited longest are committed and delivered first, while
the rest go on collecting. An event then waits for one round over the sockets, not two."""
MAX_SLICES = 8
PAUSE_BYTES = 8 * 1024 * 1024
"""Unstored bytes at which a slow store stops the reading of runtimes."""
ABANDON_BYTES = 32 * 1024 * 1024
"""Unstored bytes at which a failing store costs the running turns."""
PRESSURE_INTERVAL = 0.05
RETRY_DELAYS = (0.05, 0.1, 0.25, 0.5)


class Writer(Protocol):
    @property
    def unstored_bytes(self) -> int: ...

    def take(self) -> Batch: ...

    def stored(self, batch: Batch) -> None: ...

    def abandon(self, reason: str) -> None:
        """Nothing more of this writer will be stored."""


class Journal:
    def __init__(
        self, store: Store, metrics: Metrics, pause: Callable[[bool], None], *, sliced: bool = False
    ) -> None:
        """`sliced` makes more commits, so it is for a store whose commits wait for no disk or network."""
        self.failure: StoreError | None = None
        """Set while commits fail."""
        self._store = store
        self._metrics = metrics
        self._pause = pause
        self._sliced = sliced
        self._paused = False
        self._loop = asyncio.get_running_loop()
        self._ready: dict[Writer, None] = {}
        self._ready_waiters: list[asyncio.Future[None]] = []
        self._writing: dict[Writer, None] = {}
        self._writing_waiters: list[asyncio.Future[None]] = []
        self._hurried: dict[Writer, None] = {}
        self._urgent = False
        self._not_before = 0.0
        self._sleep: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._pressure_timer: asyncio.TimerHandle | None = None

    def mark(self, writer: Writer, urgent: bool) -> None:
        """Have the writer's changes committed soon."""
        first = not self._ready
        self._ready[writer] = None
        if urgent:
            self._hurried[writer] = None
            self._urgent = True
            self._wake()
        elif first and self._sleep is not None:
            self._wake_when_due()

    def forget(self, writer: Writer) -> None:
        self._ready.pop(writer, None)
        self._hurried.pop(writer, None)

    def check(self) -> None:
        if self.failure:
            raise StoreError(self.failure.detail)

    async def flush(self, writer: Writer | None = None) -> None:
        """Wait until all that the writer has done is stored; with none, for the commit under way."""
        self.check()
        if writer is not None and writer in self._ready:
            waiters = self._ready_waiters
            self.mark(writer, urgent=True)
        elif writer in self._writing or (writer is None and self._writing):
            waiters = self._writing_waiters
        else:
            return
        waiters.append(waiter := self._loop.create_future())
        await waiter
        self.check()

    async def run(self) -> None:
        while True:
            if not self._urgent:
                sleep = self._sleep = self._loop.create_future()
                if self._ready:
                    self._wake_when_due()
                await sleep
            else:
                await asyncio.sleep(0)
            self._writing = self._take_ready()
            self._writing_waiters, self._ready_waiters = self._ready_waiters, []
            if self._writing:
                await self._commit()
            self._writing = {}
            _release(self._writing_waiters)

    def _take_ready(self) -> dict[Writer, None]:
        if self._sliced and len(self._ready) > SLICE:
            oldest = islice(self._ready, max(SLICE, len(self._ready) // MAX_SLICES))
            taken = self._hurried | dict.fromkeys(oldest)
            for writer in taken:
                del self._ready[writer]
        else:
            taken, self._ready = self._ready, {}
        self._hurried, self._urgent = {}, bool(self._ready)
        return taken

    def _wake_when_due(self) -> None:
        delay = self._not_before - self._loop.time()
        if delay <= 0:
            self._wake()
        elif self._timer is None:
            self._timer = self._loop.call_later(delay, self._wake)

    def _wake(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._sleep and not self._sleep.done():
            self._sleep.set_result(None)
        self._timer = self._sleep = None

    async def _commit(self) -> None:
        began = self._loop.time()
        writers, batches = [], []
        for writer in self._writing:
            try:
                batches.append(writer.take())
                writers.append(writer)
            except Exception:
                # One session's fault must not stop every other's commits. It goes on from what is stored.
                logger.exception("a session's changes could not be encoded")
                writer.abandon("the session's changes could not be stored")
        if self._pressure_timer is None:
            self._pressure_timer = self._loop.call_later(PRESSURE_INTERVAL, self._check_pressure)
        refused = await self._write(batches)
        self._set_paused(False)
        for writer, batch in zip(writers, batches, strict=True):
            if refused and batch.session_id in refused:
                writer.abandon("another node has taken the session")
            else:
                writer.stored(batch)
        self._metrics.observe("commit", self._loop.time() - began)
        self._not_before = began + SPACING if len(batches) > 1 else 0

    async def _write(self, batches: list[Batch]) -> set[str]:
        """Commit, again and again if need be. The batches stay the same, so a repeat is harmless."""
        attempt = 0
        while True:
            try:
                refused = await self._store.sessions.commit(batches)
            except Exception as error:
                if self.failure is None:
                    logger.error(
                        "the store is failing: %s", error, exc_info=not isinstance(error, StoreError)
                    )
                self.failure = error if isinstance(error, StoreError) else StoreError()
                _release(self._writing_waiters)
                _release(self._ready_waiters)
                await asyncio.sleep(RETRY_DELAYS[min(attempt, len(RETRY_DELAYS) - 1)])
                attempt += 1
            else:
                if self.failure:
                    logger.info("the store has recovered")
                self.failure = None
                return refused

    def _check_pressure(self) -> None:
        self._pressure_timer = None
        if not self._writing:
            return
        unstored = sum(writer.unstored_bytes for writer in self._ready)
        if self.failure and unstored > ABANDON_BYTES:
            for writer in list(self._ready):
                writer.abandon("the store is failing")
        self._set_paused(not self.failure and unstored > PAUSE_BYTES)
        self._pressure_timer = self._loop.call_later(PRESSURE_INTERVAL, self._check_pressure)

    def _set_paused(self, paused: bool) -> None:
        if paused != self._paused:
            self._paused = paused
            self._pause(paused)


def _release(waiters: list[asyncio.Future[None]]) -> None:
    for waiter in waiters:
        with contextlib.suppress(asyncio.InvalidStateError):
            waiter.set_result(None)
    waiters.clear()
