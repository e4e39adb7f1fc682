"""Each user's share of this node's memory and event loop, for what they send. The operator has no bounds."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from turngate.access.caller import Caller
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import parse
from turngate.protocol.limits import MAX_MESSAGE_BYTES

MAX_HELD_BYTES = 8 * MAX_MESSAGE_BYTES
"""The bodies of one user's unanswered requests, together."""
REQUEST_BYTES = 128 * 1024
"""What a request counts as before its body, which bounds the number of those that wait."""
SMALL_BYTES = 16 * 1024
"""Up to this size, `requests_per_minute` is limit enough."""
REST = 9
"""After a larger message, the user's next one waits this many times as long as that took to parse."""


class Intake:
    def __init__(self) -> None:
        self._held: Counter[str] = Counter()
        self._resting: dict[str, asyncio.Event] = {}

    @contextmanager
    def holding(self, caller: Caller) -> Iterator[Callable[[int], None]]:
        """Lasts for one request, and gives the function that counts its bytes. Both raise `quota`."""
        user, mine = caller.user, 0
        if user is None:
            yield lambda size: None
            return

        def hold(size: int) -> None:
            nonlocal mine
            if self._held[user] + size > MAX_HELD_BYTES:
                raise TurngateError("quota", "too much of this user's input is unanswered", retry_after=1)
            self._held[user] += size
            mine += size

        try:
            hold(REQUEST_BYTES)
            yield hold
        finally:
            self._held[user] -= mine
            if not self._held[user]:
                del self._held[user]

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
