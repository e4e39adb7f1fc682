"""Anthropic Messages, and conversations that move between it and chat completions."""

import pytest

from tests.runtime.bench import ANTHROPIC, IMAGE, KEY, LOOK, OPENAI, shared_loop, sse, text
from tests.support.provider import Call, Finish, HttpError, Reasoning, Usage

pytestmark = shared_loop

IMAGE_BLOCK = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QUJD"}}
THINKING = {"type": "thinking", "thinking": "let me see", "signature": Reasoning.SIGNATURE}


def block(index, opening, *deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": opening},
        *({"type": "content_block_delta", "index": index, "delta": each} for each in deltas),
        {"type": "content_block_stop", "index": index},
    ]


async def test_a_round_with_images_reasoning_and_results_has_the_apis_shapes(runtime, provider):
    provider.reply(
        Reasoning("let me ", "see"), "Looking.", Call("look", {"n": 1}, id="a"), Call("look", id="b")
    )
    tool = {**LOOK, "description": "Looks.", "parameters": {"properties": {}}}
    session = await runtime.session(tool, model=ANTHROPIC, systemPrompt="Be brief.")
    turn = await runtime.start_turn(session, [text("What is this?"), text(" "), IMAGE])
    await runtime.answer(turn, [text("a frame"), IMAGE])
    await runtime.answer(turn, "no camera", isError=True)
    await runtime.finish(turn)
    request = provider.requests[-1]
    assert (request.path, request.headers["x-api-key"]) == ("/v1/messages", KEY)
    assert request.headers["anthropic-version"] == "2023-06-01"
    assert "authorization" not in request.headers
    uses = [
        {"type": "tool_use", "id": "a", "name": "host__look", "input": {"n": 1}},
        {"type": "tool_use", "id": "b", "name": "host__look", "input": {}},
    ]
    results = [
        {"type": "tool_result", "tool_use_id": "a", "content": [text("a frame"), IMAGE_BLOCK]},
        {"type": "tool_result", "tool_use_id": "b", "content": [text("ERROR: no camera")], "is_error": True},
    ]
    schema = {"type": "object", "properties": {}}
    assert request.body == {
        "model": "m",
        "max_tokens": 8192,
        "stream": True,
        "cache_control": {"type": "ephemeral"},
        "system": "Be brief.",
        "tools": [{"name": "host__look", "description": "Looks.", "input_schema": schema}],
        "messages": [
            {"role": "user", "content": [text("What is this?"), IMAGE_BLOCK]},
            {"role": "assistant", "content": [THINKING, text("Looking."), *uses]},
            {"role": "user", "content": results},
        ],
    }
    assert [event["text"] for event in turn.events("reasoning")] == ["let me ", "see"]


async def test_a_base_url_without_a_version_gets_one(runtime, provider):
    await runtime.ask(await runtime.session(model="rootless/m"))
    assert provider.requests[0].path == "/v1/messages"


async def test_prompt_tokens_include_the_cache_and_counts_are_not_added_twice(runtime, provider):
    provider.reply("hi", Usage(prompt=100, completion=7, cached=60))
    (event,) = (await runtime.ask(await runtime.session(model=ANTHROPIC))).events("turn_usage")
    assert event["usage"] == {
        "prompt_tokens": 100,
        "completion_tokens": 7,
        "total_tokens": 107,
        "cached_tokens": 60,
        "cache_write_tokens": 0,
        "reasoning_tokens": None,
    }


@pytest.mark.parametrize(
    ("given", "reported"),
    [("stop", "stop"), ("length", "length"), ("refusal", "content_filter"), ("new", "new")],
)
async def test_stop_reasons_are_given_in_the_words_of_chat_completions(runtime, provider, given, reported):
    provider.reply("hi", Finish(given))
    turn = await runtime.ask(await runtime.session(model=ANTHROPIC))
    assert turn.events("done")[0]["stop_reason"] == reported


