"""Writes a session's log to one WebSocket, in order and at the client's pace."""

import asyncio
from collections.abc import Callable

from turngate.api.streaming.stream import Stream
from turngate.api.streaming.unread import UNCOUNTED_BYTES
from turngate.api.websocket.frames import MAX_BATCH_BYTES, array_of, batched
from turngate.sessions.session import Session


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
                    for data in batched(frames) if self._batch else frames:
                        await stream.send({"type": "websocket.send", "text": data.decode()})
                del frames, data  # An idle socket should not keep its last frames.

    def _write_at_once(self, frames: list[bytes], size: int) -> bool:
        if self._resumed or size > UNCOUNTED_BYTES or self._stream.unread.buffered or not self._try_send:
            return False
        if len(frames) == 1:
            return self._try_send(frames[0])
        return self._batch and size + len(frames) < MAX_BATCH_BYTES and self._try_send(array_of(frames))
