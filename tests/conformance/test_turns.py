"""A turn's events, its endings, steering, and what it leaves in history."""

import asyncio
import itertools
import uuid

import pytest

from tests.conformance.harness import READ, both_apis, error, shared_loop
from tests.support.provider import (
    Bulk,
    Call,
    Finish,
    Gate,
    HttpError,
    NoUsage,
    Reasoning,
    Text,
    Usage,
)
from tests.support.waiting import until

pytestmark = shared_loop

BUSY = error("another turn is active; retry after turn/completed", -32001, retryable=True)
BAD_STEER = error("turn/steer requires an active session and nonempty input")
NO_TURN = error("no active turn for sessionId")
USAGE_KEYS = {"prompt_tokens", "completion_tokens", "total_tokens", "cached_tokens", "cache_write_tokens"}


@both_apis
async def test_10_a_plain_turn_streams_the_providers_text(runtime, model):
    session = await runtime.session(model=model)
    runtime.provider.reply(Text("Hel", "lo \u2028", "wörld 🌍"))
    turn = await runtime.start_turn(session, "a\u2028b\u0085c")
    outcome = {"sessionId": session, "turnId": turn.id, "stopReason": "completed", "error": None}
    assert await turn.completed() == outcome
    assert (turn.text, uuid.UUID(turn.id).version) == ("Hello \u2028wörld 🌍", 4)
    assert runtime.provider.requests[0].prompt == "a\u2028b\u0085c"


@both_apis
async def test_events_come_in_the_order_of_a_round(runtime, model):
    session = await runtime.session({"name": "move"}, model=model)
    turn = await runtime.calling_turn(
        session, Reasoning("let me ", "see"), "Moving.", Call("move", {"x": 1}, id="c1")
    )
    await runtime.decide(turn, "allow_once")
    await runtime.answer(turn, "moved", details={"x": 1})
    await runtime.finish(turn)
    assert [tag for tag, _ in itertools.groupby(turn.tags)] == [
        "step", "request_provenance", "reasoning", "token", "tool_call_started", "tool_call_args_delta",
        "turn_usage", "tool_call", "permission_request", "tool_request", "tool_result", "tool_details",
        "step", "request_provenance", "token", "turn_usage", "messages_updated", "done", "turn/completed",
    ]  # fmt: skip
    assert turn.events("step") == [{"type": "step", "index": index, "max": 0} for index in (1, 2)]
    assert "".join(event["text"] for event in turn.events("reasoning")) == "let me see"
    assert turn.events("tool_call_started") == [
        {"type": "tool_call_started", "id": "c1", "name": "host__move"}
    ]
    assert "".join(event["delta"] for event in turn.events("tool_call_args_delta")) == '{"x": 1}'
    assert turn.events("tool_call") == [
        {"type": "tool_call", "id": "c1", "name": "host__move", "args": {"x": 1}}
    ]
    assert turn.events("tool_result") == [
        {"type": "tool_result", "id": "c1", "content": "moved", "is_error": False}
    ]


@both_apis
async def test_usage_is_reported_for_each_request_and_done_has_the_last(runtime, model):
    turn = await runtime.calling_turn(
        await runtime.session(READ, model=model), Call("look"), Usage(30, 4, cached=8)
    )
    runtime.provider.reply("seen", Usage(50, 2))
    await runtime.answer(turn)
    await runtime.finish(turn)
    first, last = (event["usage"] for event in turn.events("turn_usage"))
    assert first.keys() - {"reasoning_tokens"} == USAGE_KEYS  # Only the built-in runtime counts those.
    assert [first[f"{kind}_tokens"] for kind in ("prompt", "completion", "total", "cached")] == [30, 4, 34, 8]
    assert last["total_tokens"] == 52
    assert turn.events("done") == [{"type": "done", "stop_reason": "stop", "usage": last}]


async def test_done_gives_the_providers_finish_reason_and_no_usage_if_there_was_none(runtime):
    runtime.provider.reply("cut sho", Finish("length"), NoUsage())
    turn = await runtime.run_turn(await runtime.session(), "hello")
    assert turn.events("turn_usage") == []
    assert turn.events("done") == [{"type": "done", "stop_reason": "length", "usage": None}]


async def test_the_closing_snapshot_has_the_system_prompt_but_not_the_answer(runtime):
    turn = await runtime.run_turn(await runtime.session(systemPrompt="Be brief."), "hello")
    [snapshot] = turn.events("messages_updated")
    assert snapshot["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "hello"},
    ]


async def test_38_every_notification_names_its_session_and_turn(runtime):
    for session in (await runtime.session(READ), await runtime.session(READ)):
        turn = await runtime.calling_turn(session)
        await runtime.answer(turn)
        await runtime.finish(turn)
        sent = [frame["params"] for frame in runtime.frames[turn.start :] if "method" in frame]
        assert {(params["sessionId"], params["turnId"]) for params in sent} == {(session, turn.id)}


