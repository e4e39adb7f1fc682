"""The runtime under test, with its private HOME and scripted model server."""

import base64
import contextlib
import os
import shlex
import tempfile
from pathlib import Path

import pytest
import tomli_w

from tests.support.provider import MODEL, Call, Gate, Provider
from tests.support.stdio import FORKED, Runtime

BUILT_IN = [FORKED, "runtime"]
CHOSEN = shlex.split(os.environ.get("TURNGATE_CONFORMANCE_COMMAND", ""))
COMMANDS = {"chosen": CHOSEN} if CHOSEN else {"builtin": BUILT_IN, "strict": [*BUILT_IN, "--strict"]}
# The program whose subcommands are `run`, `schema` and `rpc-schema`: `jan cli agent`, or ours.
PROGRAM = CHOSEN[:-1] if CHOSEN else [FORKED, "cli", "agent"]
QUIET = {"JAN_CLI_NO_UPDATE_CHECK": "1", "OTEL_SDK_DISABLED": "true"}

OTHER_MODEL = "scripted-other"
ANTHROPIC_MODEL = "scripted-anthropic"
MIB = 2**20
CAPS = {
    "mime_types": ["image/png", "image/jpeg", "image/gif", "image/webp"],
    "max_image_bytes": 5 * MIB,
    "max_message_image_bytes": 10 * MIB,
    "max_images": 8,
    "max_line_bytes": 16 * MIB,
    "max_echo_bytes": 4096,
}
SUBAGENT_TOOLS = ["dispatch_subagent", "message_subagent", "stop_subagent", "list_subagents"]
READ = {"name": "look", "capability": "read"}
ACTUATOR = {"name": "move", "capability": "actuator"}

# Why a behaviour of Jan's does not apply to the built-in runtime.
NO_SHELL = "the built-in runtime has no shell or file tools"
NO_MEMORY = "the built-in runtime has no project memory"
NO_THREADS = "the built-in runtime saves no threads; the gateway's log keeps conversations"
NO_PROJECTS = "the built-in runtime reads no per-project agent.toml"
CONFIG_READ_ONCE = "the built-in runtime reads its configuration at launch, and exits if it is broken"
NOT_JAN = "the built-in runtime gives its own name"

shared_loop = pytest.mark.asyncio(loop_scope="module")
both_apis = pytest.mark.parametrize("model", [MODEL, ANTHROPIC_MODEL])
needs_program = pytest.mark.skipif(
    bool(CHOSEN) and CHOSEN[-1] not in ("rpc", "runtime"),
    reason="the command does not end in `rpc` or `runtime`, so its sibling subcommands are unknown",
)


def text(value):
    return {"type": "text", "text": value}


def image(data=b"ABC", mime="image/png"):
    return {
        "type": "image_url",
        "image_url": {"url": f"data:{mime};base64,{base64.b64encode(data).decode()}"},
    }


def error(message, code=-32602, **data):
    return {"code": code, "message": message, "data": data or None}


def not_pending(label, request_id):
    message = f"no {label} request '{request_id}' is pending (answered, cancelled, or never issued)"
    return error(message, kind="not_pending")


def write_config(home, provider):
    """Two providers with their own keys, one for each API, both served by `provider`."""
    providers = {
        "first": {"api_key": "key-1", "base_url": provider.url, "models": [MODEL, OTHER_MODEL]},
        "second": {**provider.jan_table("anthropic"), "api_key": "key-2", "models": [ANTHROPIC_MODEL]},
    }
    path = home / ".jan" / "config.toml"
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        tomli_w.dumps({"default_model": MODEL, "claude_code_alias": False, "providers": providers})
    )


@contextlib.asynccontextmanager
async def launch(command, respond=None):
    """A process that has had no handshake. It must write nothing but frames to stdout."""
    with Provider(respond) as provider, tempfile.TemporaryDirectory() as folder:
        write_config(Path(folder), provider)
        async with Subject(command, Path(folder), provider) as subject:
            yield subject
        assert (subject.noise, provider.violations) == ([], [])


