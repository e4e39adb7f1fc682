"""The function form, and with it all that the host does for any agent."""

import json

import pytest

from tests.agent.hosting import answer, hosting, open_chat, runs
from tests.support.chat import said
from tests.support.waiting import until


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with hosting(tmp_path_factory.mktemp("gateway"), ["plain"]) as gateway:
        yield gateway


@pytest.fixture
async def chat(gateway):
    chat = await open_chat(gateway, "plain")
    yield chat
    await chat.check_log()


async def test_it_calls_the_sessions_tools_and_reads_its_history(chat):
    turn_id = await chat.start("call click look")
    for name in ("click", "look"):
        request = await answer(chat, "tool/respond", content=f"did {name}")
        assert (request["toolName"], request["args"]) == (name, {"on": "buy"})
    assert (await chat.ended(turn_id))["text"] == "Calling. \n\ndid click did look"
    shown = said(await chat.messages())
    seen = json.loads((await (await chat.fork()).say("describe"))["text"])
    assert said(seen["history"]) == shown
    assert [tool["name"] for tool in seen["tools"]] == ["click", "look"]
    assert "RUNS" in seen["env"]
    assert not any(name.startswith("TURNGATE") for name in seen["env"])


async def test_a_failed_call_raises(chat):
    assert (await chat.say("call absent"))["text"].endswith("failed: this session has no tool 'absent'")


@pytest.mark.parametrize(
    "setting",
    [{"model": "demo/echo"}, {"systemPrompt": "Hi"}, {"subagents": True}, {"modelSettings": {"topP": 0.5}}],
)
async def test_a_setting_that_it_would_ignore_is_refused(gateway, setting):
    response = await gateway.request("POST", "/v1/sessions", setting)
    assert response.json()["kind"] == "unsupported"


async def test_its_sessions_do_not_claim_the_default_model(gateway, chat):
    (runtime,) = (await gateway.get("/v1/runtimes"))["runtimes"]
    assert runtime["models"] == [(await chat.get())["model"]] == ["python/plain"]
    assert not any(runtime["capabilities"][name] for name in ("continue", "modelChange", "systemPrompt"))


async def test_what_it_prints_goes_to_the_log(gateway, chat):
    assert (await chat.say("print"))["text"] == "stdin had ''"
    await until(lambda: "from a child" in gateway.log)
    assert "loading the plain agent" in gateway.log


@pytest.mark.parametrize(
    ("text", "logged"), [("exit", "goodbye"), ("cancel", "CancelledError"), ("number", "must yield str")]
)
async def test_a_failure_ends_only_its_turn(gateway, chat, text, logged):
    pids = await gateway.runtime_pids()
    assert (await chat.say(text))["error"] == "the agent failed; the gateway's log says why"
    await until(lambda: logged in gateway.log)
    assert (await chat.say("hi"))["text"] == "You said: hi"
    assert await gateway.runtime_pids() == pids


async def test_nothing_follows_an_interrupt(chat):
    turn_id = await chat.start("stubborn")
    await until(lambda: chat.events("item/token"))
    await chat.call("turn/interrupt")
    await until(lambda: runs(chat))
    assert (await chat.ended(turn_id))["text"] == "so far"


async def test_it_is_not_run_again_after_a_crash_at_its_first_line(chat):
    assert (await chat.say("crash"))["stopReason"] == "error"
    assert runs(chat) == [("crash", {})]


async def test_an_agent_that_blocks_is_named_in_the_log_and_replaced(tmp_path):
    with hosting(tmp_path, ["plain"], rpc_timeout=5) as gateway:
        chat = await open_chat(gateway, "plain")
        assert (await chat.say("block"))["stopReason"] == "error"
        await until(lambda: "time.sleep(600)" in gateway.log)
        assert (await chat.say("hi"))["text"] == "You said: hi"
