"""Chat completions, and the ways in which servers that resemble OpenAI's depart from it."""

import json

import pytest

from tests.runtime.bench import IMAGE, KEY, LOOK, delta, shared_loop, sse, text
from tests.support.provider import Call, HttpError, Raw, Reasoning, Text

pytestmark = shared_loop


def piece(arguments="", name=None, **fields):
    function = {"arguments": arguments} | ({"name": f"host__{name}"} if name else {})
    return {**fields, "function": function}


A, B = ("look", {"n": 1}), ("look", {"n": 2})
ONE, TWO = '{"n":1}', '{"n":2}'
CALL_DELTAS = {
    "no ids": ([piece(ONE, "look", index=0), piece(TWO, "look", index=1)], [A, B]),
    "no index": ([piece('{"n"', "look", id="a"), piece(":1}"), piece(TWO, "look", id="b")], [A, B]),
    "neither": ([piece(ONE, "look"), piece(TWO, "look")], [A, B]),
    "neither, headers apart": ([piece("", "look"), piece(ONE), piece("", "look"), piece(TWO)], [A, B]),
    "one index": ([piece(ONE, "look", index=0, id="a"), piece(TWO, "look", index=0, id="b")], [A, B]),
    "one id": ([piece(ONE, "look", index=0, id="a"), piece(TWO, "look", index=1, id="a")], [A, B]),
    "one of both": ([piece(ONE, "look", index=0, id="a"), piece(TWO, "look", index=0, id="a")], [A, B]),
    "header on every fragment": (
        [piece(part, "look", index=0, id="a") for part in ('{"n":', '{"m":1}', "}", "")],
        [("look", {"n": {"m": 1}})],
    ),
    "new id on every fragment": (
        [piece('{"n"', "look", index=0, id="a"), piece(":1}", index=0, id="b")],
        [A],
    ),
    "interleaved by index": (
        [
            *(piece('{"n"', "look", index=0, id="a"), piece('{"n"', "look", index=1, id="b")),
            *(piece(":1}", index=0), piece(":2}", index=1)),
        ],
        [A, B],
    ),
    "interleaved by id": (
        [
            piece('{"n"', "look", id="a"),
            piece('{"n"', "look", id="b"),
            piece(":1}", id="a"),
            piece(":2}", id="b"),
        ],
        [A, B],
    ),
    "name comes late": ([piece('{"n"', index=0, id="a"), piece(":1}", "look", index=0)], [A]),
    "empty arguments": (
        [piece("", "look", index=0), piece("", "peek", index=0)],
        [("look", {}), ("peek", {})],
    ),
    "arguments as an object": ([piece({"n": 1}, "look", index=0, id="a")], [A]),
}


@pytest.mark.parametrize(("pieces", "expected"), CALL_DELTAS.values(), ids=CALL_DELTAS)
async def test_calls_stay_distinct_whatever_ids_and_indexes_their_deltas_have(
    runtime, provider, pieces, expected
):
    provider.reply(sse(*(delta(tool_calls=[each]) for each in pieces), delta("tool_calls"), "[DONE]"))
    turn = await runtime.start_turn(await runtime.session(LOOK, {**LOOK, "name": "peek"}), "go")
    requests = [await runtime.answer(turn) for _ in expected]
    await runtime.finish(turn)
    assert [(request["tool_name"], request["args"]) for request in turn.events("tool_request")] == expected
    assert len({request["call_id"] for request in requests}) == len(expected)
    for request in requests:
        shown = "".join(
            e["delta"] for e in turn.events("tool_call_args_delta") if e["id"] == request["call_id"]
        )
        assert json.loads(shown or "{}") == request["args"]


@pytest.mark.parametrize("arguments", ["", '{"n": '])
async def test_a_call_cut_off_by_the_token_limit_is_not_run(runtime, provider, arguments):
    provider.reply(sse(delta(tool_calls=[piece(arguments, "look", index=0, id="a")]), delta("length")))
    turn = await runtime.ask(await runtime.session(LOOK))
    assert turn.events("tool_request") == []
    assert (len(provider.requests), turn.events("done")[0]["stop_reason"]) == (1, "length")


async def test_a_made_up_tool_name_does_not_spoil_later_requests(runtime, provider):
    provider.reply(Call("functions.look at"))
    await runtime.ask(await runtime.session(LOOK))
    assert provider.requests[-1].messages[2]["tool_calls"][0]["function"]["name"] == "functions_look_at"
    assert "available: host__look" in provider.requests[-1].results[0]


async def test_comments_crlf_and_split_characters_are_read_and_usage_counts_once(runtime, provider):
    def event(record):
        return b"data:" + json.dumps(record, ensure_ascii=False).encode() + b"\r\n\r\n"

    running = {**delta(content="naïve 🙂"), "usage": {"prompt_tokens": 7, "completion_tokens": 1}}
    last = {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 2}}
    stream = b": OPENROUTER PROCESSING\r\n\r\n" + event(running) + event(delta("stop")) + event(last)
    middle = stream.index("🙂".encode()) + 2
    provider.reply(Raw(stream[:middle], stream[middle:-3], stream[-3:] + b"data: [DONE]"))
    turn = await runtime.ask(await runtime.session())
    assert turn.text == "naïve 🙂"
    assert [event["usage"]["total_tokens"] for event in turn.events("turn_usage")] == [9]


