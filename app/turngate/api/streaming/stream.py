"""One open WebSocket or event stream, and the task that writes to it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from starlette.requests import ClientDisconnect
from starlette.types import Message, Send

from turngate.access.caller import Caller
from turngate.access.fair_share import BYTES_PER_MICROSECOND, MESSAGE_COST, FairShare
from turngate.api.streaming.unread import Unread
from turngate.protocol.errors import Closing, InternalError
from turngate.sessions.log.feed import FeedClosedError

logger = logging.getLogger(__name__)

Work = Callable[[], Coroutine[Any, Any, None]]

_MOST_UNPAID = 16 * MESSAGE_COST
"""Sends are charged to their user's share of the event loop once their cost adds up to this."""


class Stream:
    __slots__ = ("_send", "_share", "_unpaid", "_writer", "blocked_ticks", "caller", "ending", "unread")

    def __init__(self, caller: Caller, unread: Unread, send: Send, share: FairShare) -> None:
        self.caller = caller
        self.unread = unread
        self.blocked_ticks = 0
        """At least 1 while a write waits for the client. `Streams.watch` counts it up."""
        self.ending: FeedClosedError | None = None
        self._send = send
        self._share = share
        self._unpaid = 0
        self._writer: asyncio.Task[object] | None = None

    async def send(self, message: Message) -> None:
        """Raises `ClientDisconnect`."""
        self.blocked_ticks = self.blocked_ticks or 1
        try:
            await self._send(message)
        except (OSError, RuntimeError):  # ASGI servers raise either on a connection that has closed.
            raise ClientDisconnect from None
        self.blocked_ticks = 0
        size = len(message.get("text") or message.get("body") or "")
        self._unpaid += MESSAGE_COST + size // BYTES_PER_MICROSECOND
        if self._unpaid >= _MOST_UNPAID:  # A send to a fast client never waits, however many follow it.
            cost, self._unpaid = self._unpaid, 0
            await self._share.spend(self.caller.user or self, cost)

    async def write(self, message: Message, size: int) -> None:
        """Like `send`, but raises `FeedClosedError` past the user's limit on unread bytes."""
        with self.unread.writing(size, size):
            await self.send(message)

    def write_text(self, text: str) -> Awaitable[None]:
        size = len(text) if text.isascii() else len(text.encode())
        return self.write({"type": "websocket.send", "text": text}, size)

    async def run(self, writer: Work) -> FeedClosedError | None:
        """Write until the source or the gateway ends the stream, and return why. None if the client left."""
        self._writer = asyncio.current_task()
        try:
            if self.ending is None:
                await writer()
        except FeedClosedError as closed:
            self.ending = closed.with_traceback(None)  # The traceback holds the frames that were not sent.
        except ClientDisconnect:
            pass
        except asyncio.CancelledError:
            if self.ending is None or self._writer is None or self._writer.uncancel():
                raise
        except Exception:
            logger.exception("a stream failed")
            self.ending = FeedClosedError(Closing.INTERNAL, InternalError().detail)
        finally:
            self._writer = None
        return self.ending

    async def run_until(self, writer: Work, *others: Work) -> FeedClosedError | None:
        """Like `run`, but in a task, beside `others`. The first to finish stops the rest."""
        tasks = [asyncio.create_task(self.run(writer)), *(asyncio.create_task(work()) for work in others)]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        for task in done:
            task.result()
        return self.ending

    def end(self, code: Closing, reason: str) -> None:
        if self.ending is None:
            self.ending = FeedClosedError(code, reason)
            if self._writer:
                self._writer.cancel()
