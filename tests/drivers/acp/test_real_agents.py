"""OpenCode, Codex and an agent with no profile, each in the sandbox and on the scripted model."""

import json
from pathlib import Path

import pytest

from tests.drivers.acp.rig import PAINT, PROVIDER_KEY, Work, configuration, scripted
from tests.support.node import node_modules
from tests.support.provider import Call, Gate, HttpError, Provider, Usage
from tests.support.waiting import until

COMMAND = "echo made-$((6 * 7)) | tee made.txt"


def opencode():
    (program,) = node_modules(Path(__file__).with_name("agents")).glob("opencode-linux-*64/bin/opencode")
    runtime = {"profile": "opencode", "command": [str(program), "acp"]}
    return (
        runtime,
        "openai",
        lambda args: Call("host_paint", args),
        Call("bash", {"command": COMMAND, "description": "Make"}),
    )


def codex():
    program = node_modules(Path(__file__).with_name("agents")) / ".bin" / "codex-acp"
    shell = Call(
        "exec_command", {"cmd": COMMAND, "sandbox_permissions": "require_escalated", "justification": "Make"}
    )
    return (
        {"profile": "codex", "command": [str(program)]},
        "responses",
        lambda args: Call("mcp__host/paint", args),
        shell,
    )


def no_profile():
    return scripted(), "openai", lambda args: Call("host_paint", args), Call("sh", {"command": COMMAND})


@pytest.mark.parametrize("agent", [opencode, codex, no_profile])
async def test_a_page_tool_an_approval_an_interrupt_and_kill_9(start_gateway, agent):
    runtime, api, paint, shell = agent()
    runtimes = {"code": {"kind": "acp", "builtins": True, "min_processes": 0, **runtime}}
    with Provider(key=PROVIDER_KEY) as provider:
        gateway = start_gateway(configuration(provider, runtimes, api, {"system_prompt": "Mind the marmot."}))
        work = await Work.create(gateway, provider, "code", tools=[PAINT])

        turn_id = await work.start(
            "My name is Ann.", ["Painting.", paint({"color": "gold"})], ["It is gold.", Usage(100, 7)]
        )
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

        turn_id = await work.start("Make a file.", shell, "Made.")
        request = await work.pending()
        assert (request["toolName"], "tee made.txt" in request["args"]["command"]) == ("shell", True)
        assert (await work.request("GET", "/workspace/made.txt")).status_code == 404
        await work.decide(request)
        assert (await work.ended(turn_id))["stopReason"] == "completed"
        assert (await work.request("GET", "/workspace/made.txt")).text == "made-42\n"
        assert "made-42" in (await work.items("tool_result"))[-1]["content"]

        turn_id = await work.start("Count.", ["One, ", gate := Gate(), "two."])
        await gate.reached()
        await work.ok("POST", "/interrupt", {})
        assert (await work.ended(turn_id))["stopReason"] == "interrupted"
        await until(lambda: provider.requests[-1].abandoned)

        gateway.kill()
        gateway.start()
        turn_id = await work.start("Who am I?", paint({"color": "red"}), "Ann.")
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
