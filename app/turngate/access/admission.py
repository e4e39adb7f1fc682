"""Each user's share of this node's memory and event loop. The operator has no bounds."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from turngate.access.caller import Caller
from turngate.access.fair_share import REQUEST_COST, FairShare
from turngate.protocol.errors import TurngateError
from turngate.protocol.json_steps import parse_in_steps
from turngate.protocol.jsonio import parse
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.protocol.utils.give_way import between_steps, give_way
from turngate.store.quotas import OwnerLocks

MAX_HELD_BYTES = 8 * MAX_MESSAGE_BYTES
"""The bodies of one user's unanswered requests and unread replies, together."""
REQUEST_BYTES = 128 * 1024
"""A request with a body counts as this much more, which limits how many of them can be open."""
SMALL_BYTES = 16 * 1024
"""Messages up to this size are parsed without a pause, since `requests_per_minute` bounds their cost."""
PARSE_PAUSE_FACTOR = 9
"""After a larger message, the user's next one waits this many times as long as that took to parse."""
INPUT_RATE = 4 * 1024 * 1024
"""Bytes a second, with the first second free. An input is stored three times, on a disk that all share."""
BULK_BYTES = 256 * 1024
BULK_RATE = 32 * 1024 * 1024
"""Bytes a second at which one user's requests may go through stored data, if it is over `BULK_BYTES`."""


class HeldBytes:
    """The bytes that one request keeps in memory. They count against its user until the `with` block ends."""

    __slots__ = ("_held", "_size", "_user")

    def __init__(self, held: Counter[str] | None = None, user: str | None = None) -> None:
        self._held = Counter[str]() if held is None else held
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

    def __enter__(self) -> "HeldBytes":
        return self

    def __exit__(self, *exc_info: object) -> None:
        if self._user is not None:
            self._held[self._user] -= self._size
            if not self._held[self._user]:
                del self._held[self._user]


class Admission:
    def __init__(self) -> None:
        self._held: Counter[str] = Counter()
        self._parse_pauses: dict[str, asyncio.Event] = {}
        self._read_locks = OwnerLocks()
        self.share = FairShare()

    async def wait_for_share(self, caller: Caller) -> None:
        """Before each request, so that a burst of them is spread over passes of the event loop."""
        if caller.user is not None:
            await self.share.spend(caller.user, REQUEST_COST)

    def hold(self, caller: Caller) -> HeldBytes:
        return HeldBytes(self._held, caller.user)

    @asynccontextmanager
    async def reading(self, caller: Caller, bytes_so_far: Callable[[], int]) -> AsyncIterator[None]:
        """A small request can read a lot of data, so a user's reads run one at a time, at `BULK_RATE`."""
        if caller.user is None:
            yield
            return
        async with self._read_locks.hold(caller.user):
            before = bytes_so_far()
            try:
                yield
            finally:
                if (size := bytes_so_far() - before) > BULK_BYTES:
                    await asyncio.sleep(size / BULK_RATE)

    async def parse(self, caller: Caller, data: bytes) -> Any:
        """A large message is parsed in steps, and one user's large messages are spaced apart."""
        if len(data) <= SMALL_BYTES:
            return parse(data)
        user, steps, spent = caller.user, parse_in_steps(data), 0.0
        if user is not None:
            while paused := self._parse_pauses.get(user):
                await paused.wait()
            self._parse_pauses[user] = asyncio.Event()
        try:
            while True:
                began = time.thread_time()
                try:
                    size = next(steps)
                except StopIteration as done:
                    value = done.value
                    break
                finally:
                    spent += time.thread_time() - began
                await between_steps(size)
            await give_way(len(data))
            return value
        finally:
            if user is not None:
                pause = max(PARSE_PAUSE_FACTOR * spent, len(data) / INPUT_RATE - 1)
                asyncio.get_running_loop().call_later(pause, lambda: self._parse_pauses.pop(user).set())
