"""Bounds the memory that one user's streams hold for clients that have stopped reading.

Each stream is a page behind at most, but a page may be one event of `MAX_MESSAGE_BYTES`, and a user has many
streams. A server takes a message whole and holds up the next until its client has read nearly all of it.
So a large message counts until the next has been taken, or until a silent client would have been dropped.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.sessions.feed import Closing, FeedClosedError

MAX_UNREAD_BYTES = 8 * MAX_MESSAGE_BYTES
UNCOUNTED_BYTES = 256 * 1024
"""For writes up to this size, `sockets_per_user` is limit enough."""


class Unread:
    """One stream's share. The operator's is not counted."""

    __slots__ = ("_buffered_at", "_total", "_writing", "buffered", "user")

    def __init__(self, total: "UnreadBytes", user: str | None) -> None:
        self.user = user
        self.buffered = 0
        """The size of the last message, if it counts."""
        self._total = total
        self._writing = 0
        self._buffered_at = 0.0

    def size(self, since: float) -> int:
        return self._writing + (self.buffered if self._buffered_at >= since else 0)

    @contextmanager
    def writing(self, size: int, last: int) -> Iterator[None]:
        """Send messages of `size` bytes in all, the `last` included. Raises `FeedClosedError` for no room."""
        if self.user is None or size <= UNCOUNTED_BYTES:
            size = last = 0
        else:
            self._total.admit(self, size)
        self._writing += size
        try:
            yield
        finally:
            self._writing -= size
        self.buffered = last if last > UNCOUNTED_BYTES else 0
        self._buffered_at = time.monotonic()


class UnreadBytes:
    def __init__(self, patience: float) -> None:
        """A connection whose client takes no bytes is gone after `patience` seconds."""
        self._patience = patience
        self._by_user: dict[str | None, set[Unread]] = {}

    def admit(self, stream: Unread, size: int) -> None:
        streams, since = self._by_user.setdefault(stream.user, set()), time.monotonic() - self._patience
        streams.add(stream)
        if size + sum(each.size(since) for each in streams) > MAX_UNREAD_BYTES:
            reason = f"this user's streams have over {MAX_UNREAD_BYTES} bytes unread; reconnect with after"
            raise FeedClosedError(Closing.TRY_AGAIN, reason)

    def forget(self, stream: Unread) -> None:
        streams = self._by_user.get(stream.user, set())
        streams.discard(stream)
        if not streams:
            self._by_user.pop(stream.user, None)
