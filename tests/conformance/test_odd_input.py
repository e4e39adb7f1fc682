"""Input at the edge of what is valid, and timing at its worst: one session's trouble stays its own."""

import asyncio
import json
import random

import pytest

from tests.conformance.harness import ACTUATOR, READ, both_apis, image, shared_loop, text
from tests.support.provider import Call, Reasoning, Text

pytestmark = shared_loop

LIST = b'{"jsonrpc":"2.0","id":"x","method":"session/list","params":%s}'


@pytest.mark.parametrize(
    "params",
    [b'{"a":"\xff"}', b'{"a":"\\ud83d"}', b'{"a":NaN}', b'{"a":1e999}', b"[" * 100_000 + b"]" * 100_000],
    ids=["not UTF-8", "lone surrogate", "NaN", "huge number", "deep nesting"],
)
async def test_a_line_that_parsers_disagree_on_gets_one_reply(runtime, params):
    assert len(await runtime.exchange(LIST % params + b"\n")) == 1


async def test_a_line_may_end_in_crlf_or_arrive_in_pieces(runtime):
    line = LIST % '{"a":"é"}'.encode() + b"\r\n"
    [reply] = await runtime.exchange(*(bytes([byte]) for byte in line))
    assert reply["result"] == {"sessions": []}


@pytest.mark.parametrize(
    "part",
    [
        None,
        {"type": ["text"]},
        {"type": "text"},
        {"type": "text", "text": 7},
        {"type": "image_url", "image_url": None},
        {"type": "image_url", "image_url": {"url": 7}},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,%é%"}},
    ],
    ids=json.dumps,
)
async def test_a_malformed_content_part_is_refused(runtime, part):
    assert (await runtime.refusal("turn/start", sessionId=await runtime.session(), input=[part]))[
        "code"
    ] == -32602


@pytest.mark.parametrize(
    "rule",
    [
        {"type": "thing"},
        {"type": 7},
        {"pattern": "("},
        {"pattern": "^(a+)+$"},
        {"minLength": "x"},
        {"enum": 7},
        7,
    ],
    ids=json.dumps,
)
async def test_a_faulty_schema_neither_fails_nor_stalls_the_turn(runtime, rule):
    session = await runtime.session({**READ, "parameters": {"type": "object", "properties": {"v": rule}}})
    await runtime.finish(
        await runtime.attend(await runtime.calling_turn(session, Call("look", {"v": "a" * 64 + "!"})))
    )


@both_apis
async def test_empty_answers_and_results_leave_a_history_that_the_provider_accepts(runtime, model):
    session = await runtime.session(READ, model=model)
    turn = await runtime.calling_turn(session, " ", Call("look", ""))
    runtime.provider.reply()
    assert (await runtime.answer(turn, ""))["args"] == {}
    await runtime.finish(turn)
    assert (await runtime.ask(session, [text(""), image()])).messages[-1]["role"] == "user"


@both_apis
async def test_an_interrupt_at_any_moment_leaves_a_session_that_works(runtime, model):
    chance = random.Random(1)
    busy = [Reasoning("hm"), Text("a", "b"), Call("look"), Call("move"), Call("look")]
    runtime.provider.respond = lambda request: None if request.prompt.endswith("well?") else busy
    for _ in range(25):
        session = await runtime.session(READ, ACTUATOR, model=model, permissions="host")
        turn = await runtime.start_turn(session, "work")
        for _ in range(chance.randrange(5)):
            await runtime.answer(turn, [text("ok"), image()])
        await asyncio.sleep(chance.random() * 0.003)  # varies the moment; nothing waits on it
        await runtime.call("turn/interrupt", sessionId=session)
        assert (await runtime.ask(session, "well?")).prompt.endswith("well?")


async def test_a_wrong_key_or_an_unlisted_model_fails_the_turn_and_not_the_start(runtime):
    turn = await runtime.run_turn(await runtime.session(model="no-such-model"), "hello")
    assert "no-such-model" in (await turn.completed())["error"]
    runtime.provider.key = "another"
    try:
        turn = await runtime.run_turn(await runtime.session(), "hello")
    finally:
        runtime.provider.key = None
    assert "Incorrect API key" in (await turn.completed())["error"]
