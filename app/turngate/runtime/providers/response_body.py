"""Reads the body of a provider's response, and feeds its events to an `EventReader`."""

import asyncio
import contextlib
import time
from typing import Any

import aiohttp
from aiohttp.http import HttpProcessingError

from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.runtime.providers.aiohttp_internals import offering, read_after_break
from turngate.runtime.providers.base import Backpressure
from turngate.runtime.providers.errors import ProviderError
from turngate.runtime.providers.sse import EventReader, EventSplitter, UnreadableEvent

CLOSE_TIMEOUT = 0.1
"""How long the end of the body may follow the closing event, for the connection to be used again."""
KEEP_ALIVE_FACTOR = 2
"""A stream that sends only comments may do so for this many times as long as it may be silent."""
BACKPRESSURE_BYTES = 16 * 1024
"""How much of a stream is read between two looks at whether the client has room."""


class StreamedBody:
    """Most chunks are handled as they arrive, by `_take`, which saves waking a task for every token.

    The task gets the first chunk, the last, and one in each `BACKPRESSURE_BYTES`.
    """

    def __init__(self, response: aiohttp.ClientResponse, reader: EventReader[Any], silence: float) -> None:
        self._response = response
        self._reader = reader
        self._silence = silence
        self._splitter = EventSplitter()
        self._allowance = 0
        self._received_at = self._idle_since = 0.0
        self._closed = False
        self._failure: Exception | None = None

    async def read(self, backpressure: Backpressure) -> bool:
        """True if the closing event came; false if the body just stopped. Silence raises `TimeoutError`."""
        content, blank = self._response.content, True
        while blank and (chunk := await next_chunk(content)):
            start = chunk.lstrip()
            if start.startswith((b"{", b"[", b"<")):  # one JSON document, or a proxy's page
                return self._reader.feed(start + await read_rest(content, MAX_MESSAGE_BYTES))
            blank = not start
            self._feed(chunk)
        with offering(self._response, self._take):
            while not self._closed:
                await backpressure()
                self._allowance = BACKPRESSURE_BYTES
                chunk = await self._next_chunk()
                if self._failure:
                    raise self._failure
                if not chunk:
                    return self._finish()
                if not self._closed:
                    self._feed(chunk)
        await backpressure()
        with contextlib.suppress(OSError, aiohttp.ClientError, HttpProcessingError):
            async with asyncio.timeout(CLOSE_TIMEOUT):
                await content.wait_eof()
        return True

    async def _next_chunk(self) -> bytes:
        """One timer serves for all the chunks that `_take` gets meanwhile."""
        self._received_at = time.monotonic()
        while (left := self._received_at + self._silence - time.monotonic()) > 0:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(left):
                    return await next_chunk(self._response.content)
            if isinstance(self._response.content.exception(), TimeoutError):
                break
        raise TimeoutError

    def _take(self, chunk: bytes) -> bool:
        """Refusing a chunk that ended the stream, or made it fail, wakes the task to see that."""
        self._allowance -= len(chunk)
        if self._allowance < 0:
            return False
        try:
            self._feed(chunk)
        except Exception as failure:
            self._failure = failure
            return False
        return not self._closed

    def _feed(self, chunk: bytes) -> None:
        now = self._received_at = time.monotonic()
        if found := self._splitter.feed(chunk):
            self._idle_since = 0.0
            self._closed = any(map(self._reader.feed, found))
            return
        self._idle_since = self._idle_since or now
        if now - self._idle_since > (timeout := self._silence * KEEP_ALIVE_FACTOR):
            raise ProviderError(f"timed out: only keep-alives came for {timeout:g} s", "transient")

    def _finish(self) -> bool:
        try:
            return any(map(self._reader.feed, self._splitter.finish()))
        except UnreadableEvent:
            return False


async def next_chunk(content: aiohttp.StreamReader) -> bytes:
    """Empty at the end of the body, or of the connection."""
    try:
        return await content.readany()
    except TimeoutError:
        raise
    except (aiohttp.ClientError, HttpProcessingError, OSError):
        return read_after_break(content)


async def read_rest(content: aiohttp.StreamReader, limit: int) -> bytes:
    data = bytearray()
    while len(data) < limit and (chunk := await next_chunk(content)):
        data += chunk
    return bytes(data)
