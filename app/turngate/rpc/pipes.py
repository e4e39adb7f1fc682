"""Our ends of a child's pipes, served by the event loop with no task and no thread."""

import asyncio
import contextlib
import fcntl
import os
from collections import deque
from collections.abc import Callable

PIPE_BYTES = 1024 * 1024
BATCH_INTERVAL = 0.004
"""Seconds that the output of a busy process may wait to be read."""

_BUSY_READS = 16
_FULL_PIPE_BYTES = 60 * 1024
"""A chunk this large may have filled a pipe of the usual size, so waiting would block its writer."""


def wide_pipe() -> tuple[int, int]:
    """A pipe's read and write ends, holding `PIPE_BYTES` where the system allows it."""
    read_end, write_end = os.pipe()
    with contextlib.suppress(AttributeError, OSError):
        fcntl.fcntl(write_end, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
    return read_end, write_end


class PipeReader:
    """Hands over whatever has arrived, a chunk at a time. Owns `fd`.

    Waking for each of many small writes costs more than handling them. So a busy pipe is read once in each
    `BATCH_INTERVAL`. All busy pipes are read at the same moments, so that their events share a commit.
    """

    def __init__(
        self,
        fd: int,
        chunk_bytes: Callable[[], int],
        on_chunk: Callable[[bytes], None],
        on_end: Callable[[], None],
    ) -> None:
        """`chunk_bytes` gives the most that the next read may take."""
        self._loop = asyncio.get_running_loop()
        self._fd: int | None = fd
        self._chunk_bytes = chunk_bytes
        self._buffer = memoryview(bytearray())
        self._on_chunk = on_chunk
        self._on_end = on_end
        self._paused = True
        self._batch_timer: asyncio.TimerHandle | None = None
        self._reads = 0
        self._counted_since = 0.0
        os.set_blocking(fd, False)
        self.pause(False)

    def pause(self, paused: bool) -> None:
        self._paused, self._reads = paused, 0
        if self._batch_timer:
            self._batch_timer.cancel()
            self._batch_timer = None
        if self._fd is None:
            return
        if paused:
            self._loop.remove_reader(self._fd)
        else:
            self._loop.add_reader(self._fd, self._on_readable)

    def stop_batching(self) -> None:
        """Read the next output as soon as it arrives, because a reply is expected."""
        self._reads = 0
        if self._batch_timer:
            self.pause(False)

    def drain(self) -> None:
        """Hand over what the pipe holds now, paused or not, and close it."""
        budget = PIPE_BYTES
        while budget > 0 and (count := self._read()):
            budget -= count
        self.close()

    def close(self) -> None:
        if self._fd is not None:
            self.pause(True)
            os.close(self._fd)
            self._fd = None

    def _on_readable(self) -> None:
        if not self._reads:
            self._counted_since = self._loop.time()
        self._reads += 1
        count = self._read()
        if self._reads >= _BUSY_READS:
            self._reads = 0
            busy = self._loop.time() - self._counted_since < 4 * BATCH_INTERVAL
            if busy and count < _FULL_PIPE_BYTES and self._fd is not None and not self._paused:
                self._loop.remove_reader(self._fd)
                self._schedule_batch()

    def _schedule_batch(self) -> None:
        now = self._loop.time()
        self._batch_timer = self._loop.call_at(
            (now // BATCH_INTERVAL + 1.25) * BATCH_INTERVAL, self._read_batch
        )

    def _read_batch(self) -> None:
        self._schedule_batch()
        if not 0 < self._read() < _FULL_PIPE_BYTES:
            self.stop_batching()

    def _read(self) -> int:
        if self._fd is None:
            return 0
        most = min(self._chunk_bytes(), PIPE_BYTES)
        if len(self._buffer) < most:
            self._buffer = memoryview(bytearray(most))
        try:
            count = os.readv(self._fd, [self._buffer[:most]])
        except BlockingIOError:
            return 0
        if count:
            self._on_chunk(bytes(self._buffer[:count]))
        else:
            self.close()
            self._on_end()
        return count


class PipeWriter:
    """Writes at once what the pipe takes, and the rest when it has room. Owns `fd`."""

    def __init__(self, fd: int, on_broken: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._fd: int | None = fd
        self._on_broken = on_broken
        self._backlog: deque[memoryview] = deque()
        self._watching = False
        self.buffered = 0
        os.set_blocking(fd, False)

    def write(self, data: bytes) -> None:
        self._backlog.append(memoryview(data))
        self.buffered += len(data)
        if not self._watching:
            self._flush()

    def close(self) -> None:
        """Whatever is still buffered is dropped."""
        self._backlog.clear()
        self.buffered = 0
        if self._fd is not None:
            self._watch(self._fd, False)
            os.close(self._fd)
            self._fd = None

    def _flush(self) -> None:
        if self._fd is None:
            self.close()
            return
        try:
            while self._backlog:
                count = os.write(self._fd, self._backlog[0])
                self.buffered -= count
                if rest := self._backlog.popleft()[count:]:
                    self._backlog.appendleft(rest)
        except BlockingIOError:
            pass
        except OSError:
            self.close()
            self._on_broken()
            return
        self._watch(self._fd, bool(self._backlog))

    def _watch(self, fd: int, wanted: bool) -> None:
        if wanted and not self._watching:
            self._loop.add_writer(fd, self._flush)
        elif self._watching and not wanted:
            self._loop.remove_writer(fd)
        self._watching = wanted
