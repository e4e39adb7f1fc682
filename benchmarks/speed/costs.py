"""What a piece of work costs at its usual size and at ten times that, in CPU time and in bytes."""

import asyncio
from collections.abc import Awaitable, Callable

import aiohttp

from benchmarks.speed.figures import Figures, cpu_seconds
from benchmarks.speed.noise import MB, User, image_input, large_enum
from benchmarks.speed.relays import Turngate
from benchmarks.speed.serving import gateway_with_model, runtimes_of

Work = Callable[[], Awaitable[object]]
Prepare = Callable[[User, int], Awaitable[Work]]
"""Sets up work of the given size. Only the work itself is measured."""

SETTLE_SECONDS = 1
"""For what a gateway does just after a turn has ended."""


async def calls(user: User, count: int) -> Work:
    """A turn with that many parallel calls, each with 20 kB of arguments."""
    session_id = await user.create()
    await user.attach(session_id)
    return lambda: user.turn(session_id, f"calls {count} 20000")


async def messages(user: User, tokens: int) -> Work:
    """`GET /messages` on 25 answers of that many tokens."""
    session_id = await user.create()
    for _ in range(25):
        await user.turn(session_id, f"pace {tokens} 100000")
    return lambda: user.call("GET", f"/{session_id}/messages?limit=50")


async def schemas(user: User, count: int) -> Work:
    """That many sessions, each with an `enum` of 60,000 objects and one turn."""

    async def work() -> None:
        for _ in range(count):
            await user.turn(await user.create(large_enum()), "pace 1 1")

    return work


async def images(user: User, count: int) -> Work:
    """A turn after that many images of 3 MB."""
    session_id = await user.create()
    for _ in range(count):
        await user.turn(session_id, image_input(3 * MB))
    return lambda: user.turn(session_id, "pace 1 1")


async def titles(user: User, count: int) -> Work:
    """That many new titles for a session with a tool of 100 kB."""
    session_id = await user.create({"description": "x" * 100_000})

    async def work() -> None:
        for number in range(count):
            await user.call("PATCH", f"/{session_id}", {"title": str(number)})

    return work


COSTS: dict[str, tuple[Prepare, int]] = {
    prepare.__name__: (prepare, size)
    for prepare, size in ((calls, 10), (messages, 200), (schemas, 3), (images, 3), (titles, 29))
}


async def cost(name: str, scale: float) -> Figures:
    prepare, usual = COSTS[name]
    figures: Figures = {}
    for times in (1, 10):
        async with gateway_with_model() as gateway, aiohttp.ClientSession() as http:
            user = User(http, gateway.port, await gateway.token("user"), "main/paced")
            await user.turn(await user.create(), "pace 1 1")
            work = await prepare(user, max(1, round(usual * scale)) * times)
            before = await _readings(gateway)
            await work()
            after = await _readings(gateway)
            if user.counts["of which refused"]:
                raise RuntimeError(f"{name}: a request was refused")
            figures |= {f"{what} x{times}": after[what] - before[what] for what in after}
    return figures


async def _readings(gateway: Turngate) -> Figures:
    await asyncio.sleep(SETTLE_SECONDS)
    processes = [gateway.process, *runtimes_of(gateway)]
    return {
        "CPU ms": cpu_seconds(*processes) * 1e3,
        "written MB": gateway.process.io_counters().write_bytes / MB,
        "resident MB": sum(process.memory_info().rss for process in processes) / MB,
    }
