"""Measures the gateway beside websocketd and a textbook FastAPI relay, and holds it to its targets."""

import argparse
import asyncio
import gc
import resource
import shutil
import statistics
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

import uvloop

from benchmarks.speed import relaying, serving
from benchmarks.speed.chart import chart, rounded
from benchmarks.speed.costs import COSTS, cost
from benchmarks.speed.figures import Figures
from benchmarks.speed.growth import growth
from benchmarks.speed.neighbours import neighbour
from benchmarks.speed.noise import NOISES
from benchmarks.speed.relays import RELAYS
from benchmarks.speed.scheduled import scheduled
from benchmarks.speed.soak import soak
from benchmarks.speed.targets import Results, targets

ROUND_TIMEOUT = 600
LONGEST_SOAK = 3600

Round = Callable[[], Awaitable[Figures]]


def works(scale: float) -> dict[str, dict[str, Round]]:
    def sized(number: int) -> int:
        return max(2, round(number * scale))

    def on_every_relay(work: Callable[..., Awaitable[Figures]], *sizes: int) -> dict[str, Round]:
        async def on(name: str) -> Figures:
            async with RELAYS[name]() as relay:
                return await work(relay, *map(sized, sizes))

        return {name: partial(on, name) for name in RELAYS}

    return {
        "burst": on_every_relay(relaying.burst, 400_000),
        "200": on_every_relay(relaying.paced, 200, 500),
        "1000": on_every_relay(relaying.paced, 1000, 500),
        "tools": on_every_relay(relaying.tool_round_trip, 5000),
        "idle": {"Turngate": partial(serving.idle, sized(10_000), 30 * scale)},
        "first": {"Turngate": partial(serving.first_token, sized(200))},
        "path": {"Turngate": partial(serving.whole_path, sized(200), sized(500))},
        "growth": {"Turngate": partial(growth, sized(1000), sized(100))},
        "costs": {name: partial(cost, name, scale) for name in COSTS},
        "neighbours": {noise: partial(neighbour, noise, 10 * scale) for noise in NOISES},
        "scheduled": {"Turngate": partial(scheduled, sized(100_000), 30 * scale)},
    }


async def measure(name: str, relays: dict[str, Round], count: int) -> dict[str, Figures]:
    """The relays take turns within each round, so that a slow minute of the machine falls on all alike."""
    rounds: dict[str, list[Figures]] = {relay: [] for relay in relays}
    for number in range(1, count + 1):
        for relay, run in relays.items():
            gc.collect()
            async with asyncio.timeout(ROUND_TIMEOUT):
                rounds[relay].append(await run())
            print(f"  {name}, round {number}, {relay}: {_line(rounds[relay][-1])}", file=sys.stderr)
    return {
        relay: {key: statistics.median(each[key] for each in figures) for key in figures[0]}
        for relay, figures in rounds.items()
    }


async def run(options: argparse.Namespace) -> None:
    results: Results = {}
    for name, relays in works(options.scale).items():
        if name in options.works or not (options.works or options.soak):
            results[name] = await measure(name, relays, options.rounds)
            for relay, figures in results[name].items():
                print(f"{name:12}{relay:12}{_line(figures)}", flush=True)
    for target in targets(results):
        verdict = "met" if target.met else "MISSED"
        print(f"{target.name:44}{rounded(target.value):>8}  at most {target.limit:<6g}{verdict}")
    if options.chart:
        options.chart.write_text(chart(results), encoding="utf-8")
    if options.soak:
        gc.enable()
        for period in await soak(min(options.soak, LONGEST_SOAK)):
            print(f"soak      {_line(period)}")


def _line(figures: Figures) -> str:
    return "; ".join(f"{name} {rounded(value)}" for name, value in figures.items())


def main() -> None:
    names = list(works(1))
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    parser.add_argument("works", nargs="*", metavar="WORK", help=f"{', '.join(names)}; all by default")
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 100), metavar="N")
    parser.add_argument("--scale", type=float, default=1, help="below 1: a trial, whose figures mean little")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the comparisons in this file")
    parser.add_argument("--soak", type=float, metavar="SECONDS", help="soak, after the named works if any")
    options = parser.parse_args()
    if unknown := set(options.works) - set(names):
        parser.error(f"no work is named {', '.join(unknown)}")
    if not shutil.which("websocketd"):
        parser.error("websocketd is not installed; Debian has it as a package")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    gc.disable()  # a collection in the client would count as the relay's delay
    uvloop.run(run(options))


main()
