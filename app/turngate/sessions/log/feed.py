"""Delivery of a session's stored frames to its clients.

Nothing here waits for a client. One that keeps up is handed each commit's frames; one that does not
misses the hand-over and reads the log instead, so it costs a bounded buffer and slows nobody.
"""

import asyncio
from collections.abc import Callable

from turngate.protocol.errors import Closing
from turngate.sessions.log.gaps import Gaps
from turngate.store.base import DamagedError, StoreError
from turngate.store.interfaces import Store

BUFFER_BYTES = 1024 * 1024
"""Once a client's buffer is this large, the client has to read further frames from the store."""
BUFFERED_COMMIT_BYTES = 2 * BUFFER_BYTES
"""A larger commit is handed only to a client that is waiting for it."""
PAGE_FRAMES = 4096

Take = Callable[[list[bytes], int], bool]
"""Takes frames and an upper bound on their size in bytes, and returns whether it has delivered them."""


class FeedClosedError(Exception):
    def __init__(self, code: Closing, reason: str) -> None:
        super().__init__(reason)
        self.code = code
        self.reason = reason


class Feed:
    __slots__ = ("closed", "gaps", "last_frame", "seq", "session_id", "store", "subscriptions")

    def __init__(self, store: Store, session_id: str, seq: int, gaps: Gaps) -> None:
        self.store = store
        self.gaps = gaps
        self.session_id = session_id
        self.seq = seq
        """The `seq` of the last frame that is stored."""
        self.closed: tuple[Closing, str] | None = None
        self.last_frame: bytes | None = None
        """Once the session is deleted: `session/deleted`, for clients that can no longer read the log."""
        self.subscriptions: list[Subscription] = []

    def publish(self, frames: list[bytes], size: int) -> None:
        for subscription in self.subscriptions:
            subscription.offer(self.seq, frames, size)
        self.seq += len(frames)

    def close(self, code: Closing, reason: str) -> None:
        """Clients get what they were already handed, and then the reason."""
        self.closed = self.closed or (code, reason)
        for subscription in self.subscriptions:
            subscription.wake()


class Subscription:
    """Every frame after `cursor`, once and in order. A context manager.

    While `next` waits, each commit's frames are first offered to `take`, which saves waking a task for every
    token. If it returns True they are delivered, and `next` goes on waiting.
    """

    __slots__ = ("_buffer", "_feed", "_size", "_take", "_waiter", "cursor")

    def __init__(self, feed: Feed, cursor: int, take: Take | None = None) -> None:
        self.cursor = cursor
        """The `seq` of the last frame that was delivered."""
        self._take = take
        self._feed = feed
        self._buffer: list[bytes] = []
        self._size = 0
        self._waiter: asyncio.Future[None] | None = None

    def __enter__(self) -> "Subscription":
        self._feed.subscriptions.append(self)
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._feed.subscriptions.remove(self)
        self._buffer = []

    async def next(self) -> list[bytes]:
        """The frames that are ready, at least one. Raises `FeedClosedError`. Cancelling it loses nothing."""
        feed = self._feed
        while not self._buffer:
            if feed.last_frame and self.cursor < feed.seq:
                self.cursor = feed.seq
                return [feed.last_frame]
            if feed.closed:
                raise FeedClosedError(*feed.closed)
            if self.cursor < feed.seq:
                if frames := await self._catch_up():
                    return frames
                continue
            self._waiter = asyncio.get_running_loop().create_future()
            try:
                await self._waiter
            finally:
                self._waiter = None
        frames, self._buffer, self._size = self._buffer, [], 0
        self.cursor += len(frames)
        return frames

    def offer(self, after: int, frames: list[bytes], size: int) -> None:
        if self._waiter and self._take and self.cursor == after and self._take(frames, size):
            self.cursor += len(frames)
            return
        fits = self._size < BUFFER_BYTES and (self._waiter or size <= BUFFERED_COMMIT_BYTES)
        if fits and self.cursor + len(self._buffer) == after:
            self._buffer += frames
            self._size += size
        self.wake()

    def wake(self) -> None:
        waiter, self._waiter = self._waiter, None
        if waiter and not waiter.done():
            waiter.set_result(None)

    async def _catch_up(self) -> list[bytes]:
        feed = self._feed
        await asyncio.sleep(0)  # SQLite answers without yielding, and a long replay must not hold the loop
        try:
            after = feed.gaps.skip(self.cursor)
            limit = min(feed.seq - after, PAGE_FRAMES)
            frames = await feed.store.sessions.read(feed.session_id, after, limit, BUFFER_BYTES)
        except StoreError as error:
            raise FeedClosedError(Closing.TRY_AGAIN, error.detail) from None
        except DamagedError as error:
            raise FeedClosedError(Closing.DAMAGED, error.detail) from None
        if not frames and not feed.last_frame:
            raise FeedClosedError(*feed.closed or (Closing.NOT_FOUND, "the session was deleted"))
        self.cursor = after + len(frames)
        return frames
