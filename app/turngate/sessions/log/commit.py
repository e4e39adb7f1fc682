"""Group commit: one transaction for every session that has something to store.

Clients are told of nothing, by event or by reply, until it is stored. A batch of deltas is stored once it is
committed. Any other batch must also be synced. Its session waits for that, while the others go on committing.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from itertools import islice
from typing import Protocol, TypeVar

from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.protocol.utils.backoff import backoff
from turngate.protocol.utils.give_way import LARGE_BYTES
from turngate.sessions.log.large import commit_alone
from turngate.sessions.metrics import Metrics
from turngate.store.base import Batch, StoreError
from turngate.store.interfaces import Store

logger = logging.getLogger(__name__)
T = TypeVar("T")
Waiters = list[asyncio.Future[StoreError | None]]

SPACING = 0.002
"""While several sessions stream, their commits are this many seconds apart. That saves a fifth of the CPU."""
SLICE = 128
"""With more sessions ready than this, those that have waited longest are committed and delivered first, while
the rest go on collecting. An event then waits for one round over the sockets, not two."""
MAX_SLICES = 8
"""Slices grow so that one round over all sessions takes no more commits than this."""
PAUSE_BYTES = 8 * 1024 * 1024
"""When this much waits for a slow store, besides one message, runtimes' pipes are no longer read."""
ABANDON_BYTES = 32 * 1024 * 1024
"""When this much waits for a failing store, the sessions that wait are dropped from memory."""
LARGE_BACKLOG_BYTES = 64 * 1024 * 1024
"""Unstored bytes that one session may gather behind a large batch."""
PRESSURE_INTERVAL = 0.05


class Writer(Protocol):
    """A session, as the journal sees it."""

    @property
    def unstored_bytes(self) -> int: ...

    def take(self) -> Batch: ...

    def stored(self, batch: Batch) -> None: ...

    def abandon(self, reason: str) -> None:
        """Nothing more of this writer will be stored."""


