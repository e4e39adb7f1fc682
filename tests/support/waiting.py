"""Waiting on conditions."""

import asyncio
import inspect
import os
import time

PATIENCE = float(os.environ.get("TURNGATE_TEST_TIMEOUT", 60))
"""Seconds for which a test waits for any one thing. Lower it to see a failure sooner."""


async def until(condition, timeout=PATIENCE):
    """Poll `condition`, plain or async, and return its first true value. A long wait polls less often."""
    began = time.monotonic()
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        waited = time.monotonic() - began
        assert waited < timeout, f"still waiting after {timeout} s for {condition}"
        await asyncio.sleep(min(max(0.02, waited / 10), 0.1))


async def until_none(find):
    """Poll `find` until it returns an empty collection. A failure shows what is left."""
    try:
        await until(lambda: not find())
    except AssertionError as error:
        error.add_note(f"What is left: {find()}")
        raise
