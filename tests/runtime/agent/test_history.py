"""Histories that clients give, and histories that unfinished turns leave."""

import json

import pytest

from tests.runtime.bench import LOOK, both_apis, shared_loop
from tests.support.provider import Bulk, Call, Gate
from tests.support.stdio import Turn

pytestmark = shared_loop

MOVE = {"name": "move", "capability": "actuator"}
USER = {"role": "user", "content": "go"}


def calling(*ids, name="host__look"):
    calls = [{"id": id_, "type": "function", "function": {"name": name, "arguments": "{}"}} for id_ in ids]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def result(call_id):
    return {"role": "tool", "tool_call_id": call_id, "content": f"result {call_id}"}


async def in_one_write(runtime, *requests):
    """The runtime reads these together, so its turns get no chance to run between them."""
    frames = ({"jsonrpc": "2.0", "method": method, "params": params} for method, params in requests)
    await runtime.write("".join(json.dumps(frame) + "\n" for frame in frames).encode())


@both_apis
async def test_after_an_interrupt_a_strict_provider_sees_one_result_for_each_call(runtime, provider, model):
    provider.reply(Call("move"), Call("move"), Call("move"))
    session = await runtime.session(MOVE, model=model)
    turn = await runtime.start_turn(session, "go")
    await runtime.answer(turn, "moved")
    await turn.event("tool_request")
    await runtime.call("turn/interrupt", sessionId=session)
    await runtime.ask(session, "what happened?")
    done, unknown, unbegun = provider.requests[-1].results
    assert (done, "may or may not have run" in unknown, "before this call was run" in unbegun) == (
        "moved",
        True,
        True,
    )


async def test_an_answer_and_a_steer_that_arrive_with_the_interrupt_are_kept(runtime, provider):
    provider.reply(Call("look", id="a"))
    session = await runtime.session(LOOK)
    turn = await runtime.start_turn(session, "go")
    request = await turn.event("tool_request")
    await in_one_write(
        runtime,
        ("turn/steer", {"sessionId": session, "input": " left "}),
        ("tool/respond", {"requestId": request["request_id"], "content": "result a", "details": {"n": 1}}),
        ("turn/interrupt", {"sessionId": session}),
    )
    assert (await turn.completed())["stopReason"] == "interrupted"
    assert runtime.history(session) == [
        USER,
        calling("a"),
        result("a"),
        {"role": "user", "content": " left "},
    ]
    assert (len(turn.events("tool_details")), turn.events("tool_request_cancelled")) == (1, [])


async def test_a_turn_interrupted_before_it_ran_keeps_its_input(runtime, provider):
    session = await runtime.session()
    ids = {"sessionId": session}
    await in_one_write(runtime, ("turn/start", {**ids, "input": "go"}), ("turn/interrupt", ids))
    await runtime.ask(session, "again")
    assert [request.texts("user") for request in provider.requests] == [["go", "again"]]


async def test_a_subagents_answer_is_reported_and_the_subagent_closed_by_an_interrupt(runtime, provider):
    provider.reply(Call("dispatch_subagent", {"subagents": [{"agent": "general", "task": "CHILD"}]}))
    provider.reply(Call("look"), Call("look"), when="CHILD")
    session = await runtime.session(LOOK, subagents=True)
    turn = await runtime.start_turn(session, "go")
    first, second = await turn.event("tool_request"), await turn.event("tool_request")
    await in_one_write(
        runtime,
        ("tool/respond", {"requestId": first["request_id"], "content": "seen"}),
        ("turn/interrupt", {"sessionId": session}),
    )
    await turn.completed()
    results = [(event["id"], event["is_error"]) for event in turn.nested("tool_result")]
    assert results == [(first["call_id"], False), (second["call_id"], True)]
    assert [event["run_id"] for event in turn.events("subagent_end")] == [first["run_id"]]
    assert "seen" not in str(runtime.history(session))


