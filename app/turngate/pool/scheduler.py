"""Every decision of a pool, made in `Scheduler.schedule`, which never waits and does no I/O.

- A session stays in its process while that lives.
- Where a process runs one turn at a time, sessions get a process each until the maximum and then share the
  least busy. A user runs turns in at most half of the processes, rounded up.
- Where turns run side by side, sessions fill the oldest process, and another is started when all are busy.
- With `builtins` a process serves one owner, and an idle one makes room for an owner who has none.
"""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Iterable

from turngate.drivers.base import Driver
from turngate.pool.queue import Assignment, FairQueue, PoolRequest
from turngate.pool.workers import Worker, Workers
from turngate.protocol.errors import TurngateError
from turngate.settings import RuntimeSettings

BUSY_TURNS = 64
"""With this many turns side by side, a process is busy enough to be worth relieving."""
SURPLUS_AFTER = 60.0
"""Seconds after which a process above the minimum, with no sessions, is stopped."""
EVICTION_GRACE = 2.0
"""Seconds that a process is safe from eviction after a session came to it, to open in peace."""
START_ATTEMPTS = 3
"""Failed starts in a row, after which each further one refuses those who have no other process."""


class Scheduler:
    def __init__(self, name: str, driver: Driver, config: RuntimeSettings) -> None:
        self.name = name
        self._config = config
        self._share = math.ceil(config.max_processes / 2)
        self._running: Counter[str | None] = Counter()
        self._failures_seen = 0
        self._overdue: list[PoolRequest] = []
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = math.inf
        self.minimum = 0
        self.closed = False
        self.queue = FairQueue()
        self.workers = Workers(name, driver, config.max_processes, self.schedule)

    def schedule(self, only: PoolRequest | None = None) -> None:
        """Grant or refuse what can be, then start and stop processes. Called after every change.

        When the change concerns `only` one wish, the others are no better off and are passed over.
        """
        workers = self.workers
        start_failed = workers.failed_starts > self._failures_seen
        self._failures_seen = workers.failed_starts
        if self.queue:
            self._serve(self.queue if only is None else [only])
        if self.closed or start_failed:
            for wish in list(self.queue):
                hopeless = workers.failed_starts >= START_ATTEMPTS and not self._usable(wish.seat.owner)
                if self.closed or hopeless:
                    self._refuse(wish)
        for wish in self._overdue:
            self._last_chance(wish)
        self._overdue = [wish for wish in self._overdue if not wish.granted.done()]
        if not self.closed:
            self._keep_size()

    def expire(self, wish: PoolRequest) -> None:
        wish.overdue = wish.free_to_move = True
        self._overdue.append(wish)
        self.schedule(wish)

    def take_turn_now(self, seat: Assignment) -> Worker | None:
        """The uncontended case, which needs no wish."""
        worker = seat.worker
        if self.queue or worker is None or not worker.ready or self._over_user_share(seat.owner):
            return None
        if worker.turns >= (BUSY_TURNS - 1 if self._concurrent else 1):
            return None
        self._take_turn(seat, worker)
        return worker

    def end_turn(self, seat: Assignment) -> None:
        worker, seat.turn_on = seat.turn_on, None
        if worker is None:
            return
        worker.turns -= 1
        worker.last_used = time.monotonic()
        worker.proven = True
        self._running[seat.owner] -= 1
        if not self._running[seat.owner]:
            del self._running[seat.owner]

    @property
    def _concurrent(self) -> bool:
        capabilities = self.workers.capabilities
        return capabilities is not None and capabilities.concurrent_turns

    def _saturated(self) -> bool:
        """Whether nothing could be granted, which spares a walk through a long queue."""
        active = self.workers.active
        full = len(active) >= self._config.max_processes and all(worker.turns for worker in active)
        return full and not self._concurrent and not self.queue.settles

    def _serve(self, wishes: Iterable[PoolRequest]) -> None:
        served = []
        for wish in wishes:
            if self._saturated():
                break
            if not wish.granted.done() and (worker := self._find(wish)):
                self._grant(wish, worker)
                served.append(wish)
        for wish in served:
            self.queue.remove(wish, served=wish.turn)

    def _last_chance(self, wish: PoolRequest) -> None:
        """An overdue wish goes on waiting only for its process to start, which has a limit of its own."""
        worker = wish.seat.worker
        if not wish.granted.done() and (self._over_share(wish) or not worker or worker.state != "starting"):
            self._refuse(wish)

    def _grant(self, wish: PoolRequest, worker: Worker) -> None:
        wish.seat.move(worker)
        if wish.turn:
            self._take_turn(wish.seat, worker)
        wish.granted.set_result(worker.runtime)

    def _take_turn(self, seat: Assignment, worker: Worker) -> None:
        seat.turn_on = worker
        worker.turns += 1
        self._running[seat.owner] += 1

    def _refuse(self, wish: PoolRequest) -> None:
        self.queue.remove(wish)
        if self.closed:
            cause = "is stopping"
        elif self._over_share(wish):
            cause = f"lets one user run {self._share} turns at once, and none ended within queue_timeout"
        elif self.workers.failed_starts and not self._usable(wish.seat.owner):
            cause = "cannot start a process; the gateway's log says why"
        else:
            cause = "had no free process within queue_timeout"
        if not wish.granted.done():
            wish.granted.set_exception(TurngateError("unavailable", f"runtime '{self.name}' {cause}"))

    def _find(self, wish: PoolRequest) -> Worker | None:
        """The process that can grant `wish` now. If none can, its seat may be moved to one that will."""
        seat = wish.seat
        if self.closed or self._over_share(wish):
            return None
        if seat.worker is None or seat.worker.state == "stopping":
            wish.free_to_move = True
            seat.move(self._choose(seat.owner))
        own = seat.worker
        if own is None:
            return None
        if not wish.turn:
            return own if own.ready else None
        others = [worker for worker in self._usable(seat.owner) if worker.ready] if wish.free_to_move else []
        best = min(others, key=lambda worker: (worker.turns, worker.sessions), default=None)
        if self._concurrent:
            crowded = best is not None and own.turns >= max(BUSY_TURNS, best.turns + BUSY_TURNS // 2)
            return own if own.ready and not crowded else best
        if own.ready and not own.turns:
            return own
        if not wish.free_to_move or (own.state == "starting" and own.sessions == 1 and not wish.overdue):
            return None
        if best is not None and not best.turns:
            return best
        if own.sessions > 1 and (vacant := self._vacant(seat.owner)):
            seat.move(vacant)
        return None

    def _choose(self, owner: str | None) -> Worker | None:
        """Where a session with no process belongs."""
        usable = self._usable(owner)
        if self.workers.capabilities is None:
            if not self.workers.active:
                self._start(owner)
            return None  # the handshake will tell how to place it
        if self._concurrent:
            if calm := next(
                (worker for worker in usable if worker.ready and worker.turns < BUSY_TURNS), None
            ):
                return calm
        elif vacant := self._vacant(owner):
            return vacant
        if usable:
            if self._concurrent or self.workers.failed_starts:
                usable = [worker for worker in usable if worker.ready] or usable
            return min(usable, key=lambda worker: (worker.turns, worker.sessions))
        if self._config.builtins:
            self._make_room()
        return self._start(owner)

    def _vacant(self, owner: str | None) -> Worker | None:
        """A process with no sessions, started now if need be. While starts fail, nobody relies on one."""
        usable = self._usable(owner)
        empty = [worker for worker in usable if not worker.sessions and not worker.turns]
        if ready := next((worker for worker in empty if worker.ready), None):
            return ready
        if self.workers.failed_starts and usable:
            self._start(owner)
            return None
        return empty[0] if empty else self._start(owner)

    def _usable(self, owner: str | None) -> list[Worker]:
        if self._config.builtins:
            return [worker for worker in self.workers.active if worker.owner == owner]
        return self.workers.active

    def _over_share(self, wish: PoolRequest) -> bool:
        return wish.turn and self._over_user_share(wish.seat.owner)

    def _over_user_share(self, owner: str | None) -> bool:
        return owner is not None and not self._concurrent and self._running[owner] >= self._share

    def _start(self, owner: str | None) -> Worker | None:
        if len(self.workers.active) >= self._config.max_processes:
            return None
        if not self._config.builtins:
            owner = None
        elif owner is not None and len(self._usable(owner)) >= self._share:
            return None
        return self.workers.start(owner) if self._has_come(self.workers.not_before) else None

    def _make_room(self) -> None:
        active = self.workers.active
        if len(active) < self._config.max_processes or not self._has_come(self.workers.not_before):
            return
        idle = [worker for worker in active if worker.state == "ready" and not worker.turns]
        for worker in sorted(idle, key=lambda worker: (worker.sessions > 0, worker.last_used)):
            if not worker.sessions or self._has_come(worker.last_joined + EVICTION_GRACE):
                self.workers.retire(worker)
                return

    def _keep_size(self) -> None:
        active = self.workers.active
        while len(active) < self.minimum and self._start(None):
            pass
        for worker in list(active):
            if worker.turns >= BUSY_TURNS:
                if all(other.turns >= BUSY_TURNS for other in self._usable(worker.owner)):
                    self._start(worker.owner)
            elif (
                len(active) > self.minimum
                and worker.state == "ready"
                and not (worker.sessions or worker.turns)
                and self._has_come(worker.last_used + SURPLUS_AFTER)
            ):
                self.workers.retire(worker)

    def _has_come(self, moment: float) -> bool:
        """If it has not, `schedule` runs again when it does."""
        delay = moment - time.monotonic()
        if delay > 0 and moment < self._alarm_at:
            if self._alarm is not None:
                self._alarm.cancel()
            self._alarm_at = moment
            self._alarm = asyncio.get_running_loop().call_later(delay, self._wake)
        return delay <= 0

    def _wake(self) -> None:
        self._alarm, self._alarm_at = None, math.inf
        self.schedule()
