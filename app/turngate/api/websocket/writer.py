"""Writes a session's log to one WebSocket, in order and at the client's pace."""

import asyncio
import contextlib
from collections.abc import Coroutine, Generator
from typing import Any

from starlette.types import Send

from turngate.api.streaming.streams import Stream
from turngate.api.streaming.unread import UNCOUNTED_BYTES
from turngate.api.websocket.frames import MAX_BATCH_BYTES, array_of, batched
from turngate.sessions.session import Session

CLOSED = (OSError, RuntimeError)
"""What an ASGI server raises on a write to a socket that has closed, which its reader is about to learn."""


class SocketWriter:
    """With `at_once`, a commit's frames are written from within the commit unless the socket is full.

    That spares a task switch for every token. It runs `send` outside the socket's task, which is safe on our
    own server but not under somebody else's middleware.
    """

    __slots__ = ("_at_once", "_batch", "_held", "_send", "_stream", "_unfinished")

    def __init__(self, stream: Stream, send: Send, *, batch: bool, at_once: bool) -> None:
        self._stream = stream
        self._send = send
        self._batch = batch
        self._at_once = at_once
        self._held: asyncio.Event | None = None
        self._unfinished: asyncio.Task[None] | None = None

    def hold(self) -> None:
        """Write no new frame until `release`."""
        self._held = asyncio.Event()

    def release(self) -> None:
        if self._held:
            self._held.set()
            self._held = None

    async def pump(self, session: Session, after: int) -> None:
        """Raises `FeedClosedError`, or one of `CLOSED`."""
        stream, send = self._stream, self._send
        with session.subscribe(after, self._write_at_once if self._at_once else None) as subscription:
            while True:
                frames = await subscription.next()
                with stream.unread.writing(sum(map(len, frames)), len(frames[-1])):
                    if self._unfinished:
                        await self._unfinished
                    if self._held:
                        await self._held.wait()
                    for data in batched(frames) if self._batch else frames:
                        stream.blocked = 1
                        await send({"type": "websocket.send", "text": data.decode()})
                stream.blocked = 0
                del frames, data

    def _write_at_once(self, frames: list[bytes], size: int) -> bool:
        if self._held or self._unfinished or size > UNCOUNTED_BYTES or self._stream.unread.buffered:
            return False
        if len(frames) == 1:
            data = frames[0]
        elif self._batch and size + len(frames) < MAX_BATCH_BYTES:
            data = array_of(frames)
        else:
            return False
        sending: Any = self._send({"type": "websocket.send", "text": data.decode()})
        try:
            waiting_for = sending.send(None)
        except StopIteration:
            return True
        except Exception:  # not in the commit's task: the pump meets it again, in the socket's own
            return False
        self._stream.blocked = 1
        self._unfinished = asyncio.create_task(self._finish(_Begun(sending, waiting_for)))
        return True

    async def _finish(self, sending: "_Begun") -> None:
        """Ends when the client has read enough, or has gone."""
        with contextlib.suppress(*CLOSED):
            await sending
        self._stream.blocked, self._unfinished = 0, None


class _Begun:
    """The rest of a coroutine that was run up to its first wait, as in Python 3.12's eager tasks."""

    def __init__(self, coroutine: Coroutine[Any, Any, None], waiting_for: Any) -> None:
        self._coroutine = coroutine
        self._waiting_for = waiting_for

    def __await__(self) -> Generator[Any, None, None]:
        with contextlib.closing(self._coroutine):
            yield self._waiting_for
            yield from self._coroutine.__await__()
