"""Pauses between the steps of work on very large values, each of which holds the event loop."""

import asyncio
from collections.abc import Generator, MutableMapping
from typing import Any
from weakref import WeakValueDictionary

LARGE_BYTES = 1024 * 1024
PAUSES = 3
"""A token needs several passes of the loop to be read, stored and sent, so yielding once is not enough."""
PAUSE = 0.001

_queues: MutableMapping[asyncio.AbstractEventLoop, asyncio.Lock] = WeakValueDictionary()


async def give_way(size: int) -> None:
    """Await this before a step over `size` bytes. All tasks' large steps take turns, with a pause between."""
    if size >= LARGE_BYTES:
        async with _queues.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            for _ in range(PAUSES):
                await asyncio.sleep(PAUSE)


async def between_steps(size: int) -> None:
    """As `give_way`, but a small step also lets the loop run once."""
    await (give_way(size) if size >= LARGE_BYTES else asyncio.sleep(0))


async def run_steps(steps: Generator[int, None, Any]) -> Any:
    """`steps` yields the size of each step that is to come."""
    while True:
        try:
            size = next(steps)
        except StopIteration as done:
            return done.value
        await between_steps(size)
