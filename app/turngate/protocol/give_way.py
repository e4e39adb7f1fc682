"""A pause between the steps of work on a very large value, each of which holds the event loop."""

import asyncio

LARGE_BYTES = 1024 * 1024
PAUSE = 0.005
"""A token needs several passes of the loop to be read, stored and sent, so yielding once is not enough."""


async def give_way(size: int) -> None:
    if size >= LARGE_BYTES:
        await asyncio.sleep(PAUSE)