async def test_46_a_turn_completes_with_no_tools_at_all(runtime):
    started = await runtime.call("session/start", **runtime.options())
    assert (started["tools"], started["toolSpecs"]) == ([], [])
    assert (await runtime.ask(started["sessionId"])).tools == []


async def test_13_a_second_turn_of_one_session_is_refused(runtime):
    session = await runtime.session()
    turn, gate = await runtime.streaming_turn(session)
    assert await runtime.refusal("turn/start", sessionId=session, input="again") == BUSY
    gate.open()
    await runtime.finish(turn)
    assert (await runtime.ask(session, "next")).texts("user") == ["hold on", "next"]


async def test_34_a_waiting_turn_is_out_of_reach_of_other_sessions(runtime):
    other = await runtime.session()
    turn = await runtime.calling_turn(await runtime.session(READ))
    request = await turn.event("tool_request")
    assert await runtime.refusal("turn/steer", sessionId=other, input="hi") == BAD_STEER
    assert await runtime.refusal("turn/interrupt", sessionId=other) == NO_TURN
    if runtime.extended:
        assert (await runtime.ask(other, "alongside")).texts("user") == ["alongside"]
    else:
        assert await runtime.refusal("turn/start", sessionId=other, input="hi") == BUSY
        assert await runtime.refusal("turn/start") == BUSY
    await runtime.call("tool/respond", requestId=request["request_id"], content="ok")
    assert (await runtime.finish(turn)).texts("user") == ["use your tools"]


async def test_14_an_interrupt_ends_the_turn_once_and_drops_the_model_request(runtime):
    session = await runtime.session()
    turn, _ = await runtime.streaming_turn(session)
    assert await runtime.call("turn/interrupt", sessionId=session) == {}
    assert runtime.frames[-2]["params"]["stopReason"] == "interrupted"
    assert not {"done", "error"} & set(turn.tags)
    assert await runtime.refusal("turn/interrupt", sessionId=session) == NO_TURN
    assert (await runtime.sessions())[session]["turns"] == 1
    await until(lambda: runtime.provider.requests[0].abandoned)


async def test_start_interrupt_and_start_written_at_once_are_handled_in_order(runtime):
    session = {"sessionId": await runtime.session()}
    runtime.provider.respond = lambda request: "answer" if request.prompt.endswith("second") else Gate()
    await runtime.exchange(
        {"id": "a", "method": "turn/start", "params": {**session, "input": "first"}},
        {"id": "b", "method": "turn/interrupt", "params": session},
        {"id": "c", "method": "turn/start", "params": {**session, "input": "second"}},
    )
    await runtime.wait_for(lambda frame: frame.get("params", {}).get("stopReason") == "completed")
    order = [frame.get("id") or frame["params"].get("stopReason") for frame in runtime.frames]
    assert [mark for mark in order if isinstance(mark, str)] == ["a", "interrupted", "b", "c", "completed"]
    assert runtime.provider.requests[-1].texts("user") == ["first", "second"]


@both_apis
async def test_a_provider_failure_ends_the_turn_with_the_providers_words(runtime, model):
    session = await runtime.session(model=model)
    runtime.provider.reply(HttpError(400, "that model has retired"))
    turn = await runtime.run_turn(session, "first")
    outcome = await turn.completed()
    assert turn.tags[-2:] == ["error", "turn/completed"]
    assert turn.events("error") == [{"type": "error", "code": "error", "message": outcome["error"]}]
    assert "that model has retired" in outcome["error"]
    assert "\n".join((await runtime.ask(session, "second")).texts("user")).split() == ["first", "second"]
    assert (await runtime.sessions())[session]["turns"] == 2


async def test_a_failure_before_the_stream_is_retried_and_announced(runtime):
    runtime.provider.reply(HttpError(503, "try later", {"Retry-After": "0"}))
    turn = await runtime.run_turn(await runtime.session(), "hello")
    await runtime.finish(turn)
    [retry] = turn.events("retry")
    assert retry.keys() == {"type", "attempt", "max_attempts", "delay_ms", "reason"}
    assert 1 <= retry["attempt"] <= retry["max_attempts"]
    assert (len(turn.events("step")), len(runtime.provider.requests)) == (1, 2)