class Subject(Runtime):
    def __init__(self, command, home, provider):
        super().__init__(command, home=home, env=QUIET)
        self.provider = provider

    async def greet(self):
        """Shake hands and find out what this runtime is."""
        self.hello = await self.handshake()
        self.extended = self.hello["capabilities"].get("concurrentTurns", False)
        probe = await self.call("session/start", cwd=self.project(), ephemeral=True)
        self.is_jan = "shell" in probe["tools"]
        await self.call("session/archive", sessionId=probe["sessionId"])

    def jan_only(self, reason):
        if not self.is_jan:
            pytest.skip(reason)

    def project(self):
        return tempfile.mkdtemp(dir=self.home)

    def options(self, *tools, **options):
        """Params for a session that has only these host tools and leaves nothing on disk."""
        return {"cwd": self.project(), "ephemeral": True, "builtins": False, "tools": list(tools), **options}

    async def session(self, *tools, **options):
        return await self.start_session(**self.options(*tools, **options))

    async def ask(self, session, content="hello"):
        """Run a turn that must succeed, and return the last request that it made of the model."""
        turn = await self.run_turn(session, content)
        return await self.finish(turn)

    async def finish(self, turn):
        outcome = await turn.completed()
        assert (outcome["stopReason"], outcome["error"]) == ("completed", None), outcome
        return self.provider.requests[-1]

    async def streaming_turn(self, session):
        """A turn that has streamed "partial " and is held, and the gate that holds it."""
        gate = Gate()
        self.provider.reply("partial ", gate, "rest")
        turn = await self.start_turn(session, "hold on")
        await turn.event("token")
        return turn, gate

    async def calling_turn(self, session, *calls):
        """A turn whose first round makes these calls, by default one of `look`."""
        self.provider.reply(*(calls or [Call("look")]))
        return await self.start_turn(session, "use your tools")

    async def answer(self, turn, content="ok", **extra):
        """Answer the turn's next tool request, and return that request."""
        request = await turn.event("tool_request")
        assert (
            await self.call("tool/respond", requestId=request["request_id"], content=content, **extra) == {}
        )
        return request

    async def attend(self, turn):
        """Answer the turn's tool request if it makes one, and return the turn."""
        settling = ("item/tool_request", "turn/completed")
        if (await self.wait_for(lambda frame: frame.get("method") in settling, turn.start))[
            "method"
        ] == settling[0]:
            await self.answer(turn)
        return turn

    async def decide(self, turn, decision):
        """Answer the turn's next permission request, and return that request."""
        request = await turn.event("permission_request")
        assert await self.call("permission/respond", requestId=request["request_id"], decision=decision) == {}
        return request

    async def sessions(self):
        return {entry["id"]: entry for entry in (await self.call("session/list"))["sessions"]}

    async def exchange(self, *frames):
        """Send these frames or raw lines, and return all that comes back before a later request's reply."""
        start = len(self.frames)
        for frame in frames:
            await self.write(frame)
        fence = await self.request("session/list")
        return self.frames[start : self.frames.index(fence, start)]

    async def clear(self):
        """End every turn and session, ready for the next test."""
        self.resume_reading()
        for session in await self.sessions():
            await self.request("turn/interrupt", {"sessionId": session})
            await self.call("session/archive", sessionId=session)

    def check_turns(self):
        """Hold every notification so far to the rules that all turns follow."""
        accepted, running = set(), {}
        for frame in self.frames:
            assert frame["jsonrpc"] == "2.0", frame
            if "method" not in frame:
                if turn_id := frame.get("result", {}).get("turnId"):
                    accepted.add(turn_id)
                continue
            params = frame["params"]
            assert "id" not in frame, f"the server sent a request: {frame}"
            assert params["turnId"] in accepted, f"before its turn's reply or after its end: {frame}"
            assert running.setdefault(params["turnId"], params["sessionId"]) == params["sessionId"], frame
            if frame["method"] == "turn/completed":
                accepted.remove(params["turnId"])
                assert (params["error"] is not None) == (params["stopReason"] == "error"), frame
            elif not (self.extended and frame["method"] == "history/changed"):
                assert frame["method"] == f"item/{params['event']['type']}", frame
        assert not accepted, f"turns that never completed: {accepted}"
