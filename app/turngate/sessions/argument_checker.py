"""Checks schemas and arguments. Checks that may be slow run in processes, which start when first needed."""

import asyncio
import logging
import signal
from asyncio.subprocess import Process
from collections.abc import Iterable

from msgspec import Raw

from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import decode
from turngate.protocol.schema import json_schema
from turngate.protocol.tools import NO_PARAMETERS, Tool
from turngate.rpc.python_process import start_module, stop_process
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

    async def check_arguments(self, owner: str, schema: Raw, arguments: Raw) -> str | None:
        """The first thing wrong with the arguments, or None."""
        if json_schema.is_quickly_valid(schema, arguments):
            return None
        try:
            return await self._run(owner, b"[%b,%b]\n" % (schema, arguments))
        except TurngateError:
            return "/: they could not be checked"

    async def check_schemas(self, owner: str, tools: Iterable[Tool]) -> None:
        """Raise `invalid_tools` if the arguments of one of these tools could not be checked in full."""
        for tool in tools:
            if tool.schema == NO_PARAMETERS:
                continue
            if problem := await self.schema_problem(owner, tool.schema):
                raise TurngateError("invalid_tools", json_schema.refusal(tool.name, problem))

    async def schema_problem(self, owner: str, schema: Raw) -> str | None:
        """Why nothing could be checked in full against this schema, or None."""
        if not json_schema.is_quickly_enforceable(schema):
            return await self._run(owner, b"[%b]\n" % schema)
        await asyncio.sleep(0)  # Many quick checks in a row would hold up other sessions.
        return None

    async def _run(self, owner: str, request: bytes) -> str | None:
        """An owner uses one process at a time."""
        async with self._owners.hold(owner), self._slots:
            self._idle = [process for process in self._idle if process.returncode is None]
            process = None
            try:
                process = self._idle.pop() if self._idle else await start_module(json_schema.__name__)
                problem = await _ask(process, request)
                self._idle.append(process)
                return problem
            except (EOFError, OSError, RuntimeError) as error:
                if process and await stop_process(process) == -signal.SIGPROF:
                    return "/: too large to check"
                logger.warning("a check against a tool's schema failed: %r", error)
                raise TurngateError("unavailable", "the schema could not be checked") from None
            except asyncio.CancelledError:
                if process:
                    await stop_process(process)
                raise

    async def close(self) -> None:
        while self._idle:
            await stop_process(self._idle.pop())


async def _ask(process: Process, request: bytes) -> str | None:
    assert process.stdin is not None
    assert process.stdout is not None
    process.stdin.write(request)
    async with asyncio.timeout(TIMEOUT):
        problem: str | None = decode(await process.stdout.readuntil())
    return problem
