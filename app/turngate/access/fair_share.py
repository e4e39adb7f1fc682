"""Keeps one user's many small tasks from filling a pass of the event loop, which everybody waits for."""

import asyncio
from collections import deque
from collections.abc import Hashable

PASS_COST = 2000
"""What one user may begin in one pass. Costs are estimates, in microseconds of CPU time."""
REQUEST_COST = 500
MESSAGE_COST = 20
BYTES_PER_MICROSECOND = 200


class FairShare:
    def __init__(self) -> None:
        self._spent: dict[Hashable, int] = {}
        self._waiting: dict[Hashable, deque[tuple[int, asyncio.Future[None]]]] = {}

    async def spend(self, user: Hashable, cost: int) -> None:
        """Return at once if the user has some of this pass left, and otherwise in a later one, in order."""
        loop = asyncio.get_running_loop()
        if not self._spent:
            loop.call_soon(self._next_pass)
        spent = self._spent.get(user, 0)
        if spent < PASS_COST:
            self._spent[user] = spent + cost
        else:
            self._waiting.setdefault(user, deque()).append((cost, woken := loop.create_future()))
            await woken

    def _next_pass(self) -> None:
        self._spent = dict.fromkeys(self._waiting, 0)
        for user, queue in self._waiting.items():
            while queue and self._spent[user] < PASS_COST:
                cost, woken = queue.popleft()
                if not woken.done():
                    woken.set_result(None)
                    self._spent[user] += cost
        self._waiting = {user: queue for user, queue in self._waiting.items() if queue}
        if self._spent:
            asyncio.get_running_loop().call_soon(self._next_pass)
