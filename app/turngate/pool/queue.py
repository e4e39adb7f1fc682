"""Who waits for a process, in an order that is fair between users."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from turngate.drivers.base import Runtime
from turngate.pool.workers import Worker


@dataclass(eq=False, slots=True)
class Assignment:
    """The scheduler's record of one session. Nothing lists seats, so idle ones cost nothing."""

    owner: str | None
    worker: Worker | None = None
    turn_on: Worker | None = None

    def move(self, worker: Worker | None) -> None:
        if worker is self.worker:
            return
        if self.worker is not None:
            self.worker.sessions -= 1
            self.worker.last_used = time.monotonic()
        self.worker = worker
        if worker is not None:
            worker.sessions += 1
            worker.last_joined = time.monotonic()


@dataclass(eq=False)
class PoolRequest:
    """A session's wish for a live process, and perhaps for the right to run a turn in it."""

    seat: Assignment
    turn: bool
    free_to_move: bool
    overdue: bool = False
    granted: asyncio.Future[Runtime] = field(default_factory=asyncio.Future)


class FairQueue:
    """Users take turns; each user's wishes keep their order."""

    def __init__(self) -> None:
        self._by_user: dict[str | None, dict[PoolRequest, None]] = {}
        self.turns = 0
        """How many of the wishes are for turns."""
        self.settles = 0

    def __bool__(self) -> bool:
        return bool(self._by_user)

    def __iter__(self) -> Iterator[PoolRequest]:
        """Every user's first wish, then every user's second, and so on."""
        users: Iterable[Iterator[PoolRequest]] = map(iter, self._by_user.values())
        while users:
            with_more = []
            for wishes in users:
                if (wish := next(wishes, None)) is not None:
                    yield wish
                    with_more.append(wishes)
            users = with_more

    def add(self, wish: PoolRequest) -> None:
        self._by_user.setdefault(wish.seat.owner, {})[wish] = None
        self._count(wish, 1)

    def remove(self, wish: PoolRequest, *, served: bool = False) -> None:
        """A user who was `served` goes to the back."""
        user = wish.seat.owner
        wishes = self._by_user.get(user)
        if wishes is None or wish not in wishes:
            return
        del wishes[wish]
        self._count(wish, -1)
        if served or not wishes:
            del self._by_user[user]
        if wishes:
            self._by_user[user] = wishes

    def _count(self, wish: PoolRequest, change: int) -> None:
        if wish.turn:
            self.turns += change
        else:
            self.settles += change
