"""What one user at the limits of the default quotas does to the delay of another's tokens."""

import asyncio
import sys
from pathlib import Path

import msgspec
import psutil

from benchmarks.speed.figures import Figures, percentiles
from benchmarks.speed.pacing import MILLISECOND
from benchmarks.speed.relaying import RATE
from benchmarks.speed.relays import ROOT
from benchmarks.speed.serving import gateway_with_model, model_server, runtimes_of
from benchmarks.speed.tab import Tab
from turngate.settings import Limits

QUIET_SESSIONS = 4
_POLL = 0.002


async def neighbour(noise: str, seconds: float) -> Figures:
    """Both users' sessions are in one runtime process. Each user has a model server of their own."""
    config = {"limits": Limits().model_dump(), "runtimes": {"default": {"max_processes": 1}}}
    async with (
        model_server() as other,
        gateway_with_model(providers={"other": other}, **config) as gateway,
    ):
        tabs = await gateway.open(QUIET_SESSIONS)
        await asyncio.gather(*(tab.turn(f"pace 2 {RATE}") for tab in tabs))
        processes = [gateway.process, *runtimes_of(gateway)]
        arguments = map(str, (noise, gateway.port, await gateway.token("noisy"), seconds))
        command = ["nice", sys.executable, "-m", "benchmarks.speed.noise", *arguments]
        noisy = await asyncio.create_subprocess_exec(*command, cwd=ROOT, stdout=asyncio.subprocess.PIPE)
        try:
            assert noisy.stdout
            await noisy.stdout.readline()
            turns = asyncio.gather(*(_turn(tab, round(seconds * RATE)) for tab in tabs))
            stretches = await _longest_stretches(tabs, processes, turns)
            requests: Figures = msgspec.json.decode(await noisy.stdout.read())
        finally:
            if noisy.returncode is None:
                noisy.kill()
            await noisy.wait()
        delays = [delay for tab in tabs for delay in tab.delays]
        longest = dict(zip(("gateway stretch ms", "runtime stretch ms"), stretches, strict=True))
        return percentiles(delays) | {"worst ms": max(delays) / MILLISECOND} | longest | requests


async def _turn(tab: Tab, tokens: int) -> None:
    del tab.delays[:]
    await tab.turn(f"pace {tokens} {RATE}")
    if len(tab.delays) != tokens:
        raise RuntimeError(f"a tab got {len(tab.delays)} of {tokens} tokens")


async def _longest_stretches(
    tabs: list[Tab], processes: list[psutil.Process], turns: asyncio.Future[list[None]]
) -> list[float]:
    """The most CPU time that each event loop spent between two tokens. Other load changes this little."""
    longest, before, tokens = [0.0] * len(processes), list(map(_loop_ms, processes)), 0
    while not turns.done():
        await asyncio.sleep(_POLL)
        if tokens != (tokens := sum(len(tab.delays) for tab in tabs)):
            now = list(map(_loop_ms, processes))
            longest, before = [max(a, b - c) for a, b, c in zip(longest, now, before, strict=True)], now
    await turns
    return longest


def _loop_ms(process: psutil.Process) -> float:
    """The CPU time of its main thread."""
    return int(Path(f"/proc/{process.pid}/schedstat").read_bytes().split()[0]) / MILLISECOND
