"""One supervised subprocess that speaks in lines.

It runs in a process group of its own, led by a watchdog. The watchdog is a shell that reads from a pipe
whose other end only the gateway holds. However the gateway ends, that pipe closes, and the watchdog removes
the key files and kills the group. The watchdog is reaped last, so the group's id cannot have been reused
by the time it is signalled.
"""

import asyncio
import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from turngate.protocol.errors import StartupError, TurngateError
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.rpc.pipes import PipeReader, PipeWriter, wide_pipe

STOP_GRACE = 2.0
"""Seconds between closing stdin and SIGTERM, and again before SIGKILL."""
EXIT_GRACE = 5.0
"""Seconds that a process which closed a pipe is given to exit, so that its status can be reported."""
STDERR_TAIL_BYTES = 8 * 1024
MAX_WRITE_BUFFER = 8 * MAX_MESSAGE_BYTES
SMALL_LINE_RESERVE = 1024 * 1024
"""The part of the write buffer that large lines leave free, so that an interrupt still fits."""

_SMALL_LINE_BYTES = 4096
_STDOUT_CHUNK_BYTES = 192 * 1024
"""What one pass of the event loop reads. A socket is sent that much in one message, so it can keep up."""
_CHUNK_BYTES_PER_STREAM = 2 * 1024
"""With hundreds of streams a pass reads more, or a gateway that is behind would send each token by itself."""
_STDERR_CHUNK_BYTES = 64 * 1024
_STDERR_INTERVAL = 0.01
"""Seconds between reads of stderr, so that a flood there slows the process and not the gateway."""
_WATCHDOG = """trap '' TERM HUP INT; read _; rm -f -- "$@"; kill -s TERM 0; sleep 2; kill -s KILL 0"""


@dataclass(frozen=True)
class Launch:
    command: Sequence[str]
    env: Mapping[str, str]
    """The whole environment: nothing else is inherited."""
    cwd: Path
    key_files: Mapping[Path, str] = field(default_factory=dict)
    """Files with credentials that the process reads, and their text. The watchdog removes them."""
    on_stderr: Callable[[bytes], None] = lambda chunk: None
    pass_fds: Sequence[int] = ()


