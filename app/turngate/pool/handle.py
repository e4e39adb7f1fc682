"""A session's handle on its pool."""

import asyncio

from turngate.drivers.base import Runtime
from turngate.pool.queue import Assignment, PoolRequest
from turngate.pool.scheduler import Scheduler
from turngate.protocol.errors import TurngateError


class PoolHandle:
    """Its coroutines raise only `unavailable`, and may be cancelled at any point.

    A session has moved, and must be opened afresh, when they return another `Runtime` than before.
    """

    __slots__ = ("_assignment", "_queue_timeout", "_requests", "_scheduler")

    def __init__(self, scheduler: Scheduler, assignment: Assignment, queue_timeout: float) -> None:
        self._scheduler = scheduler
        self._assignment = assignment
        self._queue_timeout = queue_timeout
        self._requests: list[PoolRequest] = []

    async def acquire(self) -> Runtime:
        """The live process that this session belongs to, chosen now if it has none."""
        worker = self._assignment.worker
        if worker is not None and worker.ready:
            return worker.runtime
        return await self._wait(PoolRequest(self._assignment, turn=False, free_to_move=False))

    async def begin_turn(self, *, free_to_move: bool) -> Runtime:
        """Wait for the right to run one turn, which lasts until `end_turn`.

        A session that is `free_to_move` loses nothing by taking any free process. Any other waits for its
        own until `queue_timeout`, and only then moves.
        """
        self.end_turn()
        if worker := self._scheduler.take_turn_now(self._assignment):
            return worker.runtime
        request = PoolRequest(self._assignment, turn=True, free_to_move=free_to_move)
        try:
            return await self._wait(request)
        except asyncio.CancelledError:
            if not request.granted.cancelled():
                self.end_turn()
            raise

    def end_turn(self) -> None:
        if self._assignment.turn_worker is not None:
            self._scheduler.end_turn(self._assignment)
            self._scheduler.schedule()

    def release(self) -> None:
        """Give up the process, a turn and any wait for either. The handle can be used again."""
        for request in self._requests:
            self._scheduler.queue.remove(request)
            if not request.granted.done():
                request.granted.set_exception(TurngateError("unavailable", "the session left its runtime"))
        self._scheduler.end_turn(self._assignment)
        self._assignment.move(None)
        self._scheduler.schedule()

    async def _wait(self, request: PoolRequest) -> Runtime:
        scheduler = self._scheduler
        deadline = asyncio.get_running_loop().call_later(self._queue_timeout, scheduler.expire, request)
        self._requests.append(request)
        scheduler.queue.add(request)
        try:
            scheduler.schedule(request)
            return await request.granted
        finally:
            deadline.cancel()
            self._requests.remove(request)
            scheduler.queue.remove(request)