async def test_unicode_line_separators_pass_through_prompts_tokens_and_results(runtime, provider):
    odd = "a\u2028b\u2029c\u0085d\x0b\x0c\x1ce"
    token = json.dumps(delta(content=odd), ensure_ascii=False)
    provider.reply(sse(token, delta(tool_calls=[piece("", "look")]), "[DONE]"))
    turn = await runtime.start_turn(await runtime.session(LOOK), odd)
    await runtime.answer(turn, odd)
    await runtime.finish(turn)
    assert [message["content"] for message in provider.requests[-1].messages[1:]] == [odd] * 3
    assert (turn.events("token")[0]["text"], turn.events("tool_result")[0]["content"]) == (odd, odd)


async def test_lone_surrogates_become_replacement_characters_wherever_they_come_from(runtime, provider):
    provider.reply(Text("cut \ud83d"), Call("look", '{"q": "\\ud83d"}'))
    turn = await runtime.start_turn(await runtime.session(LOOK), "in \ud83d")
    assert (await runtime.answer(turn, "out \ude00"))["args"] == {"q": "\ufffd"}
    await runtime.finish(turn)
    said = [message["content"] for message in provider.requests[-1].messages[1:]]
    assert said == ["in \ufffd", "cut \ufffd", "out \ufffd"]


async def test_bytes_that_are_not_utf8_become_replacement_characters(runtime, provider):
    provider.reply(Raw(b'data: {"choices":[{"delta":{"content":"a\xffb"}}]}\n\ndata: [DONE]\n\n'))
    assert (await runtime.ask(await runtime.session())).text == "a\ufffdb"


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
async def test_reasoning_before_a_call_is_shown_and_sent_back(runtime, provider, field):
    signed = {**piece("", "look", id="a"), "extra_content": {"google": {"thought_signature": "s"}}}
    provider.reply(sse(delta(**{field: "let me "}), delta(**{field: "look"}, tool_calls=[signed]), "[DONE]"))
    turn = await runtime.start_turn(await runtime.session(LOOK), "go")
    await runtime.answer(turn)
    await runtime.finish(turn)
    assert [event["text"] for event in turn.events("reasoning")] == ["let me ", "look"]
    sent = provider.requests[-1].messages[2]
    assert sent["reasoning_content"] == "let me look"
    assert sent["tool_calls"][0]["extra_content"] == signed["extra_content"]


async def test_an_answer_that_is_not_streamed_is_read_all_the_same(runtime, provider):
    choice = {"message": {"role": "assistant", "content": "whole"}, "finish_reason": "stop"}
    provider.reply(Raw(json.dumps({"choices": [choice]}, indent=2)))
    assert (await runtime.ask(await runtime.session())).text == "whole"


async def test_an_empty_answer_is_not_sent_back(runtime, provider):
    provider.reply(sse(delta("stop"), "[DONE]"))
    session = await runtime.session()
    await runtime.ask(session, "one")
    await runtime.ask(session, "two")
    assert [message["role"] for message in provider.requests[-1].messages] == ["system", "user", "user"]


async def test_a_request_has_the_key_the_token_cap_and_asks_for_usage(runtime, provider):
    await runtime.ask(await runtime.session(model="capped/m", systemPrompt="Be brief."), [text("see"), IMAGE])
    (request,) = provider.requests
    assert request.headers["authorization"] == f"Bearer {KEY}"
    assert request.body == {
        "model": "m",
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [text("see"), IMAGE]},
        ],
        "max_tokens": 77,
        "stream": True,
        "stream_options": {"include_usage": True},
    }


REFUSALS = {
    "reasoning_content": "property 'reasoning_content' is unsupported",
    "stream_options": "Extra inputs are not permitted: stream_options",
    "max_tokens": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
}


@pytest.mark.parametrize("field", REFUSALS)
async def test_a_field_that_a_server_refuses_is_left_out_from_then_on(runtime, provider, field):
    def refused(request):
        return f'"{field}"'.encode() in request.raw

    provider.respond = lambda r: HttpError(400, REFUSALS[field]) if refused(r) else [Reasoning("hm"), "fine"]
    session = await runtime.session(model=f"capped/no-{field}")
    for _ in range(3):
        assert (await runtime.ask(session)).events("retry") == []
    assert sum(map(refused, provider.requests)) == 1
    assert 77 in provider.requests[-1].body.values()


async def test_user_messages_are_joined_for_a_template_that_needs_roles_to_alternate(runtime, provider):
    refusal = HttpError(500, "Conversation roles must alternate user/assistant/user/assistant/...")
    provider.respond = lambda request: refusal if len(request.messages) > 2 else None
    history = [{"role": "user", "content": "one"}]
    await runtime.ask(await runtime.session(model="openai/gemma", history=history), "two")
    assert provider.requests[-1].messages[1:] == [{"role": "user", "content": [text("one"), text("two")]}]


async def test_a_history_is_compacted_to_the_window_that_the_server_reports(runtime, provider):
    provider.pages = {"/v1/models": {"data": [{"id": "narrow", "max_model_len": 2000}]}}
    history = [{"role": role, "content": "word " * 500} for role in ("user", "assistant") * 3]
    turn = await runtime.ask(await runtime.session(model="openai/narrow", history=history))
    assert turn.events("compaction")[0]["reason"] == "preflight"
