"""The capabilities that Turngate adds to the protocol. A runtime without them must refuse their use."""

import pytest

from tests.conformance.harness import ACTUATOR, READ, image, shared_loop, text
from tests.support.provider import DEFAULT_ANSWER, Call, Cut, Gate
from tests.support.stdio import Turn

pytestmark = shared_loop

EXTENSIONS = {"concurrentTurns", "history", "continue"}
QUESTION = {"role": "user", "content": "look twice"}
TWO_CALLS = {
    "role": "assistant",
    "content": None,
    "tool_calls": [
        {"id": each, "type": "function", "function": {"name": "host__look", "arguments": "{}"}}
        for each in "ab"
    ],
}


def result(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def mirrored(turn):
    messages = []
    for frame in turn.frames:
        if frame["method"] == "history/changed":
            messages = ([] if frame["params"]["replace"] else messages) + frame["params"]["messages"]
    return messages


async def continue_turn(runtime, session, step):
    return Turn(
        runtime, session, (await runtime.call("turn/continue", sessionId=session, step=step))["turnId"]
    )


@pytest.fixture
def extended(runtime):
    if not runtime.extended:
        pytest.skip("this runtime advertises no extensions")
    return runtime


async def test_extensions_are_advertised_together_or_refused(runtime, command):
    offered = {key: value for key, value in runtime.hello["capabilities"].items() if key in EXTENSIONS}
    if runtime.extended and "--strict" not in command:
        assert offered == dict.fromkeys(EXTENSIONS, True)
        return
    assert offered == {}
    assert (await runtime.refusal("session/start", **runtime.options(history=[])))["code"] == -32602
    for method in ("turn/continue", "session/history/append"):
        assert (await runtime.refusal(method))["code"] == -32601
    await runtime.handshake(capabilities={"history": True})
    assert (await runtime.run_turn(await runtime.session(), "hello")).events("messages_updated")


async def test_turns_of_several_sessions_run_together_and_end_apart(extended):
    first, gate = await extended.streaming_turn(await extended.session())
    second, _ = await extended.streaming_turn(await extended.session())
    await extended.call("turn/interrupt", sessionId=second.session_id)
    gate.open()
    await extended.finish(first)
    assert (first.text, second.text) == ("partial rest", "partial ")


async def test_a_client_that_keeps_its_input_is_not_sent_it_back(extended):
    await extended.handshake(capabilities={"history": True, "keepsInput": True})
    extended.provider.reply("hello")
    turn = await extended.run_turn(await extended.session(), "hello")
    changes = [frame["params"] for frame in turn.frames if frame["method"] == "history/changed"]
    assert [(change["messages"], change.get("omitsInput")) for change in changes] == [
        ([{"role": "user", "content": ""}], True),
        ([{"role": "assistant", "content": "hello"}], None),
    ]


async def test_a_session_starts_from_a_history_given_in_pieces(extended):
    rest = [result("a", "one"), result("b", "two"), {"role": "assistant", "content": "Seen."}]
    session = await extended.session(READ, history=[QUESTION, TWO_CALLS])
    assert await extended.call("session/history/append", sessionId=session, messages=rest) == {}
    request = await extended.ask(session, "next")
    assert [request.texts(role) for role in ("user", "tool", "assistant")] == [
        ["look twice", "next"],
        ["one", "two"],
        ["Seen."],
    ]


async def test_continue_asks_again_only_for_unanswered_calls(extended):
    session = await extended.session(READ, history=[QUESTION, TWO_CALLS, result("a", "one")])
    turn = await continue_turn(extended, session, step=3)
    assert (await extended.answer(turn, "two"))["call_id"] == "b"
    assert (await extended.finish(turn)).results == ["one", "two"]
    assert (len(turn.events("tool_request")), turn.events("tool_call")) == (1, [])
    assert [event["index"] for event in turn.events("step")] == [4]


async def test_continue_after_the_last_result_goes_to_the_model(extended):
    session = await extended.session(
        READ, history=[QUESTION, TWO_CALLS, result("a", "one"), result("b", "two")]
    )
    turn = await continue_turn(extended, session, step=1)
    await extended.finish(turn)
    assert (turn.text, turn.events("tool_request")) == (DEFAULT_ANSWER, [])


async def test_history_changes_come_before_the_events_that_show_them_and_add_up(extended):
    await extended.handshake(capabilities={"history": True})
    session = await extended.session(READ)
    turn = await extended.calling_turn(session)
    request = await turn.event("tool_request")
    await extended.call("turn/steer", sessionId=session, input=" go left\n")
    await extended.call("tool/respond", requestId=request["request_id"], content="ok")
    await extended.finish(turn)

    roles, known = [], {}
    for tag, frame in zip(turn.tags, turn.frames, strict=True):
        roles += [message["role"] for message in frame["params"].get("messages", [])]
        known[tag] = len(roles)
    assert roles == ["user", "assistant", "tool", "user", "assistant"]
    assert (known["tool_call"], known["tool_result"], known["done"]) == (2, 3, 5)
    assert mirrored(turn)[3] == {"role": "user", "content": " go left\n"}
    assert (await extended.ask(session)).messages[-6:-1] == mirrored(turn)
    assert turn.events("messages_updated") == []


async def test_an_interrupt_keeps_answers_cancels_open_calls_and_keeps_unread_steers(extended):
    await extended.handshake(capabilities={"history": True})
    session = await extended.session(READ, ACTUATOR, permissions="host")
    turn = await extended.calling_turn(session, Call("move", id="a"), Call("look", id="b"))
    request = await turn.event("tool_request")
    await extended.exchange(
        {"method": "turn/steer", "params": {"sessionId": session, "input": "unread"}},
        {"method": "tool/respond", "params": {"requestId": request["request_id"], "content": "moved"}},
        {"method": "turn/interrupt", "params": {"sessionId": session}},
    )
    assert (await turn.completed())["stopReason"] == "interrupted"
    assert turn.events("tool_result")[0]["content"] == "moved"
    answered, cancelled, steer = mirrored(turn)[2:]
    assert (answered, cancelled["tool_call_id"], steer["content"]) == (result("a", "moved"), "b", "unread")
    assert (await extended.ask(session)).messages[-6:-1] == mirrored(turn)


async def test_a_cut_stream_keeps_its_partial_text(extended):
    await extended.handshake(capabilities={"history": True})
    gate = Gate()
    extended.provider.reply("partial", gate, Cut())
    turn = await extended.start_turn(await extended.session(), "hello")
    await turn.event("token")
    gate.open()
    assert (await turn.completed())["stopReason"] == "error"
    assert mirrored(turn)[-1].items() >= {"role": "assistant", "content": "partial"}.items()


async def test_a_user_record_is_taken_as_input_only_by_an_extended_runtime(runtime):
    session, content = await runtime.session(), [text("see"), image()]
    record = {"type": "user", "content": content}
    if runtime.extended:
        assert (await runtime.ask(session, record)).messages[-1]["content"] == content
    else:
        assert (await runtime.refusal("turn/start", sessionId=session, input=record))["code"] == -32602
