"""What gives way first in a cluster. The sessions double at each step, until it falls behind.

Sessions are spread evenly over the nodes, and so are their sockets, as behind a load balancer. CPU is in
cores, over the whole step. When the machine's idle cores reach zero, it is the machine that gave way.
"""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Awaitable, Callable

import psutil

from benchmarks.speed.figures import cpu_seconds, percentiles, token_delays
from benchmarks.speed.pacing import MILLISECOND
from benchmarks.speed.relaying import RATE
from benchmarks.speed.relays import SESSIONS_PER_USER, Turngate
from benchmarks.speed.tab import Tab

FIRST_STEP = 25
BEHIND_MS = 1000
"""The p99 at which the steps end."""
STEP_TIMEOUT = 180

Load = Callable[[list[Tab], int], Awaitable[tuple[int, dict[str, float]]]]
"""Runs for about that many seconds. Returns how much was done, and the percentiles of its delay."""


def server_seconds(server: psutil.Process) -> float:
    """Of PostgreSQL's processes, those that have ended included."""
    times = server.cpu_times()
    total = times.user + times.system + times.children_user + times.children_system
    for child in server.children():
        with contextlib.suppress(psutil.NoSuchProcess):
            total += cpu_seconds(child)
    return total


async def streaming(tabs: list[Tab], seconds: int) -> tuple[int, dict[str, float]]:
    first, count = time.monotonic_ns() + (200 + 2 * len(tabs)) * MILLISECOND, seconds * RATE
    turns = []
    for number, tab in enumerate(tabs):
        del tab.delays[:]
        turns.append(tab.turn(f"pace {count} {RATE} {first + number * 1000 * MILLISECOND // len(tabs)}"))
    await asyncio.gather(*turns)
    return count * len(tabs), token_delays(tabs, count)


async def talking(tabs: list[Tab], seconds: int) -> tuple[int, dict[str, float]]:
    """Each session starts a turn of one token as soon as its last has ended."""
    until, took = time.monotonic() + seconds, []

    async def talk(tab: Tab) -> None:
        while time.monotonic() < until:
            began = time.monotonic_ns()
            await tab.turn("burst 1")
            took.append(time.monotonic_ns() - began)

    await asyncio.gather(*map(talk, tabs))
    return len(took), percentiles(took)


async def _add_tabs(nodes: list[Turngate], tabs: list[Tab], wanted: int) -> None:
    ways = list(itertools.product(nodes, repeat=2))
    while len(tabs) < wanted:
        token = await nodes[0].token(f"user-{len(tabs)}")
        for _ in range(min(SESSIONS_PER_USER, wanted - len(tabs))):
            holder, entry = ways[len(tabs) % len(ways)]
            tabs.append(await entry.attach(await holder.create(token), token))
            entry.tabs.append(tabs[-1])


async def saturate(nodes: list[Turngate], server: psutil.Process, seconds: int, most: int) -> None:
    def reading() -> list[float]:
        load = [psutil.Process(), *(child for node in nodes for child in node.process.children())]
        each = [cpu_seconds(node.process) for node in nodes]
        return [time.monotonic(), *each, server_seconds(server), cpu_seconds(*load), psutil.cpu_times().idle]

    loads: dict[str, Load] = {f"Events, at {RATE}/s a session": streaming, "Turns": talking}
    for name, load in loads.items():
        names = " | ".join(f"Node {number}" for number in range(1, len(nodes) + 1))
        print(f"\n{name}\n\n| Sessions | A second | p50 ms | p99 ms | {names} | PostgreSQL | Load | Idle |")
        print("|--:" * (7 + len(nodes)) + "|")
        tabs: list[Tab] = []
        sessions = FIRST_STEP
        while sessions <= most:
            await _add_tabs(nodes, tabs, sessions)
            before = reading()
            try:
                count, delay = await asyncio.wait_for(load(tabs, seconds), STEP_TIMEOUT)
            except (RuntimeError, OSError) as error:
                print(f"| {sessions} | failed: {error!r:.300} |")
                return
            took, *used = (after - earlier for earlier, after in zip(before, reading(), strict=True))
            cores = " | ".join(f"{cpu / took:.2f}" for cpu in used)
            p50, p99 = delay["p50 ms"], delay["p99 ms"]
            print(f"| {sessions} | {count / took:,.0f} | {p50:,.1f} | {p99:,.1f} | {cores} |", flush=True)
            if p99 > BEHIND_MS:
                break
            sessions *= 2
        for node in nodes:
            node.close_tabs()
