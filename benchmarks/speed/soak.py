"""Steady use for a set time, to show whether memory, descriptors or the write-ahead log creep."""

import asyncio
import math
import random
import time

from benchmarks.speed.figures import Figures, token_delays
from benchmarks.speed.relaying import RATE
from benchmarks.speed.relays import Turngate
from benchmarks.speed.serving import gateway_with_model, runtimes_of

USERS = 50
TURNS_PER_SESSION = 4
TOKENS = 100
PERIODS = 5
MIB = 1024 * 1024


async def soak(seconds: float, scale: float) -> list[Figures]:
    """The highest readings in each fifth of the time."""
    async with gateway_with_model(limits={"idle_session": 20}) as gateway:
        began = time.monotonic()
        ended: list[int] = []
        count, tokens = math.ceil(USERS * scale), math.ceil(TOKENS * scale)
        users = asyncio.gather(*(_use(gateway, n, tokens, began + seconds, ended) for n in range(count)))
        periods = []
        for period in range(1, PERIODS + 1):
            samples = []
            while time.monotonic() < began + seconds * period / PERIODS and not users.done():
                samples.append(_read(gateway))
                await asyncio.sleep(0.25)
            if samples:
                highest = {name: max(sample[name] for sample in samples) for name in samples[0]}
                periods.append({"second": seconds * period / PERIODS, "turns": len(ended)} | highest)
        await users
    return periods


async def _use(gateway: Turngate, number: int, tokens: int, until: float, ended: list[int]) -> None:
    """Sessions of a few turns, with a tool call and a new socket for each. Half are deleted, half left."""
    chance, token = random.Random(number), await gateway.token(f"user-{number}")
    await asyncio.sleep(chance.random() * tokens / RATE)
    while time.monotonic() < until:
        session_id = await gateway.create(token)
        for _ in range(TURNS_PER_SESSION):
            tab = await gateway.attach(session_id, token)
            await tab.turn(f"tool {tokens} {RATE}")
            token_delays([tab], tokens)
            tab.close()
            ended.append(number)
        if chance.random() < 0.5:
            await gateway.call("DELETE", f"/v1/sessions/{session_id}", token=token)


def _read(gateway: Turngate) -> Figures:
    return {
        "gateway MiB": gateway.process.memory_info().rss / MIB,
        "runtimes MiB": sum(process.memory_info().rss for process in runtimes_of(gateway)) / MIB,
        "descriptors": gateway.process.num_fds(),
        "WAL MiB": (gateway.gateway.data_dir / "store.db-wal").stat().st_size / MIB,
    }
