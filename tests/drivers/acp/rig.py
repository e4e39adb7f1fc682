"""Gateways with `acp` runtimes, and their sessions as these tests use them."""

import shutil
import sys
from pathlib import Path

from tests.support.gateway import KEY, provider_config
from tests.support.needs import need
from tests.support.provider import Call
from tests.support.waiting import PATIENCE, until

PROVIDER_KEY = "provider-key-for-tests"
PAINT = {
    "name": "paint",
    "description": "Paint the page.",
    "parameters": {"type": "object", "properties": {"color": {"type": "string"}}, "required": ["color"]},
}


def scripted(**options):
    """The settings of a runtime that runs `scripted_agent.py`."""
    env = {"API_BASE": "{{model_url}}", "API_KEY": "{{model_key}}", "MODEL": "{{model}}"}
    command = [sys.executable, str(Path(__file__).with_name("scripted_agent.py"))]
    env |= options.pop("env", {})
    return {"kind": "acp", "command": command, "env": env, "builtins": True, "min_processes": 0, **options}


def configuration(provider, runtimes, api="openai", preset=None, **limits):
    """Each runtime has a preset of its name."""
    need(shutil.which("bwrap"), "bubblewrap is not installed")
    config = provider_config(provider, api)
    config["providers"]["main"]["models"].append("larger")
    return config | {
        "runtimes": runtimes,
        "agents": {name: {"runtime": name, **(preset or {})} for name in runtimes},
        "auth": {"api_keys": [KEY]},
        "limits": {"rpc_timeout": PATIENCE, "drain_timeout": 0, **limits},
    }


class Work:
    """One user's session."""

    def __init__(self, gateway, provider, session_id, token):
        self.gateway, self.provider, self.id, self.token = gateway, provider, session_id, token
        self.path = f"/v1/sessions/{session_id}"

    @classmethod
    async def create(cls, gateway, provider, agent, user="ann", **body):
        token = await gateway.token(user)
        return cls(gateway, provider, (await gateway.create(agent=agent, token=token, **body))["id"], token)

    async def ok(self, method, path="", body=None, **options):
        return await self.gateway.ok(method, self.path + path, body, token=self.token, **options)

    async def request(self, method, path, body=None, **options):
        return await self.gateway.request(method, self.path + path, body, token=self.token, **options)

    async def start(self, text, *replies):
        """Each of `replies` answers one model request."""
        for reply in replies:
            self.provider.reply(*(reply if isinstance(reply, list) else [reply]))
        return (await self.ok("POST", "/turns", {"input": text}))["turnId"]

    async def pending(self):
        """The one open request. A real agent may take long to start."""

        async def waiting():
            session = await self.ok("GET")
            assert session["status"] != "idle", str((await self.gateway.events(self.id))[-2:])
            return session["pending"]

        (request,) = await until(waiting, timeout=4 * PATIENCE)
        return request

    async def decide(self, request, decision="allow_once", **body):
        assert request["kind"] == "permission"
        await self.ok("POST", f"/permission-requests/{request['requestId']}", {"decision": decision, **body})

    async def respond(self, request, content, **body):
        await self.ok("POST", f"/tool-requests/{request['requestId']}", {"content": content, **body})

    async def ended(self, turn_id):
        async def turn():
            found = await self.ok("GET", f"/turns/{turn_id}")
            return found["status"] == "ended" and found

        return await until(turn, timeout=4 * PATIENCE)

    async def say(self, text, *replies):
        return await self.ended(await self.start(text, *replies))

    async def run(self, command):
        """The turn in which the scripted agent runs a command."""
        turn_id = await self.start("run it", Call("sh", {"command": command}))
        await self.decide(await self.pending())
        return await self.ended(turn_id)

    async def shell(self, command):
        """What that command printed."""
        turn = await self.run(command)
        assert turn["stopReason"] == "completed", turn
        return "".join(self.provider.requests[-1].results)

    async def items(self, tag):
        frames = await self.gateway.events(self.id)
        return [frame["params"]["event"] for frame in frames if frame["method"] == f"item/{tag}"]

    async def restorations(self):
        frames = await self.gateway.events(self.id)
        return [frame["params"]["fidelity"] for frame in frames if frame["method"] == "session/restored"]
