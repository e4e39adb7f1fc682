"""One session as these tests use it. `call` and `refused` are a `Socket`'s, carried out over REST."""

import sys
from contextlib import AsyncExitStack

from tests.support.gateway import KEY, provider_config
from tests.support.provider import Call, Gate
from tests.support.waiting import until

CLICK = {"name": "click"}
LOOK = {"name": "look", "capability": "read"}
PAY = {"name": "pay", "approval": True}
TOOLS = [CLICK, LOOK, PAY]
ONE_TURN_AT_A_TIME = {
    "kind": "builtin",
    "command": [sys.executable, "-m", "turngate.runtime", "--no-config", "--strict"],
    "max_processes": 1,
}

_ROUTES = {
    "turn/start": ("POST", "/turns"),
    "turn/steer": ("POST", "/steer"),
    "turn/interrupt": ("POST", "/interrupt"),
    "tool/claim": ("POST", "/tool-requests/{}/claim"),
    "tool/respond": ("POST", "/tool-requests/{}"),
    "permission/respond": ("POST", "/permission-requests/{}"),
    "session/model/set": ("PUT", "/model"),
    "session/tools/get": ("GET", "/tools"),
    "session/tools/set": ("PUT", "/tools"),
    "session/reset": ("POST", "/reset"),
    "session/truncate": ("POST", "/truncate"),
    "session/fork": ("POST", "/fork"),
}


def configuration(provider, **limits):
    config = provider_config(provider)
    config["providers"]["main"]["models"].append("larger")
    return config | {"auth": {"api_keys": [KEY]}, "limits": limits}


class Problem:
    """A refusal over REST, with the `kind` and `message` of an `RpcError`."""

    def __init__(self, response):
        assert response.headers["content-type"] == "application/problem+json", response.text
        body = response.json()
        self.status, self.kind, self.message = response.status_code, body["kind"], body["detail"]
        self.retryable = body["retryable"]
        assert body["status"] == self.status


def said(messages):
    """Roles and contents, of a transcript or of a model request."""
    return [(message["role"], message["content"]) for message in messages if message["role"] != "system"]


def params_of(frames, method):
    return [frame["params"] for frame in frames if frame["method"] == method]


class Chat:
    def __init__(self, gateway, provider, session_id):
        self.gateway = gateway
        self.provider = provider
        self.id = session_id
        self.path = f"/v1/sessions/{session_id}"
        self.sockets = AsyncExitStack()

    def _route(self, method, params):
        verb, path = _ROUTES[method]
        path = path.format(params.pop("requestId", None))
        return verb, self.path + path, None if verb == "GET" else params

    async def call(self, method, /, **params):
        return await self.gateway.ok(*self._route(method, params))

    async def refused(self, method, /, **params):
        return Problem(await self.gateway.request(*self._route(method, params)))

    async def get(self, path="", **query):
        return await self.gateway.get(self.path + path, params=query)

    async def problem(self, path="", **query):
        return Problem(await self.gateway.request("GET", self.path + path, params=query))

    async def delete(self):
        await self.gateway.ok("DELETE", self.path)

    async def fork(self, **body):
        return Chat(self.gateway, self.provider, (await self.call("session/fork", **body))["id"])

    async def tab(self, **options):
        """A socket that stays open until the test ends."""
        return await self.sockets.enter_async_context(self.gateway.socket(self.id, **options))

    async def say(self, text, *reply, **body):
        """A whole turn."""
        if reply:
            self.provider.reply(*reply)
        return await self.gateway.turn(self.id, text, **body)

    async def start(self, text, **body):
        return (await self.call("turn/start", input=text, **body))["turnId"]

    async def queue(self, text):
        return await self.start(text, ifBusy="queue")

    async def hold(self, text="go", **body):
        """Start a turn whose answer waits after "so far ". Returns its id, and the gate that holds it."""
        self.provider.reply("so far ", gate := Gate(), "and the rest")
        turn_id = await self.start(text, **body)

        async def streaming():
            return (await self.get(f"/turns/{turn_id}"))["text"]

        await until(streaming)
        return turn_id, gate

    async def ask(self, tool, args=None):
        """Start a turn that calls a tool, and return the pending request."""
        self.provider.reply(Call(tool, args))
        await self.start(f"use {tool}")
        (request,) = await self.gateway.pending(self.id)
        return request

    async def ended(self, turn_id):
        return await self.gateway.ended(self.id, turn_id)

    async def messages(self):
        return await self.gateway.messages(self.id)

    async def events(self, method=None):
        """Every frame, or the params of those with one method."""
        frames = await self.gateway.events(self.id)
        return frames if method is None else params_of(frames, method)

    async def outcomes(self):
        return [resolved["outcome"] for resolved in await self.events("request/resolved")]

    async def check_log(self):
        """Assert what holds of every idle session's log."""
        frames = await self.events()
        assert [frame["params"]["seq"] for frame in frames] == list(range(1, len(frames) + 1))
        accepted, ended = params_of(frames, "turn/accepted"), params_of(frames, "turn/completed")
        assert sorted(turn["turnId"] for turn in accepted) == sorted(turn["turnId"] for turn in ended)
        asked = params_of(frames, "item/tool_request") + params_of(frames, "item/permission_request")
        resolved = params_of(frames, "request/resolved")
        assert sorted(r["event"]["request_id"] for r in asked) == sorted(r["requestId"] for r in resolved)
        endings = {turn["turnId"]: turn["seq"] for turn in ended}
        assert all(request["seq"] < endings[request["turnId"]] for request in resolved)
