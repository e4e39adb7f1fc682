"""What the agents that are cut in mid-answer share. Their checks leave lines in the file of runs too."""

import asyncio
import os
from pathlib import Path

import shop

import turngate.agent


def restarted():
    return Path(os.environ["RUNS"] + "-restarted").exists()


async def pack() -> str:
    """Finishes when the test lets it."""
    shop.note("pack")
    while not Path(os.environ["RUNS"] + "-packed").exists():
        await asyncio.sleep(0.05)
    return "packed"


async def look_first():
    """Calls one of the session's tools, though no model has asked for that."""
    turn = turngate.agent.current()
    if "look first" in turn.input:
        await turn.call("look")
