"""All that we assume about aiohttp beyond its documentation.

`pyproject.toml` caps aiohttp's version for this reason. A test of the same name fails when
a new version behaves differently, or no longer needs this.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import aiohttp

Take = Callable[[bytes], bool]
"""Returns whether it has dealt with the bytes. It runs inside aiohttp's parser, and must not raise."""

_takers: dict[aiohttp.StreamReader, Take] = {}


class _OfferingReader(aiohttp.StreamReader):
    __slots__ = ()

    def feed_data(self, data: bytes, size: int = 0) -> Any:
        if self._waiter and not self._waiter.done() and _takers[self](data):
            return False
        return super().feed_data(data)

    def begin_http_chunk_receiving(self) -> None:
        """Only `readchunk` needs to know where a chunk begins and ends, and each end would wake the task."""

    end_http_chunk_receiving = begin_http_chunk_receiving


@contextmanager
def offering(response: aiohttp.ClientResponse, take: Take) -> Iterator[None]:
    """While a task waits in `readany`, offer what arrives to `take` first. The task gets what that refuses.

    This also ends `sock_read`, which sets a new timer for every read. The caller must notice silence itself.
    """
    content, connection = response.content, response.connection
    if connection is None or connection.protocol is None:  # The whole body has come.
        yield
        return
    connection.protocol.read_timeout = None
    _takers[content], content.__class__ = take, _OfferingReader
    try:
        yield
    finally:
        content.__class__, content._http_chunk_splits = aiohttp.StreamReader, deque()
        del _takers[content]


def read_after_break(content: aiohttp.StreamReader) -> bytes:
    """The bytes that arrived before the connection broke, which aiohttp hides behind its exception."""
    content.set_exception(None)  # type: ignore[arg-type]
    content.feed_eof()
    return content.read_nowait()
