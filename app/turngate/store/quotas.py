"""The parts of quota-keeping that live in one process."""

import asyncio
import time
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from weakref import WeakValueDictionary

from turngate.store.base import StoreError
from turngate.store.interfaces import QuotaStore

MINUTE = 60.0
EXCLUSIVE_WAIT = 20.0
ROUNDING = 1e-3
"""Seconds allowed for rounding errors, so that `n` uses that each cost `1/n` minute fit in a minute."""


class OwnerLocks:
    """A lock for each owner, kept only while someone holds or wants it."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def hold(self, owner: str) -> AsyncIterator[None]:
        lock = self._locks.setdefault(owner, asyncio.Lock())
        try:
            async with asyncio.timeout(EXCLUSIVE_WAIT):
                await lock.acquire()
        except TimeoutError:
            raise StoreError("this user's other requests are taking too long") from None
        try:
            yield
        finally:
            lock.release()


class LocalQuotas(QuotaStore):
    """The quotas of a single node. They need no disk, since no other process asks for them."""

    def __init__(self) -> None:
        self._locks = OwnerLocks()
        self.sockets: Counter[str] = Counter()
        """Open streams, by owner."""
        self._full_at: OrderedDict[tuple[str, str], float] = OrderedDict()
        """Each rate is a token bucket that holds a minute's uses. This is when each will be full again."""

    def exclusive(self, owner: str) -> AbstractAsyncContextManager[None]:
        return self._locks.hold(owner)

    async def add_socket(self, owner: str, limit: int) -> bool:
        if self.sockets[owner] >= limit:
            return False
        self.sockets[owner] += 1
        return True

    async def remove_socket(self, owner: str) -> None:
        self.sockets[owner] -= 1
        if self.sockets[owner] <= 0:
            del self.sockets[owner]

    async def spend(self, meter: str, owner: str, per_minute: int) -> float:
        now = time.monotonic()
        while self._full_at and next(iter(self._full_at.values())) <= now:
            self._full_at.popitem(last=False)
        full_at = max(self._full_at.get((meter, owner), now), now) + MINUTE / per_minute
        wait = full_at - now - MINUTE
        if wait > ROUNDING:
            return wait
        self._full_at[meter, owner] = full_at
        self._full_at.move_to_end((meter, owner))
        return 0