class ChildProcess:
    """Starts at once, or raises `StartupError`. Whatever happens next, its owner calls `stop`.

    `on_exit` is called at most once, with a phrase such as "exited with status 1", after the last output.
    `streams` counts the streams, such as running turns, that share its output.
    """

    def __init__(
        self,
        launch: Launch,
        on_output: Callable[[bytes], None],
        on_exit: Callable[[str], None],
        streams: Callable[[], int] = lambda: 1,
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._on_exit: Callable[[str], None] | None = on_exit
        self._tail = b""
        self._on_stderr = launch.on_stderr
        self._exited = asyncio.Event()
        self._stopping: asyncio.Task[None] | None = None
        try:
            stdin, stdout, stderr = self._spawn(launch)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise StartupError(f"cannot run '{launch.command[0]}': {cause}") from None
        self.pid = self._child.pid
        self._stdin = PipeWriter(stdin, self._pipe_closed)
        self._stdout = PipeReader(
            stdout,
            lambda: max(_STDOUT_CHUNK_BYTES, streams() * _CHUNK_BYTES_PER_STREAM),
            on_output,
            self._pipe_closed,
        )
        self._stderr = PipeReader(stderr, lambda: _STDERR_CHUNK_BYTES, self._keep_tail, lambda: None)
        threading.Thread(target=self._await_exit, name=f"wait-{self.pid}", daemon=True).start()

    @property
    def stderr_tail(self) -> str:
        """The last of what it wrote to stderr. It may hold anything, so it is for the operator alone."""
        return self._tail.decode(errors="replace")

    def write(self, line: bytes) -> None:
        """Send one line, LF included, or raise `too_large` or `unavailable` having sent none of it."""
        size = len(line)
        if size > MAX_MESSAGE_BYTES:
            raise TurngateError(
                "too_large", f"a runtime frame of {size} bytes is over the {MAX_MESSAGE_BYTES} byte cap"
            )
        reserve = SMALL_LINE_RESERVE if size > _SMALL_LINE_BYTES else 0
        if self._stdin.buffered + size + reserve > MAX_WRITE_BUFFER:
            raise TurngateError("unavailable", "the runtime is not keeping up with its input")
        self._stdin.write(line)
        self._stdout.stop_batching()

    def pause(self, paused: bool) -> None:
        if self._stopping is None:
            self._stdout.pause(paused)

    def kill(self) -> None:
        if self._stopping is None:
            self._signal(signal.SIGKILL)

    async def stop(self) -> None:
        """Close stdin, then SIGTERM, then SIGKILL the group, and reap. Goes on even if cancelled."""
        if self._stopping is None:
            self._on_exit = None
            self._stdout.pause(False)
            self._stopping = self._loop.create_task(self._stop())
        await asyncio.shield(self._stopping)

    def _spawn(self, launch: Launch) -> tuple[int, int, int]:
        with contextlib.ExitStack() as child_ends, contextlib.ExitStack() as on_failure:

            def keep(ours: int, other: int) -> tuple[int, int]:
                on_failure.callback(os.close, ours)
                child_ends.callback(os.close, other)
                return ours, other

            self._watchdog_pipe, watched = keep(*reversed(os.pipe()))
            stdin, child_stdin = keep(*reversed(wide_pipe()))
            stdout, child_stdout = keep(*wide_pipe())
            stderr, child_stderr = keep(*os.pipe())
            self._watchdog = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHDOG, "watchdog", *launch.key_files],
                stdin=watched,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={"PATH": launch.env.get("PATH", "") + os.pathsep + os.defpath},
                cwd="/",
                process_group=0,
            )
            on_failure.callback(self._watchdog.wait)
            on_failure.callback(self._watchdog.kill)
            self._child = subprocess.Popen(
                launch.command,
                stdin=child_stdin,
                stdout=child_stdout,
                stderr=child_stderr,
                env=launch.env,
                cwd=launch.cwd,
                pass_fds=launch.pass_fds,
                process_group=self._watchdog.pid,
            )
            on_failure.pop_all()
        return stdin, stdout, stderr

    def _keep_tail(self, chunk: bytes) -> None:
        self._tail = (self._tail + chunk)[-STDERR_TAIL_BYTES:]
        self._on_stderr(chunk)
        self._stderr.pause(True)
        self._loop.call_later(_STDERR_INTERVAL, self._stderr.pause, False)

    def _await_exit(self) -> None:
        status = self._child.wait()
        with contextlib.suppress(RuntimeError):  # The event loop may have closed.
            self._loop.call_soon_threadsafe(self._child_exited, status)

    def _child_exited(self, status: int) -> None:
        self._exited.set()
        self._stderr.drain()
        self._stdout.drain()
        self._report(f"exited with status {status}" if status >= 0 else f"was killed by signal {-status}")

    def _pipe_closed(self) -> None:
        self._loop.call_later(EXIT_GRACE, self._report, "closed its pipes")

    def _report(self, what: str) -> None:
        on_exit, self._on_exit = self._on_exit, None
        if on_exit is not None:
            on_exit(what)

    async def _stop(self) -> None:
        try:
            self._stdin.close()
            if not await self._exits_in_time():
                self._signal(signal.SIGTERM)
                await self._exits_in_time()
        finally:
            self._signal(signal.SIGKILL)
            os.close(self._watchdog_pipe)
        await self._exits_in_time()
        self._stdout.close()
        self._stderr.close()
        await asyncio.to_thread(self._watchdog.wait)

    async def _exits_in_time(self) -> bool:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._exited.wait(), STOP_GRACE)
        return self._exited.is_set()

    def _signal(self, number: signal.Signals) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._watchdog.pid, number)
        # A child that has made a process group of its own is not reached by the signal above.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if self._child.returncode is None and os.getpgid(self.pid) == self.pid:
                os.killpg(self.pid, number)
