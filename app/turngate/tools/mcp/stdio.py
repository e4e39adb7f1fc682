"""The stdio transport, on our own supervised process.

The one in the `mcp` package reads lines of any length, and its process survives a gateway that is killed.
"""

import asyncio
import contextlib
import math
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from turngate.drivers.environment import find_program, inherited_environment
from turngate.protocol.errors import NotJsonError, TurngateError
from turngate.protocol.jsonio import parse
from turngate.rpc.lines import LineSplitter, Oversized
from turngate.rpc.process import ChildProcess, Launch
from turngate.tools.mcp.limits import MAX_RESPONSE_BYTES, OutputMeter

Streams = tuple[MemoryObjectReceiveStream[SessionMessage | Exception], MemoryObjectSendStream[SessionMessage]]


@contextlib.asynccontextmanager
async def stdio_transport(
    command: Sequence[str], env: Mapping[str, str], meter: OutputMeter, on_failure: Callable[[str, str], None]
) -> AsyncIterator[Streams]:
    """`on_failure` is given the reason, and the last of what the process wrote to stderr."""
    splitter = LineSplitter(MAX_RESPONSE_BYTES)
    # The meter bounds this queue.
    received, to_read = anyio.create_memory_object_stream[SessionMessage | Exception](math.inf)
    to_write, unsent = anyio.create_memory_object_stream[SessionMessage]()

    def on_output(chunk: bytes) -> None:
        if not meter.admit(len(chunk), chunk.count(b"\n")):
            return
        for line in splitter.feed(chunk):
            if isinstance(line, Oversized):
                on_failure(f"it sent a message of more than {MAX_RESPONSE_BYTES} bytes", "")
                return
            if not meter.admit_values(line):
                return
            try:
                message = jsonrpc_message_adapter.validate_python(parse(line), by_name=False)
            except (NotJsonError, ValueError):
                continue  # Many servers print a banner or a log here.
            except TurngateError as error:
                on_failure(f"it sent a message whose {error.detail}", "")
                return
            with contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                received.send_nowait(SessionMessage(message))

    async def write() -> None:
        async for item in unsent:
            process.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    def on_exit(what: str) -> None:
        """The client first reads the queued messages, so a result sent just before the exit counts."""
        queue, loop = to_read.statistics(), asyncio.get_running_loop()
        if queue.current_buffer_used and queue.open_receive_streams:
            loop.call_soon(on_exit, what)
        else:
            loop.call_soon(on_failure, f"it {what}", process.stderr_tail)

    # Package runners such as npx and uvx keep their settings and their cache under HOME.
    own = {name: os.environ[name] for name in ("HOME", "TMPDIR") if name in os.environ}
    program = find_program(command, "check its command")
    launch = Launch(program, {**inherited_environment(), **own, **env}, Path.cwd())
    with received, to_read, to_write, unsent:
        async with anyio.create_task_group() as tasks:
            process = ChildProcess(launch, on_output, on_exit)
            try:
                tasks.start_soon(write)
                yield to_read, to_write
            finally:
                tasks.cancel_scope.cancel()
                with anyio.CancelScope(shield=True):
                    await process.stop()
