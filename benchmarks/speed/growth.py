"""What ten times the stored sessions, or ten times the turns in one, does to the cost of using the store."""

import statistics
import time
from collections.abc import Awaitable, Callable

from benchmarks.speed.figures import Figures
from benchmarks.speed.relays import Turngate, gateway_with

SAMPLES = 40
_WORDS = "twenty words are what each of these turns says " * 2 + "to echo"


async def growth(sessions: int, turns: int) -> Figures:
    """Milliseconds with that many sessions and turns, and with ten times as many."""
    figures: Figures = {}
    async with gateway_with({}) as gateway:
        token = await gateway.token("user")
        long_session, stored, said = await gateway.create(token), 0, 0
        for times in (1, 10):
            for _ in range(sessions * times - stored):
                await gateway.create(token)
            tab = await gateway.attach(long_session, token)
            for _ in range(turns * times - said):
                await tab.turn(_WORDS)
            tab.close()
            stored, said = sessions * times, turns * times
            costs = await _costs(gateway, long_session, token)
            figures |= {f"{name} x{times} ms": seconds * 1e3 for name, seconds in costs.items()}
    return figures


async def _costs(gateway: Turngate, session_id: str, token: str) -> Figures:
    async def attach() -> None:
        await gateway.call("GET", f"/v1/sessions/{session_id}/messages?limit=50", token=token)
        (await gateway.attach(session_id, token)).close()

    gateway.gateway.stop()
    began = time.monotonic()
    gateway.gateway.start()
    return {
        "start-up": time.monotonic() - began,
        "first attach": await _median(attach, 1),
        "attach": await _median(attach, SAMPLES),
        "list": await _median(lambda: gateway.call("GET", "/v1/sessions?limit=20", token=token), SAMPLES),
        "create": await _median(lambda: gateway.create(token), SAMPLES),
    }


async def _median(work: Callable[[], Awaitable[object]], samples: int) -> float:
    times = []
    for _ in range(samples):
        began = time.monotonic()
        await work()
        times.append(time.monotonic() - began)
    return statistics.median(times)
