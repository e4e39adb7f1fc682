"""Turns on the stand-in for Jan."""

import json

import pytest

from tests.drivers.jan_rig import Rig, begin, say
from tests.support.waiting import until
from turngate.drivers.base import SessionSpec
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.protocol.tools import Answer, Tool

COMPLETED, INTERRUPTED = ("completed", None, False), ("interrupted", None, False)
TOOLS = [Tool("move"), Tool("arm.look", capability="read")]


@pytest.fixture
async def rig(tmp_path):
    yield (rig := Rig(tmp_path))
    await rig.stop()


def event(**fields):
    return f"!event {json.dumps(fields)}\n"


def nested(**fields):
    return event(type="subagent", run_id="sub-1", name="x", event=fields)


async def test_events_pass_unknown_ones_too_but_never_the_system_prompt(rig):
    sink = await say(await rig.session(system_prompt="private"), "!noise\n!unknown\n!surrogate\n!big")
    assert sink.text == "known cut \ufffd emoji" + "x" * 5 * 2**20
    assert sink.of("hologram") == [{"type": "hologram", "shape": "cube"}]
    assert sink.events[-1]["type"] == "done"
    assert "private" not in str(sink.events)


async def test_a_line_past_the_cap_fails_that_turn_alone(rig):
    session = await rig.session()
    stop_reason, error, retryable = await begin(session, "!huge\n!hang").ending()
    assert (stop_reason, retryable) == ("error", False)
    assert str(MAX_MESSAGE_BYTES) in error
    assert (await say(session, "next")).text == "echo: next"


async def test_a_history_snapshot_past_the_cap_is_ignored(rig):
    session = await rig.session()
    for _ in range(2):
        assert (await say(session, "x" * 9 * 2**20 + "\n!say fine")).text == "fine"


async def test_failures_say_whether_to_retry(rig):
    session = await rig.session()
    assert await begin(session, "!fail no credit").ending() == ("error", "no credit", False)
    assert await begin(session, "!overload").ending() == ("error", "RPC output queue overloaded", True)
    assert await begin(session, " ").ending() == ("error", "'user' text is empty", False)
    assert "byte cap" in (await begin(session, "x" * MAX_MESSAGE_BYTES).ending())[1]


async def test_requests_are_matched_to_their_calls(rig):
    session = await rig.session("--repeat-call-ids", tools=TOOLS)
    sink = begin(session, '!call arm.look {"n":1} + move + arm.look {"n":2} + arm.look {"n":1}\n!call move')
    for number in range(1, 6):
        request = await sink.nth("tool_request", number)
        session.respond_tool(request["request_id"], Answer(request["call_id"], False))
    assert await sink.ending() == COMPLETED
    assert [(r["call_id"], r["tool_name"], r["args"]) for r in sink.of("tool_request")] == [
        ("call_1", "move", {}),
        ("call_0", "arm.look", {"n": 1}),
        ("call_2", "arm.look", {"n": 2}),
        ("call_3", "arm.look", {"n": 1}),
        ("call_0", "move", {}),
    ]
    assert all(result["content"] == result["id"] for result in sink.of("tool_result"))


async def test_a_nested_prompt_shows_its_arguments_and_can_be_answered(rig):
    session = await rig.session(subagents=True)
    sink = begin(session, "!child x !shell ls -l")

    def inner(tag):
        return [outer["event"] for outer in sink.of("subagent") if outer["event"]["type"] == tag]

    [prompt] = await until(lambda: inner("permission_request"))
    assert (prompt["call_id"], prompt["args"]) == (inner("tool_call")[0]["id"], {"command": "ls -l"})
    session.respond_permission(prompt["request_id"], "allow_once")
    assert await sink.ending() == COMPLETED
    assert "ran ls -l" in sink.text


async def test_a_prompt_shows_the_call_that_it_is_about(rig):
    script = (
        event(type="tool_call", id="inside", name="read", args={"path": "notes.txt"})
        + event(type="tool_call", id="outside", name="read", args={"path": "../other/plan.txt"})
        + event(type="tool_call", id="host", name=TOOLS[1].advertised, args={"n": 1})
        + event(type="permission_request", request_id="p1", tool_name="read", path="/srv/other/plan.txt")
        + event(type="permission_request", request_id="p2", tool_name=TOOLS[1].advertised, path=None)
    )
    sink = await say(await rig.session(tools=TOOLS), script)
    assert [(p["call_id"], p["tool_name"], p["args"]) for p in sink.of("permission_request")] == [
        ("outside", "read", {"path": "../other/plan.txt"}),
        ("host", "arm.look", {"n": 1}),
    ]