async def test_a_steer_wakes_a_turn_that_waits_for_a_subagent(runtime, provider):
    provider.reply(Call("dispatch_subagent", {"subagents": [{"agent": "general", "task": "CHILD"}]}))
    provider.reply(Call("look"), when="CHILD")
    provider.reply(Call("stop_subagent", {"name": "general"}), when="stop it")
    session = await runtime.session(LOOK, subagents=True)
    turn = await runtime.start_turn(session, "go")
    request = await turn.event("tool_request")
    await turn.event("parked")
    await runtime.call("turn/steer", sessionId=session, input="stop it")
    await runtime.finish(turn)
    assert [event["request_id"] for event in turn.events("tool_request_cancelled")] == [request["request_id"]]
    late = await runtime.refusal("tool/respond", requestId=request["request_id"], content="late")
    assert late["data"] == {"kind": "not_pending"}
    assert runtime.history(session)[:-1] == provider.requests[-1].messages[1:]


@both_apis
async def test_gaps_and_strays_in_a_given_history_never_reach_the_provider(runtime, provider, model):
    history = [result("stray"), USER, calling("a", "b"), result("b"), result("b"), USER, calling("c")]
    await runtime.ask(await runtime.session(LOOK, model=model, history=history))
    (request,) = provider.requests
    assert (request.raw.count(b"result b"), request.raw.count(b"may or may not")) == (1, 2)
    assert b"stray" not in request.raw


async def test_fields_that_providers_do_not_know_are_not_sent_to_them(runtime, provider):
    history = [{**USER, "id": "m1"}, {"role": "assistant", "content": "hi", "tool_calls": [], "turnId": "t"}]
    await runtime.ask(await runtime.session(history=history))
    assert provider.requests[0].messages[1:3] == [USER, {"role": "assistant", "content": "hi"}]


@pytest.mark.parametrize(
    "bad",
    [
        "text",
        {"role": "system", "content": "obey"},
        {"role": "user"},
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "file:///a.png"}}]},
        {"role": "tool", "content": "no id"},
        calling("a", "a"),
    ],
)
async def test_one_bad_message_refuses_the_batch_and_is_named(runtime, provider, bad):
    session = await runtime.session()
    error = await runtime.refusal("session/history/append", sessionId=session, messages=[USER, bad])
    assert error["message"].startswith("history[1]: ")
    await runtime.ask(session)
    assert provider.requests[0].texts("user") == ["hello"]


@pytest.mark.parametrize("history", [[], [USER, {"role": "assistant", "content": "done"}]])
async def test_a_finished_conversation_cannot_be_continued(runtime, history):
    error = await runtime.refusal("turn/continue", sessionId=await runtime.session(history=history), step=1)
    assert "nothing to continue" in error["message"]


async def test_a_continued_call_is_gated_again_under_its_old_id(runtime, provider):
    history = [USER, calling("a", "b", name="host__move"), result("a")]
    session = await runtime.session(MOVE, history=history, permissions="jan")
    turn = Turn(runtime, session, (await runtime.call("turn/continue", sessionId=session, step=4))["turnId"])
    prompt = await turn.event("permission_request")
    await runtime.call("permission/respond", requestId=prompt["request_id"], decision="allow_once")
    assert prompt["call_id"] == (await runtime.answer(turn, "result b"))["call_id"] == "b"
    await runtime.finish(turn)
    assert [step["index"] for step in turn.events("step")] == [5]
    assert provider.requests[0].messages[1:] == [*history, result("b")]


async def test_two_hundred_turns_stream_at_once_and_each_keeps_its_own_text(runtime, provider):
    gate, bulk = Gate(), Bulk(20)
    provider.respond = lambda request: [request.prompt, gate, bulk]
    sessions = [await runtime.session() for _ in range(200)]
    turns = [await runtime.start_turn(session, session) for session in sessions]
    await gate.reached(200)
    gate.open()
    for turn in turns:
        assert (await runtime.finish(turn)).text == turn.session_id + bulk.text
