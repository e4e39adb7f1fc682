"""Writes a session's log to one WebSocket, in order and at the client's pace."""

import asyncio
from collections.abc import Callable, Iterator

from turngate.api.streaming.stream import Stream
from turngate.api.streaming.unread import UNCOUNTED_BYTES
from turngate.sessions.session import Session

MAX_BATCH_BYTES = 256 * 1024
"""An array of frames is no larger, so that it stays within the default limit of client libraries."""


class SocketWriter:
    """With the connection's `try_send`, frames are written from within their commit if there is room.

    That saves a task switch for every token.
    """

    __slots__ = ("_batch", "_resumed", "_stream", "_try_send")

    def __init__(self, stream: Stream, try_send: Callable[[bytes], bool] | None, *, batch: bool) -> None:
        self._stream = stream
        self._try_send = try_send
        self._batch = batch
        self._resumed: asyncio.Event | None = None

    def pause(self) -> None:
        """Write no new frame until `resume`."""
        self._resumed = asyncio.Event()

    def resume(self) -> None:
        if self._resumed:
            self._resumed.set()
            self._resumed = None

    async def write_log(self, session: Session, after: int) -> None:
        """Raises `FeedClosedError` or `ClientDisconnect`."""
        stream = self._stream
        with session.subscribe(after, self._write_at_once if self._try_send else None) as subscription:
            while True:
                frames = await subscription.next()
                with stream.unread.writing(sum(map(len, frames)), len(frames[-1])):
                    if self._resumed:
                        await self._resumed.wait()
                    for data in _batched(frames) if self._batch else frames:
                        await stream.send({"type": "websocket.send", "text": data.decode()})
                del frames, data  # An idle socket should not keep its last frames.

    def _write_at_once(self, frames: list[bytes], size: int) -> bool:
        if self._resumed or size > UNCOUNTED_BYTES or self._stream.unread.buffered or not self._try_send:
            return False
        if len(frames) == 1:
            return self._try_send(frames[0])
        return self._batch and size + len(frames) < MAX_BATCH_BYTES and self._try_send(_array_of(frames))


def _array_of(frames: list[bytes]) -> bytes:
    return b"[%b]" % b",".join(frames)


def _batched(frames: list[bytes]) -> Iterator[bytes]:
    """The frames as few messages: arrays of limited size, and a frame that is larger by itself."""
    if len(frames) == 1:
        yield frames[0]
    elif sum(map(len, frames)) + len(frames) < MAX_BATCH_BYTES:
        yield _array_of(frames)
    else:
        half = len(frames) // 2
        yield from _batched(frames[:half])
        yield from _batched(frames[half:])
