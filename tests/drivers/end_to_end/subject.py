"""One runtime of a gateway, as a front end sees it."""

import os
import re
import signal
import sys
from contextlib import asynccontextmanager

from tests.drivers.end_to_end import table
from tests.drivers.end_to_end.oda import OURS, THREE_METHODS, oda_installed, oda_program
from tests.support.gateway import KEY
from tests.support.provider import Call
from tests.support.waiting import PATIENCE, until
from turngate.protocol.tools import advertised_name

PROVIDER_KEY = "sk-provider-key-for-tests"
STRICT = {"kind": "jan", "command": [sys.executable, "-m", "turngate", "runtime", "--strict"]}
CLICK = {"name": "page.click", "parameters": {"type": "object", "properties": {"on": {"type": "string"}}}}


def every_runtime(provider):
    """A gateway's settings. Each runtime has one process, started when it is first needed."""
    runtimes = {
        "builtin": {},
        "strict": STRICT,
        "ours": {"kind": "oda", "command": OURS},
        "basic": {"kind": "oda", "command": THREE_METHODS},
    }
    if oda_installed():
        runtimes |= {
            "oda": {"kind": "oda"},
            "stock": {"kind": "oda", "command": [oda_program()]},
            "thinker": {"kind": "oda", "reasoning_effort": "low"},
        }
    served = {"base_url": provider.url, "api_key": PROVIDER_KEY}
    return {
        "model": "main/small",
        "providers": {
            "main": {**served, "models": ["small", "large"]},
            "capped": {**served, "models": ["tiny"], "max_output_tokens": 4321},
            "claude": {**served, "api": "anthropic", "models": ["opus"]},
            # The built-in runtime learns from a model's refusals, so random ones have models of their own.
            "fickle": {**served, "models": ["small", "large"]},
            "moody": {**served, "api": "anthropic", "models": ["opus"]},
            "newest": {**served, "api": "responses", "models": ["sol"]},
        },
        "runtimes": {name: {**own, "min_processes": 0, "max_processes": 1} for name, own in runtimes.items()},
        "agents": {name: {"runtime": name} for name in runtimes},
        "auth": {"api_keys": [KEY]},
        "limits": {"rpc_timeout": PATIENCE, "drain_timeout": 0},
    }


def dispatch(*tasks):
    return Call("dispatch_subagent", {"subagents": [{"agent": "general", "task": task} for task in tasks]})


def click(on="buy"):
    return Call(advertised_name(CLICK["name"]), {"on": on})


def said(messages):
    return [(message["role"], message["content"]) for message in messages]


def recap_of(request):
    """The recap in a model request, which must have one."""
    [recap] = re.findall(r"<recap>.*?</recap>", "\n".join(request.texts("user")), re.DOTALL)
    return recap


class Subject:
    def __init__(self, gateway, name):
        if name not in gateway.config["runtimes"]:
            oda_program()
        self.gateway = gateway
        self.name = name

    def can(self, capability):
        """What the docs say."""
        return table.capabilities(self.name)[capability]

    def fidelity(self, after):
        return table.fidelity(self.name, after)

    async def create(self, **body):
        return (await self.gateway.create(runtime=self.name, **body))["id"]

    @asynccontextmanager
    async def chat(self, **body):
        """The socket of a new session, whose id is `socket.session["id"]`."""
        async with self.gateway.socket(await self.create(**body)) as socket:
            yield socket

    async def say(self, session_id, input):
        turn = await self.gateway.turn(session_id, input)
        assert turn["stopReason"] == "completed", turn
        return turn

    async def refuses(self, method, path, body=None):
        """Assert that the call is `unsupported`, and return why."""
        response = await self.gateway.request(method, path, body)
        assert (response.status_code, response.json().get("kind")) == (501, "unsupported"), response.text
        return response.json()["detail"]

    async def lacks(self, capability, **option):
        """Whether the docs deny it this capability, in which case a session that needs it must be refused."""
        if not self.can(capability):
            await self.refuses("POST", "/v1/sessions", {"runtime": self.name, **option})
        return not self.can(capability)

    async def restorations(self, session_id):
        frames = await self.gateway.events(session_id)
        return [frame["params"]["fidelity"] for frame in frames if frame["method"] == "session/restored"]

    async def listing(self):
        runtimes = (await self.gateway.get("/v1/runtimes"))["runtimes"]
        return next(runtime for runtime in runtimes if runtime["name"] == self.name)

    async def pids(self):
        return {process["pid"] for process in (await self.listing())["processes"]}

    async def kill(self, pids=None):
        """Kill its processes, and wait until the gateway has reaped them."""
        killed = pids or await self.pids()
        assert killed
        for pid in killed:
            os.kill(pid, signal.SIGKILL)

        async def reaped():
            return not killed & await self.pids()

        await until(reaped)

    async def clear(self):
        for session in (await self.gateway.get("/v1/sessions"))["sessions"]:
            await self.gateway.ok("DELETE", f"/v1/sessions/{session['id']}")
