"""Bounds the memory that one user's streams hold for clients that have stopped reading.

A stream writes one message at a time, but a message may be `MAX_MESSAGE_BYTES` long, and a user has many
streams. The server buffers a whole message, and accepts the next only when the client has read nearly all of
it. So a large message counts until the next is accepted, or until the connection's buffer is empty, which may
be after its stream has ended. A mounted gateway cannot see that buffer. There the message counts until the
stream ends, or until a silent client would have been disconnected.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from turngate.protocol.errors import Closing
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.sessions.log.feed import FeedClosedError

MAX_UNREAD_BYTES = 8 * MAX_MESSAGE_BYTES
UNCOUNTED_BYTES = 256 * 1024
"""For writes up to this size, `sockets_per_user` is limit enough."""


class Unread:
    """One stream's share. The operator's is not counted."""

    __slots__ = ("_buffered_at", "_exempt", "_total", "_writing", "buffered", "connection", "user")

    def __init__(
        self, total: "UnreadBytes", user: str | None, connection: asyncio.WriteTransport | None
    ) -> None:
        self.user = user
        self.connection = connection
        self.buffered = 0
        """The size of the last message, if it counts."""
        self._total = total
        self._writing = 0
        self._buffered_at = 0.0
        self._exempt = False

    def size(self) -> int:
        if self.connection is None:
            gone = time.monotonic() - self._buffered_at > self._total.connection_timeout
        else:
            gone = not self.connection.get_write_buffer_size()
        return self._writing + (0 if gone else self.buffered)

    def exempt(self) -> None:
        """Lift the limit, before a step that the client must hear of. Raises `FeedClosedError` if past it."""
        if self.user is not None and not self._exempt:
            self._total.admit(self, 0)
            self._exempt = True

    @contextmanager
    def writing(self, size: int, last: int) -> Iterator[None]:
        """Send messages of `size` bytes in all, the `last` included. Raises `FeedClosedError` for no room."""
        if self.user is None or size <= UNCOUNTED_BYTES:
            size = last = 0
        elif not self._exempt:
            self._total.admit(self, size)
        self._writing += size
        try:
            yield
        except BaseException:  # Any of the messages may be the last one that the server took.
            self.buffered = max(self.buffered, size)
            raise
        else:
            self.buffered = last if last > UNCOUNTED_BYTES else 0
        finally:
            self._writing -= size
            self._buffered_at = time.monotonic()


class UnreadBytes:
    def __init__(self, connection_timeout: float) -> None:
        self.connection_timeout = connection_timeout
        """Seconds after which a connection whose client takes no bytes is gone."""
        self._by_user: dict[str | None, set[Unread]] = {}
        self._ended: set[Unread] = set()

    def admit(self, stream: Unread, size: int) -> None:
        streams = self._by_user.setdefault(stream.user, set())
        streams.add(stream)
        if size + sum(each.size() for each in streams) > MAX_UNREAD_BYTES:
            reason = f"this user's streams have over {MAX_UNREAD_BYTES} bytes unread; reconnect with after"
            raise FeedClosedError(Closing.TRY_AGAIN, reason)

    def ended(self, stream: Unread) -> None:
        if stream.connection is not None and stream.size():
            self._ended.add(stream)
            return
        streams = self._by_user.get(stream.user, set())
        streams.discard(stream)
        if not streams:
            self._by_user.pop(stream.user, None)

    def sweep(self) -> None:
        """Forget the ended streams whose connections have since been emptied or lost."""
        ended, self._ended = self._ended, set()
        for stream in ended:
            self.ended(stream)
