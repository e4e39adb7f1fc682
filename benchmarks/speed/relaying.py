"""The work that all three relays are given."""

import asyncio
import itertools
import statistics
import tempfile
import time

from benchmarks.speed.figures import Figures, cpu_seconds, percentiles, token_delays
from benchmarks.speed.pacing import MILLISECOND
from benchmarks.speed.relays import Relay
from turngate.store.folder import sync_file

RATE = 50
"""Tokens a second, in each session."""
WARM_UP = 200
SYNC_SAMPLES = 200


async def burst(relay: Relay, events: int) -> Figures:
    (tab,) = await relay.open(1)
    await tab.turn(f"burst {WARM_UP}")
    del tab.delays[:]
    began, cpu = time.monotonic(), cpu_seconds(relay.process)
    await tab.turn(f"burst {events}")
    cpu, took = cpu_seconds(relay.process) - cpu, time.monotonic() - began
    token_delays([tab], events)
    return {"CPU µs": cpu / events * 1e6, "events/s": events / took}


async def paced(relay: Relay, sessions: int, tokens: int) -> Figures:
    """The streams begin, and so end, evenly over one second. Starting the turns is not timed; ending is."""
    tabs = await relay.open(sessions)
    await asyncio.gather(*(tab.turn("burst 1") for tab in tabs))
    first = time.monotonic_ns() + (500 + 2 * sessions) * MILLISECOND
    turns = []
    for number, tab in enumerate(tabs):
        del tab.delays[:]
        turns.append(tab.turn(f"pace {tokens} {RATE} {first + start_offset(number, sessions)}"))
    await asyncio.sleep((first - time.monotonic_ns()) / 1e9)
    cpu = cpu_seconds(relay.process)
    await asyncio.gather(*turns)
    return {"CPU µs": (cpu_seconds(relay.process) - cpu) / (sessions * tokens) * 1e6} | token_delays(
        tabs, tokens
    )


async def tool_round_trip(relay: Relay, calls: int) -> Figures:
    """From one request reaching the tab to the next, which the answer set off: both are stored by then."""
    (tab,) = await relay.open(1)
    await tab.turn(f"tools {WARM_UP + calls}")
    trips = (after - before for before, after in itertools.pairwise(tab.asked_at[WARM_UP:]))
    return percentiles(trips) | {"fsync ms": _sync_milliseconds()}


def _sync_milliseconds() -> float:
    """The median time to append a page to a file and sync it, on the disk that holds the gateway's store."""
    times = []
    with tempfile.TemporaryFile(buffering=0) as file:
        for _ in range(SYNC_SAMPLES):
            file.write(bytes(4096))
            began = time.perf_counter()
            sync_file(file.fileno())
            times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def start_offset(number: int, sessions: int) -> int:
    """When a stream begins: spread over a second, and over the milliseconds between two tokens."""
    gap = 1000 // RATE
    return (number * RATE // sessions * gap + number % gap) * MILLISECOND
