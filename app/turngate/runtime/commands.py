"""Runs the runtime as a process. Each function returns the exit code."""

import gc
from collections.abc import Coroutine
from typing import Any

import uvloop

from turngate.runtime.agent.session import RuntimeContext
from turngate.runtime.config import RuntimeConfig
from turngate.runtime.transports.jan.rpc_server import RpcServer
from turngate.runtime.transports.stdio import standard_streams

INTERRUPTED = 130


def serve_rpc(config: RuntimeConfig, strict: bool) -> int:
    """Speak Jan's RPC on standard input and output, until the input closes."""
    return run_until_done(_serve(config, strict))


def run_until_done(main: Coroutine[Any, Any, int]) -> int:
    try:
        return uvloop.run(main)
    except KeyboardInterrupt:
        return INTERRUPTED


async def _serve(config: RuntimeConfig, strict: bool) -> int:
    with standard_streams(read=True) as output:
        async with RuntimeContext(config, strict=strict) as runtime:
            gc.freeze()  # The collector need never scan what has been loaded so far.
            gc.enable()
            await RpcServer(runtime, output).serve()
    return 0
