"""The fuzzer's targets on seeded inputs, and the inputs on which it has made them fail."""

import random

import pytest

from tests.fuzz.provider_events import EVENTS
from tests.fuzz.targets import TARGETS, WORDS, read_events
from turngate.runtime.providers.apis.openai_stream import Reader
from turngate.runtime.providers.errors import ProviderError
from turngate.runtime.providers.response import ResponseBuilder

INPUTS = 1500


@pytest.mark.parametrize("name", TARGETS)
def test_seeded_inputs(name):
    chance = random.Random(name)
    for _ in range(INPUTS):
        if name in EVENTS:
            data = chance.randbytes(chance.randrange(60))
        else:
            data = bytes([chance.randrange(20)]) + b"".join(chance.choices(WORDS, k=chance.randrange(40)))
        TARGETS[name](data)


@pytest.mark.parametrize(
    "results", [b'{"hate":"\xf0\x9f"}', b'{"hate":1e999}', b"[" * 200 + b"]" * 200], ids=len
)
def test_an_unreadable_report_of_a_filter_does_not_lose_the_ending(results):
    event = b'{"choices":[{"finish_reason":"content_filter","content_filter_results":%b}]}' % results
    assert read_events("openai", [event]).finish_reason == "content_filter"


@pytest.mark.parametrize("count", [b"1e308", b"9" * 30], ids=len)
def test_a_count_that_no_store_could_hold_is_left_out(count):
    usage = read_events("openai", [b'{"usage":{"prompt_tokens":%b,"completion_tokens":2}}' % count]).usage
    assert (usage.prompt_tokens, usage.completion_tokens) == (None, 2)


@pytest.mark.parametrize(
    "delta",
    [
        '{"extra_content":%s}',
        '{"reasoning_details":[%s]}',
        '{"tool_calls":[{"id":"a","extra_content":%s}]}',
    ],
)
def test_provider_data_too_deep_to_be_loaded_again_fails_the_answer(delta):
    reader = Reader(ResponseBuilder(lambda event: None))
    deep = '{"a":' * 300 + "1" + "}" * 300
    with pytest.raises(ProviderError, match="nests deeper"):
        reader.feed(b'{"choices":[{"delta":%b}]}' % (delta % deep).encode())
        reader.close()
