"""Tells a file's kind from its bytes, without holding up the event loop."""

import asyncio
import logging
import signal

import msgspec

from turngate.files import readers
from turngate.files.readers import Reading
from turngate.protocol.conversation.content import image_type
from turngate.protocol.conversation.uploads import chunks_of
from turngate.protocol.errors import TurngateError
from turngate.rpc.python_process import start_module, stop_process
from turngate.store.quotas import OwnerLocks

logger = logging.getLogger(__name__)

MAX_PROCESSES = 4
TIMEOUT = 45
"""Seconds on the clock, the wait for a process included."""


class FileInspector:
    def __init__(self) -> None:
        self._owners = OwnerLocks()
        self._slots = asyncio.Semaphore(MAX_PROCESSES)

    async def inspect(self, owner: str, data: bytes) -> Reading:
        """An owner uses one process at a time."""
        if not data:
            return Reading(problem="is empty")
        if media_type := image_type(data):
            return Reading(media_type)
        try:
            async with asyncio.timeout(TIMEOUT), self._owners.hold(owner), self._slots:
                return await _read_in_process(data)
        except (OSError, RuntimeError, msgspec.DecodeError) as error:
            logger.warning("a file could not be read: %r", error)
            raise TurngateError("unavailable", "the file could not be read just now", retry_after=5) from None


async def _read_in_process(data: bytes) -> Reading:
    process = await start_module(readers.__name__)
    assert process.stdin is not None
    assert process.stdout is not None
    try:
        for chunk in chunks_of(data):
            process.stdin.write(chunk)
            await process.stdin.drain()
            await asyncio.sleep(0)
        process.stdin.close()
        answer = await process.stdout.read()
        if await process.wait() == -signal.SIGPROF:
            return Reading(problem=f"takes over {readers.MAX_CPU_SECONDS} seconds to read")
        return msgspec.json.decode(answer, type=Reading)
    finally:
        await stop_process(process)
