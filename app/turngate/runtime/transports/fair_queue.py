"""Fair queueing, so that one session's backlog of output does not hold up another's tokens."""

import heapq
import itertools
from collections.abc import Iterator


class FairQueue:
    """Each flow keeps its own order, and all flows that have something waiting get equal shares of bytes."""

    def __init__(self) -> None:
        self.size = 0
        """Bytes waiting."""
        self._heap: list[tuple[float, int, str | None, bytes]] = []
        self._arrivals = itertools.count()
        self._served = 0.0
        """Each waiting flow's share of the bytes taken so far. A piece is due when this reaches its tag."""
        self._last_tags: dict[str | None, float] = {}

    def __iter__(self) -> Iterator[bytes]:
        return (data for *_, data in self._heap)

    def holds(self, flow: str | None) -> bool:
        return flow in self._last_tags

    def put(self, flow: str | None, data: bytes) -> None:
        if data:
            tag = self._last_tags[flow] = self._last_tags.get(flow, self._served) + len(data)
            heapq.heappush(self._heap, (tag, next(self._arrivals), flow, data))
            self.size += len(data)

    def take(self) -> bytes:
        tag, _, flow, data = heapq.heappop(self._heap)
        self._served += len(data) / len(self._last_tags)
        if self._last_tags[flow] == tag:
            del self._last_tags[flow]
        self.size -= len(data)
        return data