async def test_redacted_reasoning_is_sent_back_and_unknown_events_are_passed_over(runtime, provider):
    redacted = {"type": "redacted_thinking", "data": "opaque"}
    use = {"type": "tool_use", "id": "a", "name": "host__look", "input": {}}
    provider.reply(
        sse(
            *block(0, redacted),
            {"type": "something_new"},
            *block(
                1, {"type": "server_tool_use", "id": "s"}, {"type": "input_json_delta", "partial_json": "{}"}
            ),
            *block(2, use, {"type": "input_json_delta", "partial_json": ""}),
            {"type": "message_stop"},
        )
    )
    turn = await runtime.start_turn(await runtime.session(LOOK, model=ANTHROPIC), "go")
    await runtime.answer(turn, "")
    await runtime.finish(turn)
    assert provider.requests[-1].messages[1:] == [
        {"role": "assistant", "content": [redacted, use]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a"}]},
    ]


async def test_call_ids_of_another_api_are_made_plain_and_unique(runtime, provider):
    session = await runtime.session(LOOK)
    for number in range(2):
        provider.reply(
            Reasoning("unsigned"), Call("look", id="functions.look:0"), Call("look", id="functions_look_0")
        )
        turn = await runtime.start_turn(session, "go")
        await runtime.answer(turn, f"first {number}")
        await runtime.answer(turn, f"second {number}")
        await runtime.finish(turn)
    await runtime.call("session/model/set", sessionId=session, model=ANTHROPIC)
    await runtime.ask(session)
    blocks = [each for message in provider.requests[-1].messages for each in message["content"]]
    uses = [each["id"] for each in blocks if each["type"] == "tool_use"]
    results = {
        each["tool_use_id"]: each["content"][0]["text"] for each in blocks if each["type"] == "tool_result"
    }
    assert [results[use] for use in uses] == ["first 0", "second 0", "first 1", "second 1"]
    assert "thinking" not in {each["type"] for each in blocks}


async def test_signed_reasoning_survives_a_restore_and_stays_off_the_other_api(runtime, provider):
    provider.reply(Reasoning("let me see"), "Seen.")
    first = await runtime.session(model=ANTHROPIC)
    await runtime.ask(first)
    session = await runtime.session(model=OPENAI, history=runtime.history(first))
    await runtime.ask(session)
    assert provider.requests[-1].messages[2].keys() == {"role", "content", "reasoning_content"}
    await runtime.call("session/model/set", sessionId=session, model=ANTHROPIC)
    await runtime.ask(session)
    assert provider.requests[-1].messages[1]["content"] == [THINKING, text("Seen.")]


async def test_reasoning_whose_signature_is_refused_is_left_out(runtime, provider):
    provider.reply(Reasoning("let me see"), "Seen.")
    provider.reply(HttpError(400, "messages.1.content.0: Invalid `signature` in `thinking` block"))
    session = await runtime.session(model=ANTHROPIC)
    await runtime.ask(session)
    await runtime.ask(session)
    assert provider.requests[-1].messages[1]["content"] == [text("Seen.")]


async def test_reasoning_text_and_calls_go_back_in_their_order_after_a_restore(runtime, provider):
    use = {"type": "tool_use", "id": "a", "name": "host__look", "input": {}}
    answer = [THINKING, text("First. "), {**THINKING, "thinking": "and then"}, use]
    blocks = [event for index, opening in enumerate(answer) for event in block(index, opening)]
    provider.reply(sse(*blocks, {"type": "message_stop"}))
    first = await runtime.session(LOOK, model=ANTHROPIC)
    turn = await runtime.start_turn(first, "go")
    await runtime.answer(turn, "ERROR: is how this good result begins")
    await runtime.finish(turn)
    await runtime.ask(await runtime.session(LOOK, model=ANTHROPIC, history=runtime.history(first)))
    for request in provider.requests[1:]:
        assert request.messages[1]["content"] == answer
        assert "is_error" not in request.messages[2]["content"][0]
    assert len(provider.requests) == 3


async def test_signed_reasoning_that_the_first_release_stored_is_sent_back(runtime, provider):
    stored = {
        "role": "assistant",
        "content": "Seen.",
        "reasoning_content": "let me see",
        "thinking_blocks": [THINKING],
    }
    await runtime.ask(
        await runtime.session(model=ANTHROPIC, history=[{"role": "user", "content": "go"}, stored])
    )
    assert provider.requests[0].messages[1]["content"] == [THINKING, text("Seen.")]
