"""Work that only a gateway does, on the built-in runtime."""

import asyncio
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import psutil

from benchmarks.speed.figures import Figures, cpu_seconds
from benchmarks.speed.relays import Turngate, gateway_with, running
from tests.support.ports import free_port
from tests.support.stdio import Runtime

KIB = 1024


@asynccontextmanager
async def model_server() -> AsyncIterator[dict[str, Any]]:
    """Gives the settings of a provider."""
    port = free_port()
    async with running([sys.executable, "-m", "benchmarks.speed.model_server", str(port)], port):
        yield {"base_url": f"http://127.0.0.1:{port}/v1", "models": ["paced"]}


@asynccontextmanager
async def gateway_with_model(**config: Any) -> AsyncIterator[Turngate]:
    async with model_server() as provider:
        providers = {"main": provider, **config.get("providers", {})}
        async with gateway_with({"model": "main/paced", **config, "providers": providers}) as gateway:
            yield gateway


def runtimes_of(gateway: Turngate) -> list[psutil.Process]:
    return [child for child in gateway.process.children() if child.name() != "sh"]


async def idle(sessions: int, seconds: float) -> Figures:
    """`seconds` should be a multiple of `heartbeat`, since pings are most of what an idle gateway does."""
    async with gateway_with({}) as gateway:

        def memory() -> tuple[int, int]:
            return gateway.process.memory_info().rss, sum(p.memory_info().rss for p in runtimes_of(gateway))

        await gateway.open(1)
        before = memory()
        tabs = await gateway.open(sessions)
        cpu = cpu_seconds(gateway.process, *runtimes_of(gateway))
        await asyncio.sleep(seconds)
        cpu, after = cpu_seconds(gateway.process, *runtimes_of(gateway)) - cpu, memory()
        if not all(tab.open for tab in tabs):
            raise RuntimeError("an idle socket was closed")
        own, runtimes = ((now - then) / sessions / KIB for now, then in zip(after, before, strict=True))
        return {"KiB": own + runtimes, "of which runtimes": runtimes, "% of a core": cpu / seconds * 100}


async def first_token(repeats: int) -> Figures:
    async with gateway_with({}) as gateway:
        token, times = await gateway.token("user"), []
        for _ in range(repeats):
            began = time.monotonic_ns()
            tab = await gateway.attach(await gateway.create(token), token)
            await tab.turn("hello")
            times.append(tab.first_token_at - began)
            tab.close()
    # On asyncio's own loop, since uvloop lacks an option that the stdio client uses.
    cold = [
        await asyncio.to_thread(asyncio.run, _first_token_of_a_new_runtime())
        for _ in range(1 + repeats // 50)
    ]
    return {"warm ms": statistics.median(times) / 1e6, "new runtime ms": statistics.median(cold) * 1e3}


async def _first_token_of_a_new_runtime() -> float:
    with tempfile.TemporaryDirectory() as home:
        began = time.monotonic()
        async with Runtime([sys.executable, "-m", "turngate.runtime"], home=home) as runtime:
            await runtime.handshake()
            turn = await runtime.start_turn(await runtime.start_session(model="demo/echo"), "hello")
            await turn.event("token")
            return time.monotonic() - began
