"""Measures a sandbox from outside. Each coroutine returns only to say which limit was passed."""

import asyncio
import contextlib
import os
import re
import time
from collections.abc import Sequence

from turngate.drivers.confined_folder import ConfinedFolder
from turngate.drivers.sandbox.isolation import Isolation
from turngate.settings import Limits

PROCESS_INTERVAL = 0.25
DISK_INTERVAL = 1.0
"""Seconds between measurements. Many files lengthen it, so that measuring takes at most a tenth of a core."""

_FIELD = re.compile(rb"^(RssAnon|RssShmem|VmSwap|Threads):\s+(\d+)", re.MULTILINE)


async def watch_processes(proc: int, limits: Limits) -> str:
    """`proc` is a descriptor of the sandbox's own `/proc`."""
    while True:
        tasks, memory = await asyncio.to_thread(_measure_processes, os.dup(proc))
        if tasks > limits.sandbox_processes:
            return f"it passed sandbox_processes ({limits.sandbox_processes})"
        if memory > limits.sandbox_memory_bytes:
            return f"it passed sandbox_memory_bytes ({limits.sandbox_memory_bytes})"
        await asyncio.sleep(PROCESS_INTERVAL)


async def watch_disk(isolation: Isolation, folders: Sequence[ConfinedFolder], limit: int) -> str:
    """A sandbox that starts over the limit may run, so that it can delete files, but it may hardly grow."""
    allowed = None
    while True:
        began = time.monotonic()
        try:
            lasting = await asyncio.to_thread(lambda: sum(folder.size() for folder in folders))
            size = lasting + await asyncio.to_thread(isolation.temporary.size)
        except OSError as error:
            return f"its files cannot be measured: {error.strerror}"
        isolation.on_size(lasting)
        allowed = allowed or (limit if size <= limit else min(size + limit // 16, 4 * limit))
        if size > allowed:
            return f"its files passed sandbox_disk_bytes ({limit})"
        allowed = min(allowed, max(limit, size + limit // 16))
        await asyncio.sleep(max(DISK_INTERVAL, 10 * (time.monotonic() - began)))


def _measure_processes(proc: int) -> tuple[int, int]:
    """The processes and threads, and their bytes of memory that no file backs. Closes `proc`."""
    tasks = memory = 0
    try:
        for pid in filter(str.isdigit, os.listdir(proc)):
            with (
                contextlib.suppress(OSError),
                open(os.open(f"{pid}/status", os.O_RDONLY, dir_fd=proc), "rb") as file,
            ):
                fields = {name: int(value) for name, value in _FIELD.findall(file.read())}
                tasks += fields.pop(b"Threads", 1)
                memory += 1024 * sum(fields.values())
    finally:
        os.close(proc)
    return tasks, memory