@pytest.mark.parametrize("ending", ["interrupt", "failure"])
async def test_jan_forgets_the_work_of_an_unfinished_turn_and_an_extended_runtime_keeps_it(runtime, ending):
    session = await runtime.session(READ)
    turn = await runtime.calling_turn(session)
    runtime.provider.reply(*(["partial", Gate()] if ending == "interrupt" else [HttpError(400)]))
    await runtime.answer(turn, "a red door")
    if ending == "interrupt":
        await turn.event("token")
        await runtime.call("turn/interrupt", sessionId=session)
    await turn.completed()
    request = await runtime.ask(session, "next")
    assert request.texts("user") == ["use your tools", "next"]
    assert request.texts("tool") == (["a red door"] if runtime.extended else [])
    assert request.texts("assistant") == (["partial"] if runtime.extended and ending == "interrupt" else [])


async def test_a_conversation_past_the_models_context_is_compacted_and_goes_on(runtime):
    session = await runtime.session()
    for number in range(12):
        await runtime.ask(session, f"chapter {number}: " + "word " * 400)
    before = runtime.provider.requests[-1]
    overflow = HttpError(
        400, "This model's maximum context length is 4096 tokens.", code="context_length_exceeded"
    )
    runtime.provider.reply(overflow)
    runtime.provider.respond = lambda request: "the gist of it"
    turn = await runtime.run_turn(session, "the last question")
    after = await runtime.finish(turn)
    phases = [(event["phase"], event["reason"]) for event in turn.events("compaction")]
    assert phases == [("started", "context_overflow"), ("finished", "context_overflow")]
    assert (after.prompt, b"the gist of it" in after.raw) == ("the last question", True)
    assert len(after.raw) < len(before.raw)
    assert len(turn.events("request_provenance")) == len(runtime.provider.requests) - 12


async def test_48_steers_sent_while_a_call_is_open_follow_its_result(runtime):
    session = await runtime.session(READ)
    turn = await runtime.calling_turn(session)
    request = await turn.event("tool_request")
    for steer in ("go left", "no, right"):
        assert await runtime.call("turn/steer", sessionId=session, input=steer) == {}
    await runtime.call("tool/respond", requestId=request["request_id"], content="ok")
    assert (await runtime.finish(turn)).texts("user") == ["use your tools", "go left", "no, right"]
    assert len(runtime.provider.requests) == 2


async def test_a_steer_during_the_last_request_extends_the_turn(runtime):
    session = await runtime.session()
    turn, gate = await runtime.streaming_turn(session)
    for bad in (" ", [{"type": "text", "text": "parts"}]):
        assert await runtime.refusal("turn/steer", sessionId=session, input=bad) == BAD_STEER
    await runtime.call("turn/steer", sessionId=session, input="one more thing")
    gate.open()
    request = await runtime.finish(turn)
    assert (request.texts("assistant"), request.prompt) == (["partial rest"], "one more thing")
    assert len(turn.events("done")) == 1
    assert await runtime.refusal("turn/steer", sessionId=session, input="too late") == BAD_STEER


async def test_16_a_slow_reader_aborts_the_turn_or_on_an_extended_runtime_pauses_it(fresh):
    await fresh.greet()
    session, flood, start, end = await fresh.session(), Bulk(20_000), Gate(), Gate()
    fresh.provider.reply(start, flood, end)
    turn = await fresh.start_turn(session, "flood")
    fresh.pause_reading()
    start.open()
    if fresh.extended:
        await asyncio.sleep(2)  # the stall under test, which has no effect to wait for
    else:
        await until(lambda: any(request.abandoned for request in fresh.provider.requests))
    fresh.resume_reading()
    end.open()
    outcome = await turn.completed()
    if fresh.extended:
        assert (outcome["stopReason"], turn.text == flood.text) == ("completed", True)
    else:
        assert (outcome["stopReason"], outcome["error"]) == ("error", "RPC output queue overloaded")
        assert (turn.events("error"), flood.text.startswith(turn.text)) == ([], True)
    await fresh.ask(session)
    assert await fresh.close() == 0
    fresh.check_turns()


async def test_17_closing_stdin_interrupts_the_turn_and_exits_cleanly(fresh):
    await fresh.greet()
    turn = await fresh.calling_turn(await fresh.session(READ))
    request = await turn.event("tool_request")
    assert await fresh.close() == 0
    assert (await turn.completed())["stopReason"] == "interrupted"
    cancelled = {
        "type": "tool_request_cancelled",
        "request_id": request["request_id"],
        "reason": "client_gone",
    }
    assert turn.events("tool_request_cancelled") == [cancelled]
    fresh.check_turns()


async def test_a_stream_json_abort_record_is_refused_and_stops_nothing(runtime):
    turn, gate = await runtime.streaming_turn(await runtime.session())
    replies = [frame for frame in await runtime.exchange(b'{"type":"abort"}\n') if "method" not in frame]
    assert [reply["error"]["code"] for reply in replies] == [-32600]
    gate.open()
    await runtime.finish(turn)
