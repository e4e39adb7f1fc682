"""Running one of our own modules in a process, for work whose time or memory an input decides."""

import asyncio
import contextlib
import os
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process


async def start_module(module: str) -> Process:
    """The process gets none of the gateway's secrets. It must exit once its standard input has ended."""
    command = (sys.executable, "-P", "-m", module)
    libraries = {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
    environment = libraries | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment, start_new_session=True
    )


async def stop_process(process: Process) -> int:
    with contextlib.suppress(ProcessLookupError):
        process.kill()
    return await process.wait()
