"""What the sample agents' own tools do. Each run of one leaves a line in a file that the tests read."""

import asyncio
import json
import os

import turngate.agent

PROMPT = "You work in a shop."


def note(tool, **args):
    turn = turngate.agent.current()
    with open(os.environ["RUNS"], "a") as file:
        file.write(json.dumps({"session": turn.session_id, "tool": tool, "args": args}) + "\n")


def whoami() -> str:
    """Who is asking. It is synchronous, so each framework runs it in a thread."""
    turn = turngate.agent.current()
    note("whoami")
    return f"{turn.session_id} {turn.owner} {dict(turn.attributes)}"


async def refund(amount: int) -> str:
    """Pay money back."""
    note("refund", amount=amount)
    return f"refunded {amount}"


async def ship() -> str:
    """Never finishes."""
    note("ship")
    await asyncio.Event().wait()


async def explode() -> str:
    """Fails."""
    raise ValueError("the shelf fell over; " + os.environ["OPENAI_API_KEY"])