async def test_a_subagents_request_that_overtakes_its_call_waits_for_it(rig):
    script = (
        event(type="tool_call", id="parents", name="host__move", args={})
        + event(type="tool_request", request_id="h1", tool_name="move", args={}, run_id="sub-1")
        + nested(type="tool_call", id="childs", name="host__move", args={})
        + event(type="tool_request", request_id="h2", tool_name="move", args={}, run_id="sub-1")
    )
    sink = begin(await rig.session(tools=TOOLS), script + "!hang")
    assert (await sink.nth("tool_request", 2))["call_id"] not in ("parents", "childs")
    assert sink.of("tool_request")[0]["call_id"] == "childs"


@pytest.mark.parametrize("content", ["x" * MAX_MESSAGE_BYTES, [{"type": "sound"}]], ids=["long", "refused"])
async def test_an_answer_that_cannot_be_delivered_does_not_strand_the_turn(rig, content):
    session = await rig.session(tools=TOOLS)
    sink = begin(session, "!call move")
    session.respond_tool((await sink.nth("tool_request"))["request_id"], Answer(content, False))
    assert await sink.ending() == COMPLETED
    assert "its result could not be delivered" in sink.text


async def test_a_session_cannot_answer_anothers_request(rig):
    session = await rig.session(tools=TOOLS)
    other = await rig.runtimes[0].open(SessionSpec("main/m"))
    sink = begin(session, "!call move")
    request_id = (await sink.nth("tool_request"))["request_id"]
    waiting = begin(other, "next")
    other.respond_tool(request_id, Answer("theirs", False))
    session.respond_tool(request_id, Answer("mine", False))
    assert (await sink.ending(), await waiting.ending()) == (COMPLETED, COMPLETED)
    assert (sink.text, waiting.text) == ("heard: mine", "echo: next")


async def test_a_steer_that_is_read_starts_no_follow_up(rig):
    session = await rig.session()
    sink = begin(session, "!wait")
    session.steer("left")
    assert await sink.ending() == COMPLETED
    assert sink.text.endswith("heard: left")
    assert len(rig.sent("turn/start")) == 1


async def test_steers_that_jan_drops_are_read_in_a_follow_up(rig):
    session = await rig.session()
    gate = rig.folder / "gate"
    sink = begin(session, f"!drop-steer {gate}")
    await sink.nth("step")
    session.steer("!wait")
    session.steer("second")
    await until(lambda: len(rig.sent("turn/steer")) == 2)
    gate.touch()
    assert await sink.ending() == COMPLETED
    assert sink.text.endswith("heard: second")
    assert [step["index"] for step in sink.of("step")] == [1, 2, 3]
    assert len(sink.of("done")) == 1


async def test_a_steer_that_crosses_the_ending_is_read(rig):
    session = await rig.session()
    sink = begin(session, "!say one", turn_usage=lambda: session.steer("late"))
    assert await sink.ending() == COMPLETED
    assert sink.text == "oneecho: late"


async def test_an_interrupt_that_crosses_the_start_or_the_end_is_harmless(rig):
    session = await rig.session()
    sink = begin(session, "!hang")
    session.interrupt()
    assert await sink.ending() == INTERRUPTED
    assert await begin(session, "hi", turn_usage=session.interrupt).ending() == COMPLETED
    session.interrupt()
    await say(session, "!tokens 50")


async def test_an_interrupt_rules_out_a_follow_up(rig):
    session = await rig.session()
    sink = begin(session, "hi", turn_usage=lambda: (session.steer("late"), session.interrupt()))
    assert await sink.ending() == INTERRUPTED
    assert len(rig.sent("turn/start")) == 1


async def test_closing_stops_the_turn_in_silence_and_frees_the_process(rig):
    session = await rig.session(tools=TOOLS)
    sink = begin(session, "!call move")
    await sink.nth("tool_request")
    await session.close()
    await say(await rig.runtimes[0].open(SessionSpec("main/m")), "next")
    assert (sink.endings, sink.events[-1]["type"]) == ([], "tool_request")
    assert len(rig.sent("session/archive")) == 1


@pytest.mark.parametrize(
    ("command", "cause"), [("!call-exit", "status 3"), ("!call-silent", "did not answer")]
)
async def test_a_process_lost_with_a_call_open_is_reported_once(rig, command, cause):
    session = await rig.session(tools=TOOLS, rpc_timeout=4)
    sink = begin(session, f"{command} move")
    ending = await sink.ending()
    assert ending[0] == "lost"
    assert cause in ending[1]
    assert len(sink.of("tool_request")) == 1
    assert await begin(session, "again").ending() == ending
    await session.close()
    await rig.stop()
    assert (rig.losses, sink.endings) == ([ending[1]], [ending])


async def test_stopping_is_a_loss_to_turns_but_not_to_the_owner(rig):
    sink = begin(await rig.session(), "!hang")
    await rig.stop()
    assert (sink.endings, rig.losses) == ([("lost", "the runtime was stopped", True)], [])