class Journal:
    """A writer has one batch on its way at a time: `take` is not called again before `stored`."""

    def __init__(self, store: Store, metrics: Metrics, pause: Callable[[bool], None]) -> None:
        self.failure: StoreError | None = None
        """Set while commits or syncs fail."""
        self._failures: dict[str, StoreError] = {}
        self._store = store
        self._metrics = metrics
        self._pause = pause
        self._paused = False
        self._loop = asyncio.get_running_loop()
        self._ready: dict[Writer, None] = {}
        """Writers with changes for the next commit, those that have waited longest first."""
        self._urgent: dict[Writer, None] = {}
        self._writing: dict[Writer, None] = {}
        self._syncing: dict[Writer, tuple[Batch, float]] = {}
        """Batches that are committed and not yet synced, each with the time that its commit began."""
        self._aside: set[Writer] = set()
        """Writers whose batch outlasts its group commit: it is in `_syncing`, or large."""
        self._held_back: dict[Writer, bool] = {}
        """Writers in `_aside` that have more changes, and whether those are urgent."""
        self._committing: list[Batch] = []
        self._next_waiters: dict[Writer, Waiters] = {}
        """Those who wait for changes that have not been taken yet."""
        self._taken_waiters: dict[Writer, Waiters] = {}
        self._commit_waiters: Waiters = []
        self._sync_wanted = asyncio.Event()
        self._commit_now = False
        self._not_before = 0.0
        self._sleep: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._pressure_timer: asyncio.TimerHandle | None = None

    def mark(self, writer: Writer, urgent: bool) -> None:
        """Have the writer's changes committed soon."""
        if writer in self._aside:
            self._held_back[writer] = urgent or self._held_back.get(writer, False)
            return
        first = not self._ready
        self._ready[writer] = None
        if urgent:
            self._urgent[writer] = None
            self._commit_now = True
            self._wake()
        elif first and self._sleep is not None:
            self._wake_when_due()

    def forget(self, writer: Writer) -> None:
        """Drop the changes that have not been taken yet."""
        for writers in (self._ready, self._urgent, self._held_back):
            writers.pop(writer, None)
        _release(self._next_waiters.pop(writer, []))

    def check(self) -> None:
        if self.failure:
            raise StoreError(self.failure.detail)

    async def flush(self, writer: Writer) -> None:
        """Wait until all that the writer has done is stored. If it is, a failing store does not matter."""
        if writer in self._ready or writer in self._held_back:
            self.mark(writer, urgent=True)
            await self._wait(self._next_waiters.setdefault(writer, []))
        elif writer in self._writing or writer in self._aside:
            await self._wait(self._taken_waiters.setdefault(writer, []))

    async def wait_for_commit(self, session_id: str) -> None:
        """Wait for the group commit under way, if that has a batch of the session."""
        if any(batch.session_id == session_id for batch in self._committing):
            await self._wait(self._commit_waiters)

    async def _wait(self, waiters: Waiters) -> None:
        self.check()
        waiters.append(waiter := self._loop.create_future())
        if failure := await waiter:
            raise StoreError(failure.detail)

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as self._tasks:
                self._tasks.create_task(self._keep_syncing())
                await self._keep_committing()
        except Exception:
            logger.exception("nothing more can be stored: restart the gateway")
            self._fail("run", StoreError("this gateway has stopped storing, and must be restarted"))

    async def _keep_committing(self) -> None:
        while True:
            if self._commit_now:
                await asyncio.sleep(0)
            else:
                sleep = self._sleep = self._loop.create_future()
                if self._ready:
                    self._wake_when_due()
                await sleep
            self._writing = self._take_ready()
            if self._writing:
                await self._commit()
            _release(self._commit_waiters)

    def _take_ready(self) -> dict[Writer, None]:
        # Slices make more commits, which does not pay where each one crosses the network.
        if len(self._ready) > SLICE and not self._store.shared:
            oldest = islice(self._ready, max(SLICE, len(self._ready) // MAX_SLICES))
            taken = self._urgent | dict.fromkeys(oldest)
            for writer in taken:
                del self._ready[writer]
        else:
            taken, self._ready = self._ready, {}
        for writer in self._urgent:  # Waiting for a writer makes it urgent.
            if waiters := self._next_waiters.pop(writer, None):
                self._taken_waiters[writer] = waiters
        self._urgent, self._commit_now = {}, bool(self._ready)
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
        for writer in list(self._writing):
            size = writer.unstored_bytes
            try:
                batch = writer.take()
            except Exception:
                # One session's fault must not stop every other's commits. It goes on from what is stored.
                logger.exception("a session's changes could not be encoded")
                writer.abandon("the session's changes could not be stored")
                continue
            if (batch.records or size >= LARGE_BYTES) and self._store.is_large(batch):
                del self._writing[writer]
                self._set_aside(writer)
                self._tasks.create_task(self._commit_large(writer, batch))
            else:
                batches.append(batch)
                writers.append(writer)
        self._committing = batches
        if self._pressure_timer is None:
            self._pressure_timer = self._loop.call_later(PRESSURE_INTERVAL, self._check_pressure)
        refused = await self._until_done("commit", lambda: self._store.sessions.commit(batches))
        needs_sync, delivered = self._store.needs_sync, False
        for writer, batch in zip(writers, batches, strict=True):
            if refused and batch.session_id in refused:
                writer.abandon("another node has taken the session")
            elif needs_sync(batch):
                self._set_aside(writer)
                self._syncing[writer] = batch, began
                self._sync_wanted.set()
            else:
                writer.stored(batch)
                delivered = True
        self._writing, self._committing = {}, []
        for writer in [writer for writer in self._taken_waiters if writer not in self._aside]:
            _release(self._taken_waiters.pop(writer))
        if self._paused and not self._syncing:
            self._set_paused(False)
        if delivered:
            self._metrics.observe("commit", self._loop.time() - began)
        self._not_before = began + SPACING if len(batches) > 1 else 0

    async def _commit_large(self, writer: Writer, batch: Batch) -> None:
        began = self._loop.time()
        if refusal := await commit_alone(self._store, batch, lambda: self.failure is not None):
            writer.abandon(refusal)
        elif self._store.needs_sync(batch):
            self._syncing[writer] = batch, began
            self._sync_wanted.set()
            return
        if not (self._writing or self._syncing):
            self._set_paused(False)
        self._take_back(writer, None if refusal else batch)

    def _set_aside(self, writer: Writer) -> None:
        self._aside.add(writer)
        if writer in self._ready:
            self._held_back[writer] = writer in self._urgent
            del self._ready[writer]
            self._urgent.pop(writer, None)

    def _take_back(self, writer: Writer, stored: Batch | None) -> None:
        self._aside.remove(writer)
        if writer in self._held_back:
            self.mark(writer, self._held_back.pop(writer))
        if stored:
            writer.stored(stored)
        _release(self._taken_waiters.pop(writer, []))

    async def _keep_syncing(self) -> None:
        while await self._sync_wanted.wait():
            self._sync_wanted.clear()
            group = list(self._syncing.items())
            await self._until_done("sync", self._store.sync)
            self._set_paused(False)
            for writer, (batch, _) in group:
                del self._syncing[writer]
                self._take_back(writer, batch)
            self._metrics.observe("commit", self._loop.time() - min(began for _, (_, began) in group))

    async def _until_done(self, step: str, work: Callable[[], Awaitable[T]]) -> T:
        """Repeat a commit or a sync until it works. Those who wait are told of each failure at once."""
        failures = 0
        while True:
            try:
                result = await work()
            except Exception as error:
                if self.failure is None:
                    logger.error(
                        "the store is failing: %s", error, exc_info=not isinstance(error, StoreError)
                    )
                self._fail(step, error if isinstance(error, StoreError) else StoreError())
                failures += 1
                await asyncio.sleep(backoff(failures, first=0.05, longest=0.5))
            else:
                if failures:
                    del self._failures[step]
                    self.failure = next(iter(self._failures.values()), None)
                    if self.failure is None:
                        logger.info("the store has recovered")
                return result

    def _fail(self, step: str, failure: StoreError) -> None:
        self.failure = self._failures[step] = failure
        for waiters in (*self._next_waiters.values(), *self._taken_waiters.values(), self._commit_waiters):
            _release(waiters, failure)

    def _check_pressure(self) -> None:
        self._pressure_timer = None
        if not (self._writing or self._aside):
            return
        # A large batch on a slow link pauses nobody else's runtime.
        on_the_link = self._aside - self._syncing.keys() if self._store.shared else set()
        waiting = [*self._ready, *(writer for writer in self._held_back if writer not in on_the_link)]
        for writer in on_the_link:
            if writer in self._held_back and writer.unstored_bytes > LARGE_BACKLOG_BYTES:
                writer.abandon("the store is too slow for this session")
        unstored = sum(writer.unstored_bytes for writer in waiting)
        if self.failure and unstored > ABANDON_BYTES:
            for writer in waiting:
                writer.abandon("the store is failing")
        # One large message that waits for its session's sync does not show that the store is slow.
        largest = max((writer.unstored_bytes for writer in waiting), default=0)
        self._set_paused(not self.failure and unstored - min(largest, MAX_MESSAGE_BYTES) > PAUSE_BYTES)
        self._pressure_timer = self._loop.call_later(PRESSURE_INTERVAL, self._check_pressure)

    def _set_paused(self, paused: bool) -> None:
        if paused != self._paused:
            self._paused = paused
            self._pause(paused)


def _release(waiters: Waiters, failure: StoreError | None = None) -> None:
    for waiter in waiters:
        if not waiter.done():
            waiter.set_result(failure)
    waiters.clear()
