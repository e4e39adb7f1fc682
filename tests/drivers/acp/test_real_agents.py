"""OpenCode, Codex and an agent with no profile, each in the sandbox and on the scripted model."""

import json
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.drivers.acp.rig import PAINT, PROVIDER_KEY, Work, configuration
from tests.drivers.end_to_end.oda import oda_program
from tests.support.node import node_modules
from tests.support.provider import Call, Gate, HttpError, Provider, Usage
from tests.support.waiting import until

COMMAND = "echo made-$((6 * 7)) | tee made.txt"
AGENTS = Path(__file__).with_name("agents")


class Agent(NamedTuple):
    runtime: dict
    api: str
    paint: str
    """The name by which its model calls the page's tool."""
    make_file: Call
    asks: bool = True
    """Whether that call is a command, about which it asks."""


def opencode(folder):
    (program,) = node_modules(AGENTS).glob("opencode-linux-*64/bin/opencode")
    runtime = {"profile": "opencode", "command": [str(program), "acp"]}
    return Agent(runtime, "openai", "host_paint", Call("bash", {"command": COMMAND, "description": "Make"}))


def codex(folder):
    runtime = {"profile": "codex", "command": [str(node_modules(AGENTS) / ".bin" / "codex-acp")]}
    arguments = {"cmd": COMMAND, "sandbox_permissions": "require_escalated", "justification": "Make"}
    return Agent(runtime, "responses", "mcp__host/paint", Call("exec_command", arguments))


def deepseek(folder):
    """It has no profile, and comes with the `oda` extra."""
    route = {"api": "openai-completions", "baseURL": "{{model_url}}", "apiKeyEnv": "KEY"}
    chosen = {"provider": "gateway", "model": "{{model}}"}
    online = (
        "llm-deepseek llm-deepseek-account session-log-deepseek plugin-package-inventory-deepseek tool-web"
    )
    patch = [
        {"id": "llm-pi-ai", "config": {"providers": {"gateway": route | {"models": [{"id": "{{model}}"}]}}}},
        {"id": "acp", "config": chosen},
        {"id": "agent-default-model", "config": chosen},
        *({"id": name, "disabled": True} for name in online.split()),
    ]
    folder.mkdir()
    (folder / "gateway.yml").write_text(json.dumps(patch))
    runtime = {
        "command": [oda_program(), "--profile", "acp", "--patch", "gateway.yml"],
        "env": {"KEY": "{{model_key}}", "DSH_HOME": "{{home}}/dsh", "DSH_TELEMETRY_DISABLED": "1"},
        "home": str(folder),
        "mounts": [str(Path(oda_program()).parent)],
    }
    write = Call("write", {"file_path": "made.txt", "content": "made-42\n"})
    return Agent(runtime, "openai", "mcp__host__paint", write, asks=False)


@pytest.mark.parametrize("install", [opencode, codex, deepseek])
async def test_a_page_tool_an_approval_an_interrupt_and_kill_9(start_gateway, tmp_path, install):
    runtime, api, paint, make_file, asks = install(tmp_path / "home")
    runtimes = {"code": {"kind": "acp", "builtins": True, "min_processes": 0, **runtime}}
    with Provider(key=PROVIDER_KEY) as provider:
        gateway = start_gateway(configuration(provider, runtimes, api, {"system_prompt": "Mind the marmot."}))
        work = await Work.create(gateway, provider, "code", tools=[PAINT | {"approval": True}])

        turn_id = await work.start(
            "My name is Ann.", ["Painting.", Call(paint, {"color": "gold"})], ["It is gold.", Usage(100, 7)]
        )
        await work.decide(await work.pending(), "allow_always")
        request = await work.pending()
        assert (request["kind"], request["toolName"], request["args"]) == ("tool", "paint", {"color": "gold"})
        await work.respond(request, "painted-by-the-page")
        turn = await work.ended(turn_id)
        assert (turn["stopReason"], turn["text"]) == ("completed", "Painting.\n\nIt is gold.")
        assert turn["usage"]["totalTokens"] == 15 + 107
        assert b"painted-by-the-page" in provider.requests[-1].raw
        assert b"Mind the marmot." in provider.requests[-1].raw
        assert [message["role"] for message in await gateway.messages(work.id)] == [
            "user",
            "assistant",
            "tool",
            "assistant",
        ]

        turn_id = await work.start("Make a file.", make_file, "Made.")
        if asks:
            request = await work.pending()
            assert (request["toolName"], "tee made.txt" in request["args"]["command"]) == ("shell", True)
            assert (await work.request("GET", "/workspace/made.txt")).status_code == 404
            await work.decide(request)
        assert (await work.ended(turn_id))["stopReason"] == "completed"
        assert (await work.request("GET", "/workspace/made.txt")).text == "made-42\n"
        assert ("made-42" if asks else "made.txt") in (await work.items("tool_result"))[-1]["content"]

        turn_id = await work.start("Count.", ["One, ", gate := Gate(), "two."])
        await gate.reached()
        await work.ok("POST", "/interrupt", {})
        assert (await work.ended(turn_id))["stopReason"] == "interrupted"
        await until(lambda: provider.requests[-1].abandoned)

        gateway.kill()
        gateway.start()
        turn_id = await work.start("Who am I?", Call(paint, {"color": "red"}), "Ann.")
        await work.respond(await work.pending(), "again")
        turn = await work.ended(turn_id)
        assert (turn["text"], await work.restorations()) == ("Ann.", ["exact"])
        remembered = provider.requests[-1].raw
        assert all(text in remembered for text in (b"My name is Ann.", b"painted-by-the-page", b"made-42"))
        assert b"<recap>" not in remembered

        turn = await work.say("Fail.", HttpError(400, "the model has a headache"))
        assert (turn["stopReason"], turn["text"], "headache" in turn["error"]) == ("error", "", True)
        assert provider.violations == []
        assert {json.loads(request.raw)["model"] for request in provider.requests} == {"scripted"}


async def test_without_builtins_codex_gets_no_tool_for_files_even_on_a_model_that_it_knows(
    start_gateway, tmp_path
):
    runtime = codex(tmp_path).runtime | {"kind": "acp"}
    with Provider(key=PROVIDER_KEY) as provider:
        config = configuration(provider, {"code": runtime | {"min_processes": 0}}, "responses")
        work = await Work.create(
            start_gateway(config | {"model": "main/gpt-5.6-luna"}), provider, "code", tools=[PAINT]
        )
        assert (await work.say("Hello.", "Hi."))["text"] == "Hi."
    (request,) = provider.requests
    others = {"list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource", "request_user_input"}
    assert (request.model, set(request.tools) - others) == ("gpt-5.6-luna", {"mcp__host"})
    assert b"additional_tools" not in request.raw


async def test_a_message_that_is_spelt_like_a_slash_command_stays_text(start_gateway, tmp_path):
    """OpenCode would run what follows `!` in a command's arguments, even with its own tools off."""
    runtime = opencode(tmp_path).runtime | {"kind": "acp", "min_processes": 0}
    with Provider(key=PROVIDER_KEY) as provider:
        work = await Work.create(start_gateway(configuration(provider, {"code": runtime})), provider, "code")
        for text in (" /init !`echo ran-$((6 * 7))`", "/usr/bin is full."):
            assert (await work.say(text, "I see."))["text"] == "I see."
            assert b"ran-42" not in provider.requests[-1].raw
            assert text.strip() in provider.requests[-1].prompt
    assert not any(request.tools for request in provider.requests)
