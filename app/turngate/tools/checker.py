"""The processes that run those checks of arguments which may be slow. They start when first needed."""

import asyncio
import contextlib
import logging
import os
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process

from msgspec import Raw

from turngate.protocol import json_schema
from turngate.protocol.jsonio import decode
from turngate.store.quotas import OwnerLocks

logger = logging.getLogger(__name__)

MAX_PROCESSES = 4
TIMEOUT = 30
"""Seconds on the clock. A check that is at work reaches its limit of CPU time long before."""


class ArgumentChecker:
    def __init__(self) -> None:
        self._owners = OwnerLocks()
        self._slots = asyncio.Semaphore(MAX_PROCESSES)
        self._idle: list[Process] = []

    async def check(self, owner: str, schema: Raw, arguments: Raw) -> str | None:
        """The first thing wrong with the arguments, or None. An owner uses one process at a time."""
        async with self._owners.hold(owner), self._slots:
            self._idle = [process for process in self._idle if process.returncode is None]
            process = None
            try:
                process = self._idle.pop() if self._idle else await _start()
                problem = await _ask(process, b"[%b,%b]\n" % (schema, arguments))
                self._idle.append(process)
                return problem
            except (EOFError, OSError, RuntimeError) as error:
                if process and await _stop(process) == -signal.SIGPROF:
                    return "/: too large to check"
                logger.warning("the check of a tool call's arguments failed: %r", error)
                return "/: they could not be checked"
            except asyncio.CancelledError:
                if process:
                    await _stop(process)
                raise

    async def close(self) -> None:
        while self._idle:
            await _stop(self._idle.pop())


async def _start() -> Process:
    """The process gets none of the gateway's secrets, and exits when the gateway's end of its pipe closes."""
    command = (sys.executable, "-P", "-m", json_schema.__name__)
    libraries = {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
    environment = libraries | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment, start_new_session=True
    )


async def _ask(process: Process, request: bytes) -> str | None:
    assert process.stdin is not None
    assert process.stdout is not None
    process.stdin.write(request)
    async with asyncio.timeout(TIMEOUT):
        problem: str | None = decode(await process.stdout.readuntil())
    return problem


async def _stop(process: Process) -> int:
    with contextlib.suppress(ProcessLookupError):
        process.kill()
    return await process.wait()
