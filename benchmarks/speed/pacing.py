"""Tokens on a timetable. Each one's text is the time at which it was due, so a late sender hides nothing."""

import heapq
import itertools
import re
import time
from collections.abc import Callable

STAMP = re.compile(rb"@(\d+)")
MILLISECOND = 1_000_000


def stamp(due: int) -> bytes:
    return b"@%019d" % due


class Timetable:
    """Times are nanoseconds of the machine's monotonic clock, which all of its processes share."""

    def __init__(self) -> None:
        self._due: list[tuple[int, int, int, int, Callable[[int, bool], None]]] = []
        self._order = itertools.count()

    def add(self, first: int, count: int, per_second: int, send: Callable[[int, bool], None]) -> None:
        """`send` gets each token's time, and whether it is the last."""
        heapq.heappush(self._due, (first, next(self._order), count, 1000 * MILLISECOND // per_second, send))

    def run(self) -> float | None:
        """Send what is due. Returns the seconds until more is, or None if nothing is left."""
        queue, now = self._due, time.monotonic_ns()
        while queue and queue[0][0] <= now:
            due, order, left, gap, send = queue[0]
            if left > 1:
                heapq.heapreplace(queue, (due + gap, order, left - 1, gap, send))
            else:
                heapq.heappop(queue)
            send(due, left == 1)
        return max(0, queue[0][0] - time.monotonic_ns()) / 1e9 if queue else None
