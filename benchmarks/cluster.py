"""What limits a cluster: the CPU time of a session's node, of a node that forwards, and of PostgreSQL.

    python -m benchmarks.cluster
    python -m benchmarks.cluster --saturate

Two nodes and a PostgreSQL with fsync, all on this machine. The sessions are on one node, and the clients,
with users' tokens, reach either it or the other. Each figure is the median of the rounds, in microseconds.
`--saturate` instead raises the load until the cluster falls behind: see `benchmarks/saturation.py`.
"""

import argparse
import asyncio
import resource
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

import aiohttp
import psutil
import uvloop

from benchmarks.saturation import saturate, server_seconds
from benchmarks.speed.figures import cpu_seconds, token_delays
from benchmarks.speed.pacing import MILLISECOND
from benchmarks.speed.relaying import RATE
from benchmarks.speed.relays import EMITTER, ROOT, Turngate
from benchmarks.speed.tab import Tab
from tests.cluster.nodes import Nodes
from tests.support.pgbouncer import pgbouncer
from tests.support.postgres import Postgres
from turngate.store.postgres.sweeper import MERGE_INTERVAL

ROUNDS = 3
LIMITS = {"lease": 10, "turns_per_minute": 10**9, "requests_per_minute": 10**9, "tokens_per_day": 0}
IDLE_SECONDS = 5


class Owner(Turngate):
    """Makes sessions on its node, and reaches them through `entry`."""

    entry: Turngate

    async def attach(self, session_id: str, token: str) -> Tab:
        return await Turngate.attach(self.entry, session_id, token)


Work = Callable[[], Awaitable[int]]
"""The part that is measured. It returns how many events, turns or requests there were."""


async def events(owner: Owner, sessions: int, count: int, rate: int = 0) -> Work:
    """One turn in each session: at `rate` events a second, or as fast as they are taken."""
    tabs = await owner.open(sessions)
    await asyncio.gather(*(tab.turn("burst 0") for tab in tabs))

    async def work() -> int:
        first = time.monotonic_ns() + 200 * MILLISECOND
        starts = [first + number * 1000 * MILLISECOND // RATE // sessions for number in range(sessions)]
        scripts = [f"pace {count} {rate} {start}" if rate else f"burst {count}" for start in starts]
        await asyncio.gather(*(tab.turn(script) for tab, script in zip(tabs, scripts, strict=True)))
        token_delays(tabs, count)
        return sessions * count

    return work


async def turns(owner: Owner, sessions: int, count: int) -> Work:
    """Turns of one token, each begun on the socket when the last has ended."""
    tabs = await owner.open(sessions)

    async def talk(tab: Tab) -> None:
        for _ in range(count):
            await tab.turn("burst 1")

    async def work() -> int:
        await asyncio.gather(*map(talk, tabs))
        return sessions * count

    return work


async def reads(owner: Owner, count: int) -> Work:
    token = await owner.token("reader")
    path = f"/v1/sessions/{await owner.create(token)}"

    async def work() -> int:
        for _ in range(count):
            await owner.entry.call("GET", path, token=token)
        return count

    return work


async def idle(owner: Owner) -> Work:
    return lambda: asyncio.sleep(IDLE_SECONDS - MERGE_INTERVAL, IDLE_SECONDS)


CASES: dict[str, Callable[[Owner], Awaitable[Work]]] = {
    "second, idle": idle,
    "event, in a burst": partial(events, sessions=1, count=200_000),
    f"event, 1 session at {RATE}/s": partial(events, sessions=1, count=300, rate=RATE),
    f"event, 100 sessions at {RATE}/s": partial(events, sessions=100, count=300, rate=RATE),
    "turn, 1 session": partial(turns, sessions=1, count=200),
    "turn, 32 sessions": partial(turns, sessions=32, count=20),
    "REST read of a session": partial(reads, count=500),
}


async def measure(work: Work, nodes: list[Turngate], server: psutil.Process) -> list[float]:
    def reading() -> list[float]:
        return [*(cpu_seconds(node.process) for node in nodes), server_seconds(server)]

    before = reading()
    count = await work()
    await asyncio.sleep(MERGE_INTERVAL)  # merging the turns' rows is part of their cost
    return [(after - earlier) / count * 1e6 for earlier, after in zip(before, reading(), strict=True)]


async def compare(owner: Owner, other: Turngate, server: psutil.Process) -> None:
    print("| CPU µs for each | Reached | Session's node | Other node | PostgreSQL |\n|---|---|--:|--:|--:|")
    for name, prepare in CASES.items():
        for way, entry in (("directly", owner), ("forwarded", other)):
            owner.entry, rounds = entry, []
            for _ in range(ROUNDS):
                rounds.append(await measure(await prepare(owner), [owner, other], server))
                owner.close_tabs()
            medians = " | ".join(f"{statistics.median(column):,.1f}" for column in zip(*rounds, strict=True))
            print(f"| {name} | {way} | {medians} |", flush=True)


async def main(options: argparse.Namespace) -> None:
    runtimes = {"default": {"command": ["env", f"PYTHONPATH={ROOT}", *EMITTER], "max_processes": 1}}
    with tempfile.TemporaryDirectory() as folder, Postgres(fsync=True, autovacuum=True) as postgres:
        server = psutil.Process(int((postgres.folder / "data/postmaster.pid").read_text().split()[0]))
        with Nodes(Path(folder), postgres) as nodes:
            if options.pgbouncer:
                nodes.database_url = nodes.enter_context(pgbouncer(postgres, "transaction", strict=False))(
                    nodes.database_url
                )
            first, second = (nodes.start(LIMITS, runtimes=runtimes) for _ in range(2))
            async with aiohttp.ClientSession() as http:
                if options.saturate:
                    await saturate(
                        [Turngate(first, http), Turngate(second, http)], server, options.seconds, options.most
                    )
                else:
                    await compare(Owner(first, http), Turngate(second, http), server)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--saturate", action="store_true", help="raise the load until the cluster falls behind"
    )
    parser.add_argument("--seconds", type=int, default=10, help="how long each step of that lasts")
    parser.add_argument("--most", type=int, default=3200, help="the most sessions of a step")
    parser.add_argument(
        "--pgbouncer", action="store_true", help="reach the database through a transaction pooler"
    )
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    uvloop.run(main(parser.parse_args()))
