"""The same driver on the built-in runtime, with its extensions and without."""

import asyncio
import sys

import pytest

from tests.drivers.jan_rig import RecordingSink, Rig, begin, say
from tests.support.provider import Bulk, Call, Gate, HttpError, Provider
from turngate.drivers.base import Capabilities, SessionSpec
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.protocol.tools import Answer, Tool

MODEL = "main/scripted"
STRICT = {"kind": "jan", "command": [sys.executable, "-m", "turngate.runtime", "--strict"]}


@pytest.fixture
def provider():
    with Provider(key="the-key") as provider:
        yield provider
    assert provider.violations == []


@pytest.fixture
async def start(tmp_path, provider):
    rig = Rig(tmp_path)
    main = {"base_url": provider.url, "api_key": "the-key"}
    limited = {**main, "max_output_tokens": 77, "max_attempts": 1}
    yield lambda config=None: rig.start(config or {}, providers={"main": main if config else limited})
    await rig.stop()


@pytest.mark.parametrize("config", [None, STRICT], ids=["builtin", "strict"])
async def test_a_tool_round_trip(start, provider, config):
    runtime = await start(config)
    extended = config is None
    extensions = ("concurrent_turns", "history", "continue_turns", "continue_answers", "live_tools", "pdfs")
    models = ("model_settings", "fallback_models", "output_schema", "newest_context", "model_requests")
    assert runtime.capabilities == Capabilities(**dict.fromkeys((*extensions, *models), extended))
    session = await runtime.open(SessionSpec(MODEL, "Be brief.", [Tool("clock")], subagents=True))
    provider.reply(Call("clock"))
    provider.reply("It is noon.")
    sink = begin(session, "Time?")
    request = await sink.nth("tool_request")
    assert request["call_id"] == sink.of("tool_call")[0]["id"]
    session.respond_tool(request["request_id"], Answer("12:00", False, {"zone": "UTC"}))
    assert (await sink.ending())[0] == "completed"
    assert (sink.text, provider.requests[-1].results) == ("It is noon.", ["12:00"])
    assert provider.requests[-1].body.get("max_tokens") == (77 if extended else None)
    assert [m["role"] for m in sink.messages] == ["user", "assistant", "tool", "assistant"] * extended


async def test_tokens_still_on_their_way_when_a_session_closes_are_not_heard(start, provider):
    runtime = await start()
    session = await runtime.open(SessionSpec(MODEL))
    provider.reply(Bulk(50_000), Gate())
    sink = begin(session, "Go on", token=lambda: runtime.pause(True))
    await sink.nth("token")
    closing = asyncio.create_task(session.close())
    await asyncio.sleep(0)
    before = len(sink.events)
    runtime.pause(False)
    await closing
    assert (len(sink.events), sink.endings) == (before, [])


async def test_the_runtimes_own_tools_are_told_from_the_hosts(start):
    session = await (await start()).open(SessionSpec(MODEL, tools=[Tool("clock")], subagents=True))
    names = [spec["function"]["name"] for spec in session.own_tools]
    assert "dispatch_subagent" in names
    assert "host__clock" not in names


async def test_a_history_longer_than_a_line_is_restored(start, provider):
    history = [{"role": role, "content": f"{n}" * 2**20} for n in range(9) for role in ("user", "assistant")]
    await say(await (await start()).open(SessionSpec(MODEL, "Go on.", history=history)), "next")
    assert provider.requests[-1].messages[1:-1] == history


async def test_a_waiting_turn_goes_on_in_another_process(start, provider):
    first = await start()
    provider.reply(Call("clock"))
    before = begin(await first.open(SessionSpec(MODEL, tools=[Tool("clock")])), "Time?")
    asked = await before.nth("tool_request")
    await first.stop()
    session = await (await start()).open(SessionSpec(MODEL, tools=[Tool("clock")], history=before.messages))
    session.continue_turn(1, after := RecordingSink())
    again = await after.nth("tool_request")
    assert again["call_id"] == asked["call_id"]
    session.respond_tool(again["request_id"], Answer("12:00", False))
    assert (await after.ending())[0] == "completed"
    assert [step["index"] for step in after.of("step")] == [2]


async def test_a_steer_that_crosses_a_failure_stays_in_the_history(start, provider):
    session = await (await start()).open(SessionSpec(MODEL))
    provider.reply(HttpError(503, "busy"))
    sink = begin(session, "first", error=lambda: session.steer("late"))
    stop_reason, _, retryable = await sink.ending()
    assert (stop_reason, retryable) == ("error", True)
    assert [message["content"] for message in sink.messages] == ["first", "late"]
    await say(session, "next")
    assert provider.requests[-1].texts("user") == ["first", "late", "next"]


async def test_an_unread_steer_is_recorded_once_when_interrupted(start, provider):
    session = await (await start()).open(SessionSpec(MODEL))
    provider.reply("so far", Gate())
    sink = begin(session, "first", token=lambda: (session.steer("unread"), session.interrupt()))
    assert (await sink.ending())[0] == "interrupted"
    assert [message["content"] for message in sink.messages] == ["first", "so far", "unread"]


async def test_a_result_past_the_cap_spares_the_other_turns(start, provider):
    runtime = await start()
    provider.reply("before ", gate := Gate(), "after", when="bystander")
    bystander = begin(await runtime.open(SessionSpec(MODEL)), "bystander")
    await gate.reached()
    provider.reply(*["x" * 2**20] * (MAX_MESSAGE_BYTES // 2**20 + 1), when="culprit")
    assert (await begin(await runtime.open(SessionSpec(MODEL)), "culprit").ending())[0] == "error"
    gate.open()
    assert ((await bystander.ending())[0], bystander.text) == ("completed", "before after")
