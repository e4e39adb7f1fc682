"""The requests that wait for a process, in an order that is fair between users."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from turngate.drivers.base import Runtime
from turngate.pool.workers import Worker


@dataclass(eq=False, slots=True)
class Assignment:
    """The scheduler's record of one session. No list holds these, so idle sessions cost nothing."""

    owner: str | None
    new: bool = True
    """Whether no process has held the session yet."""
    worker: Worker | None = None
    turn_worker: Worker | None = None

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
    """A session's request for a live process, and perhaps for the right to run a turn in it."""

    assignment: Assignment
    turn: bool
    free_to_move: bool
    overdue: bool = False
    granted: asyncio.Future[Runtime] = field(default_factory=asyncio.Future)

    @property
    def owner(self) -> str | None:
        return self.assignment.owner


class RequestQueue:
    """Users take turns; each user's requests keep their order."""

    def __init__(self) -> None:
        self._by_user: dict[str | None, dict[PoolRequest, None]] = {}
        self.turns = 0
        """How many of the requests are for turns."""
        self.size = 0

    def __bool__(self) -> bool:
        return bool(self._by_user)

    def __iter__(self) -> Iterator[PoolRequest]:
        """Every user's first request, then every user's second, and so on."""
        users: Iterable[Iterator[PoolRequest]] = map(iter, self._by_user.values())
        while users:
            with_more = []
            for requests in users:
                if (request := next(requests, None)) is not None:
                    yield request
                    with_more.append(requests)
            users = with_more

    def add(self, request: PoolRequest) -> None:
        self._by_user.setdefault(request.owner, {})[request] = None
        self.size += 1
        self.turns += request.turn

    def remove(self, request: PoolRequest, *, served: bool = False) -> None:
        """A user who was `served` goes to the back."""
        user = request.owner
        requests = self._by_user.get(user)
        if requests is None or request not in requests:
            return
        del requests[request]
        self.size -= 1
        self.turns -= request.turn
        if served or not requests:
            del self._by_user[user]
        if requests:
            self._by_user[user] = requests
