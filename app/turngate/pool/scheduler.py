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
from operator import attrgetter

from turngate.drivers.base import Driver
from turngate.pool.queue import Assignment, PoolRequest, RequestQueue
from turngate.pool.workers import Worker, Workers
from turngate.protocol.errors import TurngateError
from turngate.settings import RuntimeSettings

BUSY_TURNS = 64
"""When every process runs this many turns at once, another is started."""
SURPLUS_AFTER = 60.0
"""Seconds after which a process above the minimum, with no sessions, is stopped."""
EVICTION_GRACE = 2.0
"""Seconds that a process cannot be evicted after it is given a session, so that the session can open."""
START_ATTEMPTS = 3
"""After this many failed starts in a row, each failure refuses the requests that have no other process.

A turn has been accepted, so it is not refused but waits until `queue_timeout`.
"""

_load = attrgetter("turns", "sessions")


class Scheduler:
    def __init__(self, name: str, driver: Driver, config: RuntimeSettings) -> None:
        self.name = name
        self._config = config
        self._per_user = math.ceil(config.max_processes / 2)
        self._running: Counter[str | None] = Counter()
        self._failures_seen = 0
        self._overdue: list[PoolRequest] = []
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = math.inf
        self.minimum = 0
        self.closed = False
        self.queue = RequestQueue()
        self.workers = Workers(name, driver, config.max_processes, self.schedule)

    def schedule(self, only: PoolRequest | None = None) -> None:
        """Grant or refuse what can be, then start and stop processes. Called after every change.

        If the change concerns `only` one request, the rest of the queue is not looked at.
        """
        workers = self.workers
        start_failed = workers.failed_starts > self._failures_seen
        self._failures_seen = workers.failed_starts
        if self.queue and not self.closed:
            self._serve(self.queue if only is None else [only])
        if self.closed or start_failed:
            for request in list(self.queue):
                gave_up = workers.failed_starts >= START_ATTEMPTS and not self._usable(request.owner)
                if self.closed or (gave_up and not request.turn):
                    self._refuse(request)
        for request in self._overdue:
            # It may go on waiting only for its process to start, which has a time limit of its own.
            worker = request.assignment.worker
            if self._over_share(request) or not worker or worker.state != "starting":
                self._refuse(request)
        self._overdue = [request for request in self._overdue if not request.granted.done()]
        if not self.closed:
            self._keep_size()

    def expire(self, request: PoolRequest) -> None:
        """At `queue_timeout`, a request takes any free process, or else is refused."""
        request.overdue = request.free_to_move = True
        self._overdue.append(request)
        self.schedule(request)

    def take_turn_now(self, assignment: Assignment) -> Worker | None:
        """Grant a turn without queueing, if nobody waits and the session's process has room."""
        worker = assignment.worker
        if self.queue or worker is None or not worker.ready or self._over_user_share(assignment.owner):
            return None
        if worker.turns >= (BUSY_TURNS - 1 if self._concurrent else 1):
            return None
        self._take_turn(assignment, worker)
        return worker

    def end_turn(self, assignment: Assignment) -> None:
        worker, assignment.turn_worker = assignment.turn_worker, None
        if worker is None:
            return
        worker.turns -= 1
        worker.last_used = time.monotonic()
        worker.finished_a_turn = True
        self._running[assignment.owner] -= 1
        if not self._running[assignment.owner]:
            del self._running[assignment.owner]

    @property
    def _concurrent(self) -> bool:
        capabilities = self.workers.capabilities
        return capabilities is not None and capabilities.concurrent_turns

    def _saturated(self) -> bool:
        """Whether nothing could be granted, in which case a long queue need not be walked."""
        all_busy = self.workers.full and all(worker.turns for worker in self.workers.active)
        return all_busy and not self._concurrent and self.queue.turns == self.queue.size

    def _serve(self, requests: Iterable[PoolRequest]) -> None:
        served = []
        for request in requests:
            if self._saturated():
                break
            if request.granted.done() or self._over_share(request):
                continue
            if worker := self._find(request):
                request.assignment.move(worker)
                if request.turn:
                    self._take_turn(request.assignment, worker)
                request.granted.set_result(worker.runtime)
                served.append(request)
        for request in served:
            self.queue.remove(request, served=request.turn)

    def _take_turn(self, assignment: Assignment, worker: Worker) -> None:
        assignment.turn_worker = worker
        worker.turns += 1
        self._running[assignment.owner] += 1

    def _refuse(self, request: PoolRequest) -> None:
        if request.granted.done():
            return
        self.queue.remove(request)
        if self.closed:
            cause = "is stopping"
        elif self._over_share(request):
            cause = f"lets one user run {self._per_user} turns at once, and none ended within queue_timeout"
        elif self.workers.failed_starts and not self._usable(request.owner):
            cause = "cannot start a process; the gateway's log says why"
        else:
            cause = "had no free process within queue_timeout"
        request.granted.set_exception(TurngateError("unavailable", f"runtime '{self.name}' {cause}"))

    def _find(self, request: PoolRequest) -> Worker | None:
        """The process that can grant `request` now. If none can, the session may move to one that will."""
        assignment = request.assignment
        if assignment.worker is None or assignment.worker.state == "stopping":
            request.free_to_move = True
            assignment.move(self._choose(assignment.owner))
        own = assignment.worker
        if own is None:
            return None
        if not request.turn:
            return own if own.ready else None
        others = self._ready(request.owner) if request.free_to_move else []
        best = min(others, key=_load, default=None)
        if self._concurrent:
            crowded = best is not None and own.turns >= max(BUSY_TURNS, best.turns + BUSY_TURNS // 2)
            return own if own.ready and not crowded else best
        if own.ready and not own.turns:
            return own
        starting_for_it = own.state == "starting" and own.sessions == 1 and not request.overdue
        if starting_for_it or not request.free_to_move:
            return None
        if best is not None and not best.turns:
            return best
        if own.sessions > 1 and (empty_worker := self._empty_worker(assignment.owner)):
            assignment.move(empty_worker)
        return None

    def _choose(self, owner: str | None) -> Worker | None:
        """Pick a process for a session that has none."""
        usable, ready = self._usable(owner), self._ready(owner)
        if self.workers.capabilities is None:
            if not self.workers.active:
                self._start(owner)
            return None  # The handshake has yet to tell whether turns can share a process.
        if self._concurrent:
            free = next((worker for worker in ready if worker.turns < BUSY_TURNS), None)
        else:
            free = self._empty_worker(owner)
        if free:
            return free
        if usable:
            prefer_ready = ready and (self._concurrent or self.workers.failed_starts)
            return min(ready if prefer_ready else usable, key=_load)
        if self._config.builtins:
            self._make_room()
        return self._start(owner)

    def _empty_worker(self, owner: str | None) -> Worker | None:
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

    def _ready(self, owner: str | None) -> list[Worker]:
        return [worker for worker in self._usable(owner) if worker.ready]

    def _over_share(self, request: PoolRequest) -> bool:
        """Whether it is for a turn, and its user already runs as many as one user may."""
        return request.turn and self._over_user_share(request.owner)

    def _over_user_share(self, owner: str | None) -> bool:
        return owner is not None and not self._concurrent and self._running[owner] >= self._per_user

    def _start(self, owner: str | None) -> Worker | None:
        if self.workers.full:
            return None
        if not self._config.builtins:
            owner = None
        elif owner is not None and len(self._usable(owner)) >= self._per_user:
            return None
        return self.workers.start(owner) if self._is_due(self.workers.not_before) else None

    def _make_room(self) -> None:
        if not self.workers.full or not self._is_due(self.workers.not_before):
            return
        for worker in sorted(self.workers.idle(), key=lambda worker: worker.sessions > 0):
            if not worker.sessions or self._is_due(worker.last_joined + EVICTION_GRACE):
                self.workers.retire(worker)
                return

    def _keep_size(self) -> None:
        """Start processes up to the minimum or when all are busy, and stop those that are not needed."""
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
                and self._is_due(worker.last_used + SURPLUS_AFTER)
            ):
                self.workers.retire(worker)

    def _is_due(self, moment: float) -> bool:
        """Return whether `moment` has passed. If it has not, arrange for `schedule` to run then."""
        delay = moment - time.monotonic()
        if delay > 0 and moment < self._timer_at:
            if self._timer is not None:
                self._timer.cancel()
            self._timer_at = moment
            self._timer = asyncio.get_running_loop().call_later(delay, self._wake)
        return delay <= 0

    def _wake(self) -> None:
        self._timer, self._timer_at = None, math.inf
        self.schedule()
