"""The function form. Its input says what it does."""

import asyncio
import json
import os
import subprocess
import sys
import time

import shop

from turngate.agent import ToolError

print("loading the plain agent")


async def agent(turn):
    match turn.input.split():
        case ["call", *names]:
            yield "Calling. "
            try:
                yield " ".join(await asyncio.gather(*(turn.call(name, on="buy") for name in names)))
            except ToolError as error:
                yield f"failed: {error}"
        case ["describe"]:
            yield json.dumps({"history": turn.history, "tools": turn.tools, "env": dict(os.environ)})
        case ["print"]:
            print('{"jsonrpc": "2.0", "method": "turn/completed"', end="")
            subprocess.run(["echo", "from a child"], check=True)
            yield f"stdin had {sys.stdin.read()!r}"
        case ["exit"]:
            sys.exit("goodbye")
        case ["cancel"]:
            raise asyncio.CancelledError
        case ["number"]:
            yield 5
        case ["block"]:
            time.sleep(600)
        case ["crash"]:
            shop.note("crash")
            os._exit(1)
        case ["stubborn"]:
            yield "so far"
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                shop.note("cancelled")
                yield "too late"
        case _:
            yield f"You said: {turn.input}"
