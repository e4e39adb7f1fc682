"""Each user's share of this node's memory and event loop. The operator has no bounds."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from turngate.access.caller import Caller
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import parse
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.store.quotas import OwnerLocks

MAX_HELD_BYTES = 8 * MAX_MESSAGE_BYTES
"""The bodies of one user's unanswered requests and unread replies, together."""
REQUEST_BYTES = 128 * 1024
"""What a request with a body counts as besides, which bounds the number of those that wait."""
SMALL_BYTES = 16 * 1024
"""Up to this size, `requests_per_minute` is limit enough."""
REST = 9
"""After a larger message, the user's next one waits this many times as long as that took to parse."""
BULK_BYTES = 256 * 1024
BULK_RATE = 32 * 1024 * 1024
"""Bytes a second at which one user's requests may go through stored data, if it is over `BULK_BYTES`."""


class Holding:
    """The bytes that one request keeps in memory."""

    __slots__ = ("_held", "_size", "_user")

    def __init__(self, held: Counter[str], user: str | None) -> None:
        self._held = held
        self._user = user
        self._size = 0

    def add(self, size: int, *, refusable: bool = True) -> None:
        if self._user is None:
            return
        if refusable and self._held[self._user] + size > MAX_HELD_BYTES:
            detail = f"this user's open requests and unread replies are over {MAX_HELD_BYTES} bytes"
            raise TurngateError("quota", detail, retry_after=1)
        self._held[self._user] += size
        self._size += size

    def release(self) -> None:
        if self._user is not None:
            self._held[self._user] -= self._size
            if not self._held[self._user]:
                del self._held[self._user]


class Admission:
    def __init__(self) -> None:
        self._held: Counter[str] = Counter()
        self._resting: dict[str, asyncio.Event] = {}
        self._working = OwnerLocks()

    @contextmanager
    def holding(self, caller: Caller) -> Iterator[Holding]:
        """Lasts for one request."""
        holding = Holding(self._held, caller.user)
        try:
            yield holding
        finally:
            holding.release()

    @asynccontextmanager
    async def working(self, caller: Caller, bytes_so_far: Callable[[], int]) -> AsyncIterator[None]:
        """A small request may read much. So a user's reads run one at a time, at `BULK_RATE`."""
        if caller.user is None:
            yield
            return
        async with self._working.hold(caller.user):
            before = bytes_so_far()
            try:
                yield
            finally:
                if (size := bytes_so_far() - before) > BULK_BYTES:
                    await asyncio.sleep(size / BULK_RATE)

    async def parse(self, caller: Caller, data: bytes) -> Any:
        """Nothing else runs while JSON is parsed, so one user's large messages are spaced apart."""
        user = caller.user
        if user is None or len(data) <= SMALL_BYTES:
            return parse(data)
        while rest := self._resting.get(user):
            await rest.wait()
        began = time.thread_time()
        try:
            return parse(data)
        finally:
            self._resting[user] = asyncio.Event()
            pause = REST * (time.thread_time() - began)
            asyncio.get_running_loop().call_later(pause, lambda: self._resting.pop(user).set())
