"""One runtime process beside a scripted model server, shared by the tests of a module."""

import json
import subprocess
import sys

import pytest
import tomli_w

from tests.support.provider import Raw
from tests.support.stdio import FORKED, Runtime
from tests.support.waiting import PATIENCE

COMMAND = [sys.executable, "-m", "turngate.runtime"]
RUNTIME = [FORKED, "runtime"]
"""The same runtime, for a test that is not about how it starts."""
KEY = "sk-a-key-that-must-stay-hidden"
OPENAI, ANTHROPIC = "openai/m", "anthropic/m"
LOOK = {"name": "look", "capability": "read"}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD"}}

shared_loop = pytest.mark.asyncio(loop_scope="module")
both_apis = pytest.mark.parametrize("model", [OPENAI, ANTHROPIC])


def write_config(folder, provider, **more):
    """A turngate.toml whose providers differ in API and limits, and all lead to `provider`."""
    base = {"base_url": provider.url, "api_key": KEY, "max_attempts": 3}
    providers = {
        "openai": base,
        "anthropic": {**base, "api": "anthropic"},
        "rootless": {**base, "api": "anthropic", "base_url": provider.url.removesuffix("/v1")},
        "impatient": {**base, "stream_timeout": 3, "max_attempts": 1},
        "capped": {**base, "max_output_tokens": 77},
        "small": {**base, "context_window": 2000},
    }
    path = folder / "turngate.toml"
    path.write_text(tomli_w.dumps({"model": OPENAI, "providers": providers, **more}))
    return path


def execute(command, home, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL, **streams}
    return subprocess.run(command, env={"HOME": str(home)}, cwd=home, timeout=PATIENCE, **streams)


def text(value):
    return {"type": "text", "text": value}


def sse(*records):
    """A whole stream, written by hand. A string is an event's data as it is."""
    return Raw("".join(f"data: {r if isinstance(r, str) else json.dumps(r)}\n\n" for r in records))


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


class Bench(Runtime):
    """A client that follows the history, as the gateway does."""

    async def session(self, *tools, model=OPENAI, **options):
        return await self.start_session(
            **{"model": model, "tools": list(tools), "builtins": False, "permissions": "host", **options}
        )

    async def ask(self, session, content="hello"):
        """Run a turn that must succeed."""
        return await self.finish(await self.start_turn(session, content))

    async def finish(self, turn):
        assert (await turn.completed())["error"] is None
        return turn

    async def failure(self, session, content="hello"):
        """Run a turn that must fail, and return it with its ending."""
        turn = await self.start_turn(session, content)
        ending = await turn.completed()
        assert ending["stopReason"] == "error"
        assert turn.events("error")[0]["message"] == ending["error"]
        return turn, ending

    async def answer(self, turn, content="ok", **extra):
        request = await turn.event("tool_request")
        await self.call("tool/respond", requestId=request["request_id"], content=content, **extra)
        return request

    def history(self, session):
        """The session's history, as its `history/changed` notifications add up."""
        messages = []
        for frame in self.frames:
            if frame.get("method") == "history/changed" and frame["params"]["sessionId"] == session:
                messages = ([] if frame["params"]["replace"] else messages) + frame["params"]["messages"]
        return messages
