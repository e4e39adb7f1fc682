"""Measures the gateway beside two agent frameworks and two relays, and holds it to its targets."""

import argparse
import asyncio
import gc
import resource
import shutil
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

import uvloop

from benchmarks.speed import relaying, serving
from benchmarks.speed.chart import chart
from benchmarks.speed.costs import COSTS, cost
from benchmarks.speed.figures import Figures
from benchmarks.speed.growth import growth
from benchmarks.speed.library_tab import LibraryTab
from benchmarks.speed.neighbours import neighbour
from benchmarks.speed.noise import NOISES
from benchmarks.speed.relays import RELAYS
from benchmarks.speed.report import Rounds, line, medians, target_table, work_table
from benchmarks.speed.scheduled import scheduled
from benchmarks.speed.soak import soak
from benchmarks.speed.tab import Tab
from benchmarks.speed.whole_path import SERVERS, whole_path
from tests.support.gateway import Gateway

ROUND_TIMEOUT = 600
LONGEST_SOAK = 3600
TRIAL_SCALE = 0.01

Round = Callable[[], Awaitable[Figures]]


def works(scale: float) -> dict[str, dict[str, Round]]:
    def sized(number: int) -> int:
        return max(2, round(number * scale))

    def on_every_relay(
        work: Callable[..., Awaitable[Figures]], *sizes: int, tab_type: type[Tab] = Tab
    ) -> dict[str, Round]:
        async def on(name: str) -> Figures:
            async with RELAYS[name]() as relay:
                relay.tab_type = tab_type
                return await work(relay, *map(sized, sizes))

        return {name: partial(on, name) for name in RELAYS}

    return {
        "frameworks": {name: partial(whole_path, name, sized(50), sized(200)) for name in SERVERS},
        "burst": on_every_relay(relaying.burst, 200_000),
        "burst-websockets": on_every_relay(relaying.burst, 200_000, tab_type=LibraryTab),
        "200": on_every_relay(relaying.paced, 200, 500),
        "1000": on_every_relay(relaying.paced, 1000, 500),
        "tools": on_every_relay(relaying.tool_round_trip, 2000),
        "idle": {"Turngate": partial(serving.idle, sized(10_000), 30 * scale)},
        "first": {"Turngate": partial(serving.first_token, sized(200))},
        "path": {"Turngate": partial(whole_path, "Turngate", sized(200), sized(500))},
        "growth": {"Turngate": partial(growth, sized(1000), sized(100))},
        "costs": {name: partial(cost, name, scale) for name in COSTS},
        "neighbours": {noise: partial(neighbour, noise, 10 * scale) for noise in NOISES},
        "scheduled": {"Turngate": partial(scheduled, sized(100_000), 30 * scale)},
    }


async def measure(name: str, servers: dict[str, Round], count: int) -> Rounds:
    """The servers take turns within each round, so that a slow minute of the machine falls on all alike."""
    rounds: Rounds = {server: [] for server in servers}
    for number in range(1, count + 1):
        for server, run in servers.items():
            gc.collect()
            async with asyncio.timeout(ROUND_TIMEOUT):
                rounds[server].append(await run())
            print(f"  {name}, round {number}, {server}: {line(rounds[server][-1])}", file=sys.stderr)
    return rounds


async def run(options: argparse.Namespace) -> None:
    measured: dict[str, Rounds] = {}
    for name, servers in works(options.scale).items():
        if name in options.works or not (options.works or options.soak):
            chosen = {server: run for server, run in servers.items() if server not in options.without}
            measured[name] = await measure(name, chosen, options.rounds)
            print(work_table(name, measured[name]), flush=True)
    if measured:
        print(target_table(measured, options.rounds))
    if options.chart:
        options.chart.write_text(chart(medians(measured)), encoding="utf-8")
    if options.soak:
        gc.enable()
        for period in await soak(min(options.soak, LONGEST_SOAK), options.scale):
            print(f"soak: {line(period)}")


def main() -> None:
    names = list(works(1))
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    parser.add_argument("works", nargs="*", metavar="WORK", help=f"{', '.join(names)}; all by default")
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 100), metavar="N")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each work's sizes")
    parser.add_argument("--trial", action="store_true", help="only show that it runs: tiny, and in one round")
    peers = [name for name in (*SERVERS, *RELAYS) if name != "Turngate"]
    parser.add_argument("--without", action="append", default=[], choices=peers, help="leave this server out")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the comparisons in this file")
    parser.add_argument("--soak", type=float, metavar="SECONDS", help="soak, after the named works if any")
    options = parser.parse_args()
    if unknown := set(options.works) - set(names):
        parser.error(f"no work is named {', '.join(unknown)}")
    if not shutil.which("websocketd") and "websocketd" not in options.without:
        parser.error("websocketd is not installed; Debian has it as a package")
    if options.trial:
        options.rounds, options.scale, Gateway.forks = 1, TRIAL_SCALE, True
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    gc.disable()  # a collection in the client would count as the relay's delay
    uvloop.run(run(options))


main()
