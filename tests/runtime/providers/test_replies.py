"""Replies in the forms that different servers give them."""

import json
import random

import pytest

from tests.runtime.bench import delta, sse
from tests.runtime.providers.direct import all_apis, tool
from tests.support.provider import FORMATS, Call, Finish, Raw, Usage
from turngate.protocol import events
from turngate.protocol.models.provider_apis import PROVIDER_APIS
from turngate.runtime.providers.base import api_module
from turngate.runtime.providers.response import ResponseBuilder
from turngate.runtime.providers.sse import EventSplitter


def pieces(whole, rng):
    cuts = sorted(rng.sample(range(1, len(whole)), min(rng.randrange(12), len(whole) - 1)))
    return [whole[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


def utf16_pieces(text, rng):
    """A server that counts in UTF-16 may cut between the halves of a character."""
    data = text.encode("utf-16-le")
    units = [data[at : at + 2].decode("utf-16-le", "surrogatepass") for at in range(0, len(data), 2)]
    return ["".join(piece) for piece in pieces(units, rng)]


@all_apis
@pytest.mark.parametrize(
    ("said", "reasoning", "text"),
    [
        ("naïve 🙂🙂 \u2028 data: <think>x\r\n", "", "naïve 🙂🙂 \u2028 data: <think>x\r\n"),
        ("\n<think>a < b 🙂</thin></think>\n\n<b>so</b> ", "a < b 🙂</thin>", "<b>so</b> "),
        ("<think>never ends</th", "never ends</th", ""),
        (" <thing>", "", " <thing>"),
        ("<thi", "", "<thi"),
    ],
)
def test_a_stream_cut_at_any_boundary_gives_the_same_answer(api, said, reasoning, text):
    arguments = '{"at": {"x": "🙂"}, "also": {}}'
    for seed in range(60):
        rng = random.Random(seed)
        encoder = FORMATS["/v1" + PROVIDER_APIS[api].path]({}, Usage())
        stream = encoder.start() + b"".join(map(encoder.text, utf16_pieces(said, rng)))
        stream += encoder.call("a", "look", utf16_pieces(arguments, rng)) + encoder.end("tool_calls", None)
        if seed % 2:
            stream = stream.replace(b"\\u00ef", "ï".encode()).replace(b"\n", rng.choice([b"\r\n", b"\r"]))
        seen = []
        response, splitter = ResponseBuilder(seen.append), EventSplitter()
        reader = api_module(api).Reader(response)
        found = [data for piece in pieces(stream, rng) for data in splitter.feed(piece)]
        assert any(map(reader.feed, found))
        reader.close()
        message = response.message()
        assert (message.reasoning, message.content) == (reasoning, text), seed
        assert [call.arguments for call in message.tool_calls] == [arguments], seed
        assert "".join(event.text for event in seen if isinstance(event, events.Token)) == text


@all_apis
async def test_usage_and_a_cut_off_answer_are_reported(direct, api):
    direct.reply("half", Finish("length"), Usage(100, 20, cached=60, cache_write=30, reasoning=15))
    response = await direct.ask(to=direct.endpoint(api=api))
    assert (response.finish_reason, response.usage) == ("length", events.TokenUsage(100, 20, 120, 60, 30, 15))


@all_apis
async def test_a_refused_answer_has_no_calls(direct, api):
    direct.reply("I will", Call("look"), Finish("content_filter", "against the policy"))
    response = await direct.ask(to=direct.endpoint(api=api))
    assert (response.finish_reason, response.message().tool_calls) == ("content_filter", [])
    assert response.finish_detail == (None if api == "responses" else "against the policy")


@all_apis
async def test_an_answer_that_comes_all_at_once_is_read(direct, api):
    whole = FORMATS["/v1" + PROVIDER_APIS[api].path]({}, Usage()).whole("all of it")
    direct.reply(Raw("\n", json.dumps(whole)))
    response = await direct.ask(to=direct.endpoint(api=api))
    assert (response.text, response.usage.total_tokens) == ("all of it", 15)


AZURE = {"hate": {"filtered": False}, "violence": {"filtered": True}}


@pytest.mark.parametrize(
    ("chunks", "reason", "detail"),
    [
        ([delta("model_length")], "length", "model_length"),
        ([delta("eos")], "stop", None),
        ([delta("content_filter: RECITATION")], "content_filter", "RECITATION"),
        ([delta(refusal="I can"), delta("stop", refusal="not.")], "content_filter", "I cannot."),
        (
            [{"choices": [{"finish_reason": "content_filter", "content_filter_results": AZURE}]}],
            "content_filter",
            "violence",
        ),
    ],
)
async def test_finish_reasons_are_given_in_one_vocabulary(direct, chunks, reason, detail):
    direct.reply(sse(*chunks))
    response = await direct.ask()
    assert (response.finish_reason, response.finish_detail) == (reason, detail)


COUNTS = {"prompt_tokens": 10, "completion_tokens": 2}


@pytest.mark.parametrize(
    ("chunk", "usage"),
    [
        ({"x_groq": {"usage": COUNTS}}, (10, 2, 12)),
        ({"choices": [{"finish_reason": "stop", "usage": {**COUNTS, "cached_tokens": 4}}]}, (10, 2, 12, 4)),
        ({"usage": {**COUNTS, "prompt_cache_hit_tokens": 4}}, (10, 2, 12, 4)),
        ({"usage": {**COUNTS, "total_tokens": 42}}, (10, 32, 42, None, None, 30)),
    ],
    ids=["groq", "kimi", "deepseek", "xai and gemini"],
)
async def test_usage_is_found_where_each_server_puts_it(direct, chunk, usage):
    direct.reply(sse(chunk, "[DONE]"))
    assert (await direct.ask()).usage == events.TokenUsage(*usage)


async def test_mistrals_thinking_parts_are_reasoning(direct):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}
    direct.reply(sse(delta(content=[thinking, {"type": "text", "text": "Yes"}]), delta("stop", content=".")))
    message = (await direct.ask()).message()
    assert (message.reasoning, message.content) == ("hm", "Yes.")


DOOR = '{"at": "door"}'


@pytest.mark.parametrize(
    "deltas",
    [
        [("host__look", "{}"), (None, DOOR)],
        [("host__look", DOOR), (None, "{}")],
        [("host__look", DOOR), (None, DOOR)],
        [("host__", ""), ("lo", ""), ("ok", DOOR)],
        [("look", DOOR[:3]), ("look", DOOR[3:])],
        [("functions.host__look", DOOR)],
    ],
)
async def test_odd_deltas_make_one_call_of_the_declared_tool(direct, deltas):
    calls = [{"index": 0, "function": {"name": name, "arguments": given}} for name, given in deltas]
    direct.reply(sse(*(delta(tool_calls=[call]) for call in calls), "[DONE]"))
    (call,) = (await direct.ask()).message().tool_calls
    assert (call.name, call.arguments) == ("host__look", DOOR)
    assert "".join(e.delta for e in direct.events if isinstance(e, events.ToolCallArgsDelta)) == DOOR


async def test_a_name_that_could_mean_two_tools_is_left_as_it_came(direct):
    direct.reply(Call("look"))
    response = await direct.ask(tools=[tool("mcp__a__look"), tool("mcp__b__look")])
    assert response.calls[0].name == "look"
