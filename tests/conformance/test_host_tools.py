"""Host tool calls, their answers, and permission prompts."""

import re

import pytest

from tests.conformance.harness import (
    ACTUATOR,
    ANTHROPIC_MODEL,
    READ,
    error,
    image,
    not_pending,
    shared_loop,
    text,
)
from tests.support.provider import Call

pytestmark = shared_loop

PARTS = [text("frame"), image(), text("captured")]


async def answered(runtime, content, model=None, **extra):
    """A finished turn whose one call, `c1`, got this answer, and the request that followed it."""
    session = await runtime.session(READ, **({"model": model} if model else {}))
    turn = await runtime.calling_turn(session, Call("look", id="c1"))
    await runtime.answer(turn, content, **extra)
    return turn, await runtime.finish(turn)


async def test_19_a_call_reaches_the_host_with_its_declared_name_and_parsed_arguments(runtime):
    turn = await runtime.calling_turn(await runtime.session(READ), Call("look", {"at": ["door", 2]}, id="c1"))
    request = await runtime.answer(turn, "red")
    assert re.fullmatch(r"host-[1-9]\d*", request["request_id"])
    expected = {
        "type": "tool_request",
        "request_id": request["request_id"],
        "tool_name": "look",
        "args": {"at": ["door", 2]},
    }
    assert request == ({**expected, "call_id": "c1"} if runtime.extended else expected)
    assert (await runtime.finish(turn)).messages[-1] == {
        "role": "tool",
        "tool_call_id": "c1",
        "content": "red",
    }


async def test_20_text_and_image_parts_stay_in_order_in_the_transcript(runtime):
    turn, _ = await answered(runtime, PARTS)
    assert turn.events("messages_updated")[-1]["messages"][-1] == {
        "role": "tool",
        "tool_call_id": "c1",
        "content": PARTS,
    }
    assert turn.events("tool_result")[0]["content"] == "frame\ncaptured"


async def test_21_on_chat_completions_the_image_follows_in_a_user_message(runtime):
    _, request = await answered(runtime, PARTS)
    result, follower = request.messages[-2:]
    assert (result["role"], follower["role"]) == ("tool", "user")
    assert re.search("frame.*captured", request.results[0], re.DOTALL)
    assert image() in follower["content"]


async def test_images_of_several_results_wait_until_every_call_is_answered(runtime):
    turn = await runtime.calling_turn(await runtime.session(READ), Call("look"), Call("look"))
    for data in (b"one", b"two"):
        await runtime.answer(turn, [image(data)])
    request = await runtime.finish(turn)
    assert [event["content"] for event in turn.events("tool_result")] == ["(image)", "(image)"]
    parts = [
        part
        for message in request.messages
        if isinstance(message["content"], list)
        for part in message["content"]
    ]
    assert [part for part in parts if part["type"] == "image_url"] == [image(b"one"), image(b"two")]


async def test_on_anthropics_api_the_image_is_sent_as_a_base64_source(runtime):
    _, request = await answered(runtime, PARTS, ANTHROPIC_MODEL)
    blocks = request.messages[-1]["content"]
    inner = [part for block in blocks if isinstance(block.get("content"), list) for part in block["content"]]
    sources = [block["source"] for block in blocks + inner if block["type"] == "image"]
    assert sources == [{"type": "base64", "media_type": "image/png", "data": "QUJD"}]


async def test_22_details_go_to_the_host_and_never_to_the_model(runtime):
    turn, request = await answered(runtime, "ok", details={"marker": "for-display"})
    assert turn.events("tool_details") == [
        {"type": "tool_details", "id": "c1", "details": {"marker": "for-display"}}
    ]
    assert b"for-display" not in request.raw
    assert "for-display" not in str(turn.events("messages_updated"))


async def test_49_an_error_answer_goes_to_the_model_and_the_turn_completes(runtime):
    turn, request = await answered(runtime, "the lens is cracked", isError=True)
    assert request.results == ["ERROR: the lens is cracked"]
    assert turn.events("tool_result")[0]["is_error"] is True


async def test_an_answer_may_be_empty(runtime):
    turn, request = await answered(runtime, "")
    assert (len(request.results), turn.events("tool_result")[0]["is_error"]) == (1, False)


