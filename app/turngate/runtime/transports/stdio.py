"""Standard input and output on the event loop, whether they are pipes, sockets, terminals or files."""

import asyncio
import contextlib
import os
import stat
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator

import msgspec

from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.protocol.utils.give_way import give_way
from turngate.rpc.lines import LineSplitter, Oversized
from turngate.runtime.transports.fair_queue import FairQueue

READ_BYTES = 256 * 1024
STREAM_BACKLOG = 256 * 1024
"""Unwritten bytes at which the model stream of a transport with one flow pauses."""
IN_ORDER_BYTES = 64 * 1024
"""Unwritten bytes that leave in the order written. Past them, the flows take turns."""
REPLY_BACKLOG = 2 * MAX_MESSAGE_BYTES
"""Unwritten bytes at which requests are no longer read."""
EXIT_TIMEOUT = 4.0
"""How long the last records wait for a client that has closed stdin and reads nothing."""


class _Descriptors(msgspec.Struct):
    input: int = 0
    output: int = 1


_streams = _Descriptors()


def hide_standard_streams() -> None:
    """Keep the protocol from other code and its children: they read nothing, and print to standard error."""
    _streams.input, _streams.output = os.dup(0), os.dup(1)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr


@contextlib.contextmanager
def _non_blocking(fd: int) -> Iterator[None]:
    """A terminal is shared with the shell, so the mode is put back. Files never block, and are left alone."""
    mode = os.fstat(fd).st_mode
    was_blocking = os.get_blocking(fd)
    if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or os.isatty(fd):
        os.set_blocking(fd, False)
    try:
        yield
    finally:
        os.set_blocking(fd, was_blocking)


@contextlib.contextmanager
def standard_streams(*, read: bool) -> Iterator["StdoutWriter"]:
    with _non_blocking(_streams.output), _non_blocking(_streams.input) if read else contextlib.nullcontext():
        yield StdoutWriter()


async def input_lines() -> AsyncGenerator[bytes | Oversized, None]:
    """Each line of standard input. Nothing more is read while the caller is busy."""
    loop, splitter, readable = asyncio.get_running_loop(), LineSplitter(), asyncio.Event()
    while True:
        try:
            chunk = os.read(_streams.input, READ_BYTES)
        except BlockingIOError:
            readable.clear()
            loop.add_reader(_streams.input, readable.set)
            try:
                await readable.wait()
            finally:
                loop.remove_reader(_streams.input)
            continue
        except OSError:
            chunk = b""
        for line in splitter.feed(chunk) if chunk else splitter.finish():
            await give_way(0 if isinstance(line, Oversized) else len(line))
            yield line
        if not chunk:
            return
        await asyncio.sleep(0)


async def serve_lines(
    output: "StdoutWriter",
    handle: Callable[[bytes | Oversized], Awaitable[None]],
    until: asyncio.Event | None = None,
) -> None:
    """Give each input line to `handle`, until the client closes either stream or `until` is set."""

    async def read() -> None:
        async with contextlib.aclosing(input_lines()) as lines:
            async for line in lines:
                await handle(line)
                await output.wait_for_room(REPLY_BACKLOG)

    ends = (event.wait() for event in (output.closed, until) if event)
    tasks = [asyncio.create_task(work) for work in (read(), *ends)]
    try:
        for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
            task.result()
    finally:
        for task in tasks:
            task.cancel()


class StdoutWriter:
    """Standard output. All that is written in one pass of the event loop leaves in one system call."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._unwritten = bytearray()
        self._backlog = FairQueue()
        self._flush_due = False
        self._blocked = False
        self._progress = asyncio.Event()
        self.closed = asyncio.Event()
        """Set once the reader has gone. What is written after that is dropped."""

    @property
    def unwritten_lines(self) -> int:
        return sum(data.count(b"\n") for data in (self._unwritten, *self._backlog))

    def write(self, data: bytes, flow: str | None = None) -> None:
        """While the reader is behind, what one flow writes may overtake what another wrote before."""
        if len(self._unwritten) < IN_ORDER_BYTES:
            self._unwritten += data
        else:
            self._backlog.put(flow, data)
        if not self._flush_due:
            self._flush_due = True
            self._loop.call_soon(self._flush)

    async def wait_for_room(self, backlog: int = STREAM_BACKLOG) -> None:
        """Wait until at most `backlog` bytes are unwritten."""
        while len(self._unwritten) + self._backlog.size > backlog:
            await self.wait_for_progress()

    async def wait_for_flow(self, flow: str | None) -> None:
        """Wait until the flow has no backlog. So a slow stream does not wait for fast ones."""
        while self._backlog.holds(flow):
            await self.wait_for_progress()

    async def wait_for_progress(self) -> None:
        """Wait until the reader takes something."""
        self._progress.clear()
        await self._progress.wait()

    async def drain(self, timeout: float | None) -> None:
        """Write what is left, unless the reader takes nothing for `timeout` seconds."""
        with contextlib.suppress(TimeoutError):
            while self._unwritten:
                async with asyncio.timeout(timeout):
                    await self.wait_for_progress()

    def _flush(self) -> None:
        try:
            while self._unwritten:
                del self._unwritten[: os.write(_streams.output, self._unwritten)]
                while self._backlog.size and len(self._unwritten) < IN_ORDER_BYTES:
                    self._unwritten += self._backlog.take()
                self._progress.set()
        except BlockingIOError:
            pass
        except OSError:
            self._unwritten, self._backlog = bytearray(), FairQueue()
            self._progress.set()
            self.closed.set()
        self._flush_due = bool(self._unwritten)
        if self._flush_due and not self._blocked:
            self._loop.add_writer(_streams.output, self._flush)
        elif self._blocked and not self._flush_due:
            self._loop.remove_writer(_streams.output)
        self._blocked = self._flush_due
