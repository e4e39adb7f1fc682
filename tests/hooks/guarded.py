"""An application for `turngate serve guarded:gateway`. Its hooks and its tool note each run in a file."""

import asyncio
import os
import time
from pathlib import Path

import turngate
from turngate.client import ServerTools

tools = ServerTools()


def note(*words):
    with open("notes", "a") as file:
        print(*words, file=file)


async def held(name):
    while Path(name).exists():
        await asyncio.sleep(0.02)


@tools.tool()
async def refund(sum: int) -> str:
    note("refund", sum)
    await held("hold-refund")
    return "refunded"


def before_turn(turn):
    note("steer" if turn.is_steer else "turn", turn.text)
    while os.path.exists("hold-turn"):
        time.sleep(0.02)
    if "password" in turn.text:
        raise turngate.Refused("No passwords.")
    turn.input = turn.text.replace("4242", "[card]")
    turn.context = "retrieved"


async def before_tool(call):
    note("tool", call.name, *call.args.values())
    await held("hold-tool")
    if call.args.get("sum", 0) > 100 or "rm" in call.args.get("command", ""):
        raise turngate.Refused("Too much.")


gateway = turngate.create_app(tools=tools, before_turn=before_turn, before_tool=before_tool)