async def test_a_refused_answer_leaves_the_request_pending(runtime):
    turn = await runtime.calling_turn(await runtime.session(READ))
    request = {"requestId": (await turn.event("tool_request"))["request_id"]}
    shape = error("tool/respond requires requestId and content (a string or content parts)")
    for bad in ({"content": 7}, {"content": "x", "details": [1]}, {"content": "x", "is_error": True}):
        assert await runtime.refusal("tool/respond", **request, **bad) == shape
    assert await runtime.refusal("tool/respond", **request, content=[]) == error(
        "'tool_result' content is empty"
    )
    assert await runtime.refusal("tool/respond", **request, content=[image()] * 9) == error(
        "message carries more than 8 images"
    )
    await runtime.call("tool/respond", **request, content="at last")
    assert (await runtime.finish(turn)).results == ["at last"]


async def test_55_a_request_is_answered_once(runtime):
    turn = await runtime.calling_turn(await runtime.session(READ), Call("look"), Call("look"))
    request_id = (await runtime.answer(turn, "first"))["request_id"]
    for stale in (request_id, "host-0"):
        assert await runtime.refusal("tool/respond", requestId=stale, content="again") == not_pending(
            "host tool", stale
        )
    await runtime.answer(turn, "second")
    assert (await runtime.finish(turn)).results == ["first", "second"]


async def test_a_call_that_cannot_be_made_gets_an_error_result_and_the_turn_goes_on(runtime):
    session = await runtime.session({**READ, "parameters": {"type": "object", "required": ["at"]}})
    turn = await runtime.calling_turn(
        session, Call("nonesuch", id="c1"), Call("look", '{"at": nowhere]', id="c2")
    )
    await runtime.finish(turn)
    assert [event["args"] for event in turn.events("tool_call")] == [{}, None]
    assert {event["id"]: event["is_error"] for event in turn.events("tool_result")} == {
        "c1": True,
        "c2": True,
    }
    assert turn.events("tool_request") == []


async def test_other_calls_run_in_turn_and_then_reads_run_together(runtime):
    session = await runtime.session(READ, ACTUATOR, {"name": "plain"}, permissions="host")
    names = ["look", "move", "look", "plain"]
    turn = await runtime.calling_turn(
        session, *(Call(name, {"n": n}, id=f"c{n}") for n, name in enumerate(names))
    )
    for number in (1, 3):
        request = await turn.event("tool_request")
        await runtime.sessions()  # a request made too early would arrive before this reply
        assert (request["args"], turn.events("tool_request")[-1]) == ({"n": number}, request)
        await runtime.call("tool/respond", requestId=request["request_id"], content="ok")
        await turn.event("tool_result")
    reads = {
        request["args"]["n"]: request for request in [await turn.event("tool_request") for _ in range(2)]
    }
    for number in (2, 0):
        await runtime.call("tool/respond", requestId=reads[number]["request_id"], content=f"read {number}")
        assert (await turn.event("tool_result"))["id"] == f"c{number}"
    results = {
        message.get("tool_call_id"): message["content"] for message in (await runtime.finish(turn)).messages
    }
    assert (results["c0"], results["c2"], turn.events("permission_request")) == ("read 0", "read 2", [])


async def test_28_an_interrupt_cancels_each_open_request_then_completes_then_replies(fresh):
    await fresh.greet()
    session = await fresh.session(READ)
    turn = await fresh.calling_turn(session, *(Call("look") for _ in range(11)))
    ids = sorted([(await turn.event("tool_request"))["request_id"] for _ in range(11)])
    assert ids == sorted(f"host-{number}" for number in range(1, 12))
    assert await fresh.call("turn/interrupt", sessionId=session) == {}
    assert fresh.frames[-2]["params"]["stopReason"] == "interrupted"
    assert turn.events("tool_request_cancelled") == [
        {"type": "tool_request_cancelled", "request_id": each, "reason": "interrupted"} for each in ids
    ]


async def test_29_a_cancelled_request_cannot_be_answered_and_the_session_goes_on(runtime):
    session = await runtime.session(READ)
    turn = await runtime.calling_turn(session)
    request_id = (await turn.event("tool_request"))["request_id"]
    await runtime.call("turn/interrupt", sessionId=session)
    assert await runtime.refusal("tool/respond", requestId=request_id, content="late") == not_pending(
        "host tool", request_id
    )
    assert "late" not in (await runtime.ask(session)).texts("tool")


