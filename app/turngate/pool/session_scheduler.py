"""The decisions of a pool whose processes each serve one session, as those of a `SessionDriver` do.

- `min_processes` **spares** are kept warm while there is room. A new session takes one.
- A session keeps its process between turns. To make room, the one that has been idle longest is stopped.
- A session that lost its process gets a new one, which loads it from its files.

So a process's tokens, tool calls and files all belong to one session, whose erasure is removing two folders.
"""

from turngate.drivers.base import SessionDriver
from turngate.pool.queue import PoolRequest
from turngate.pool.scheduler import EVICTION_GRACE, SURPLUS_AFTER, Scheduler
from turngate.pool.workers import Worker
from turngate.settings import RuntimeSettings


class SessionScheduler(Scheduler):
    def __init__(self, name: str, driver: SessionDriver, config: RuntimeSettings) -> None:
        super().__init__(name, driver, config)
        self._driver = driver

    def _find(self, request: PoolRequest) -> Worker | None:
        assignment = request.assignment
        if assignment.worker is None or assignment.worker.state == "stopping":
            assignment.move(self._place(request))
        if (worker := assignment.worker) is None or not worker.ready:
            return None
        if request.turn:
            worker.spare = assignment.new = False
        return worker

    def _place(self, request: PoolRequest) -> Worker | None:
        """A spare saves time only for a new session. Any other takes one only when the pool is full."""
        workers, new, spares = self.workers, request.assignment.new, self._spares()
        if spares and (new or workers.full):
            return spares[0]
        if not self._is_due(workers.not_before) or (workers.full and not self._evict()):
            return None
        if new or workers.capabilities is None:
            return workers.start(None)
        return workers.start(None, self._driver.vacant_runtime(workers.capabilities))

    def _evict(self) -> bool:
        for worker in self.workers.idle():
            if worker.finished_a_turn or self._is_due(worker.last_joined + EVICTION_GRACE):
                self.workers.retire(worker)
                return True
        return False

    def _keep_size(self) -> None:
        for worker in list(self.workers.active):
            if not (worker.spare or worker.sessions or worker.turns):
                self.workers.retire(worker)
        spares = self._spares()
        for worker in spares[self.minimum :]:
            if worker.state == "ready" and self._is_due(worker.last_used + SURPLUS_AFTER):
                self.workers.retire(worker)
        for _ in range(self.minimum - len(spares)):
            if not self.workers.full and self._is_due(self.workers.not_before):
                self.workers.start(None)

    def _spares(self) -> list[Worker]:
        return [worker for worker in self.workers.active if worker.spare and not worker.sessions]

    def _usable(self, owner: str | None) -> list[Worker]:
        return []  # No session can share another's process.
