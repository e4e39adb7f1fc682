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

    __slots__ = ("_queue_timeout", "_scheduler", "_seat", "_wishes")

    def __init__(self, scheduler: Scheduler, owner: str | None, queue_timeout: float) -> None:
        self._scheduler = scheduler
        self._seat = Assignment(owner)
        self._queue_timeout = queue_timeout
        self._wishes: list[PoolRequest] = []

    async def acquire(self) -> Runtime:
        """The live process that this session belongs to, chosen now if it has none."""
        worker = self._seat.worker
        if worker is not None and worker.ready:
            return worker.runtime
        return await self._wait(PoolRequest(self._seat, turn=False, free_to_move=False))

    async def begin_turn(self, *, free_to_move: bool) -> Runtime:
        """Wait for the right to run one turn, which lasts until `end_turn`.

        A session that is `free_to_move` loses nothing by taking any free process. Any other waits for its
        own until `queue_timeout`, and only then moves.
        """
        self.end_turn()
        if worker := self._scheduler.take_turn_now(self._seat):
            return worker.runtime
        wish = PoolRequest(self._seat, turn=True, free_to_move=free_to_move)
        try:
            return await self._wait(wish)
        except asyncio.CancelledError:
            if not wish.granted.cancelled():
                self.end_turn()
            raise

    def end_turn(self) -> None:
        if self._seat.turn_on is not None:
            self._scheduler.end_turn(self._seat)
            self._scheduler.schedule()

    def release(self) -> None:
        """Give up the process, a turn and any wait for either. The place can settle again."""
        for wish in self._wishes:
            self._scheduler.queue.remove(wish)
            if not wish.granted.done():
                wish.granted.set_exception(TurngateError("unavailable", "the session left its runtime"))
        self._scheduler.end_turn(self._seat)
        self._seat.move(None)
        self._scheduler.schedule()

    async def _wait(self, wish: PoolRequest) -> Runtime:
        scheduler = self._scheduler
        deadline = asyncio.get_running_loop().call_later(self._queue_timeout, scheduler.expire, wish)
        self._wishes.append(wish)
        scheduler.queue.add(wish)
        try:
            scheduler.schedule(wish)
            return await wish.granted
        finally:
            deadline.cancel()
            self._wishes.remove(wish)
            scheduler.queue.remove(wish)