async def test_35_a_tool_with_no_capability_is_prompted_for_first(runtime):
    turn = await runtime.calling_turn(
        await runtime.session({"name": "plain"}), Call("plain", {"x": 1}, id="c1")
    )
    prompt = await turn.event("permission_request")
    assert re.fullmatch(r"perm-\d+", prompt["request_id"])
    assert prompt == {
        "type": "permission_request",
        "request_id": prompt["request_id"],
        "tool_name": "host__plain",
        "capability": "run",
        "path": None,
        "prompt_kind": "mcp",
        "offers_always": True,
        **({"call_id": "c1"} if runtime.extended else {}),
    }
    request = {"requestId": prompt["request_id"]}
    assert await runtime.refusal("permission/respond", **request, decision="yes") == error(
        "invalid permission decision"
    )
    assert await runtime.refusal("tool/respond", **request, content="x") == not_pending(
        "host tool", prompt["request_id"]
    )
    assert turn.events("tool_request") == []
    await runtime.call("permission/respond", **request, decision="allow_once")
    assert (await turn.event("tool_request"))["tool_name"] == "plain"
    assert await runtime.refusal("permission/respond", **request, decision="deny") == not_pending(
        "permission", prompt["request_id"]
    )


async def test_47_allow_once_covers_one_call_and_a_denial_is_told_to_the_model(runtime):
    turn = await runtime.calling_turn(await runtime.session(ACTUATOR), Call("move"), Call("move"))
    await runtime.decide(turn, "allow_once")
    await runtime.answer(turn, "moved")
    await runtime.decide(turn, "deny")
    assert (await runtime.finish(turn)).results == ["moved", "ERROR: tool 'host__move' denied by user"]
    assert len(turn.events("tool_request")) == 1


async def test_allow_always_covers_one_tool_for_one_turn(runtime):
    session = await runtime.session(ACTUATOR, {"name": "plain"})
    turn = await runtime.calling_turn(session, Call("move"))
    runtime.provider.reply(Call("move"), Call("plain"))
    await runtime.decide(turn, "allow_always")
    await runtime.answer(turn)
    await runtime.answer(turn)
    assert (await runtime.decide(turn, "deny"))["tool_name"] == "host__plain"
    await runtime.finish(turn)
    turn = await runtime.calling_turn(session, Call("move"))
    assert (await turn.event("permission_request"))["tool_name"] == "host__move"


async def test_arguments_are_checked_after_the_prompt(runtime):
    session = await runtime.session({**ACTUATOR, "parameters": {"type": "object", "required": ["x"]}})
    turn = await runtime.calling_turn(session, Call("move"))
    await runtime.decide(turn, "allow_once")
    assert "missing required property 'x'" in (await runtime.finish(turn)).results[0]


async def test_an_interrupt_drops_an_open_prompt_without_granting_it(runtime):
    session = await runtime.session(ACTUATOR)
    turn = await runtime.calling_turn(session, Call("move"))
    request_id = (await turn.event("permission_request"))["request_id"]
    await runtime.call("turn/interrupt", sessionId=session)
    refusal = await runtime.refusal("permission/respond", requestId=request_id, decision="allow_once")
    assert refusal == error("permission/respond requires an active turn and requestId")
    assert not {"tool_request", "tool_request_cancelled"} & set(turn.tags)


@pytest.mark.parametrize("ending", ["answered", "interrupted"])
async def test_36_ids_of_one_sessions_turn_are_useless_in_anothers(runtime, ending):
    first = await runtime.calling_turn(await runtime.session(ACTUATOR), Call("move"))
    old_prompt = (await runtime.decide(first, "allow_once"))["request_id"]
    old_call = (await first.event("tool_request"))["request_id"]
    if ending == "answered":
        await runtime.call("tool/respond", requestId=old_call, content="ok")
    else:
        await runtime.call("turn/interrupt", sessionId=first.session_id)
    await first.completed()

    second = await runtime.calling_turn(await runtime.session(ACTUATOR), Call("move"))
    prompt = (await second.event("permission_request"))["request_id"]
    assert await runtime.refusal("permission/respond", requestId=old_prompt, decision="deny") == not_pending(
        "permission", old_prompt
    )
    await runtime.call("permission/respond", requestId=prompt, decision="allow_once")
    call = (await second.event("tool_request"))["request_id"]
    assert await runtime.refusal("tool/respond", requestId=old_call, content="theirs") == not_pending(
        "host tool", old_call
    )
    await runtime.call("tool/respond", requestId=call, content="ours")
    assert (await runtime.finish(second)).results == ["ours"]
