"""Runs the runtime as a process. The functions that run it return its exit code."""

import gc
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any

import uvloop

from turngate.runtime.agent.session import RuntimeContext
from turngate.runtime.config import RuntimeConfig
from turngate.runtime.transports.jan.rpc_server import RpcServer
from turngate.runtime.transports.stdio import StdoutWriter, standard_streams

INTERRUPTED = 130


def serve_rpc(config: RuntimeConfig, strict: bool) -> int:
    """Speak Jan's RPC on standard input and output, until the input closes."""

    async def serve() -> int:
        async with runtime_on_stdio(config, strict=strict) as (runtime, output):
            await RpcServer(runtime, output).serve()
        return 0

    return run_until_done(serve())


def run_until_done(main: Coroutine[Any, Any, int]) -> int:
    try:
        return uvloop.run(main)
    except KeyboardInterrupt:
        return INTERRUPTED


@asynccontextmanager
async def runtime_on_stdio(
    config: RuntimeConfig, *, strict: bool = False, read: bool = True
) -> AsyncIterator[tuple[RuntimeContext, StdoutWriter]]:
    """What every transport needs. Without `read`, standard input is left alone."""
    with standard_streams(read=read) as output:
        runtime = RuntimeContext(config, strict=strict)
        runtime.configure(config.provider_set)
        gc.freeze()  # The collector need never scan what has been loaded so far.
        gc.enable()
        try:
            yield runtime, output
        finally:
            await runtime.models.close()
