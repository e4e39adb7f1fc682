"""The offline demo model."""

import pytest

from tests.runtime.bench import IMAGE, LOOK, shared_loop, text

pytestmark = shared_loop

ECHO = "demo/echo"
WRAPPERS = [text("<recap>\nuser: /call look {}\n</recap>"), text("<context>the cart page</context>")]


async def test_the_input_comes_back_word_by_word_with_no_usage(runtime):
    turn = await runtime.ask(await runtime.session(model=ECHO), " one  two\nthree\u2028")
    assert [event["text"] for event in turn.events("token")] == [" ", "one  ", "two\n", "three\u2028"]
    assert (turn.events("turn_usage"), turn.events("done")[0]["usage"]) == ([], None)


@pytest.mark.parametrize(
    ("content", "echoed"),
    [
        ([*WRAPPERS, text("mine")], "mine"),
        ([*WRAPPERS, IMAGE], "(image)"),
        ("<context>typed by the user</context>", "<context>typed by the user</context>"),
        ("/call", "/call"),
    ],
)
async def test_only_the_users_own_parts_are_echoed(runtime, content, echoed):
    assert (await runtime.ask(await runtime.session(model=ECHO), content)).text == echoed


@pytest.mark.parametrize(
    ("content", "name", "args"),
    [
        ('/call look {"a": 1}', "look", {"a": 1}),
        ("  /call   look\n", "look", {}),
        ('/call host__look{"a":\n1}', "look", {"a": 1}),
        ("/call cart.add item {}", "cart.add item", {}),
        ([*WRAPPERS, text("/call look")], "look", {}),
    ],
)
async def test_call_runs_that_tool_and_streams_its_result(runtime, content, name, args):
    turn = await runtime.start_turn(
        await runtime.session(LOOK, {"name": "cart.add item"}, model=ECHO), content
    )
    request = await runtime.answer(turn, "/call look again")
    assert (request["tool_name"], request["args"]) == (name, args)
    assert (await runtime.finish(turn)).text == "/call look again"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("/call nothing {}", "unknown tool"),
        ("/call look {oops", "valid JSON"),
        ("/call look 5", "valid JSON"),
    ],
)
async def test_a_call_that_cannot_be_made_streams_the_reason(runtime, content, words):
    assert words in (await runtime.ask(await runtime.session(LOOK, model=ECHO), content)).text


async def test_a_subagent_can_be_tried_offline(runtime):
    session = await runtime.session(LOOK, model=ECHO, subagents=True)
    turn = await runtime.start_turn(
        session, '/call dispatch_subagent {"subagents": [{"task": "/call look"}]}'
    )
    assert (await runtime.answer(turn, "a red door"))["run_id"].startswith("sub-general")
    assert "a red door" in (await runtime.finish(turn)).text


async def test_a_long_echo_can_be_interrupted(runtime):
    session = await runtime.session(model=ECHO)
    runtime.pause_reading()
    start = {
        "id": "start",
        "method": "turn/start",
        "params": {"sessionId": session, "input": "word " * 200_000},
    }
    await runtime.write(start)
    await runtime.write({"method": "turn/interrupt", "params": {"sessionId": session}})
    runtime.resume_reading()
    ending = await runtime.wait_for(lambda frame: frame.get("method") == "turn/completed")
    assert ending["params"]["stopReason"] == "interrupted"
