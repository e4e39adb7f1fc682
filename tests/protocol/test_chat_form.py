"""Messages keep everything through the JSON form in which they are stored."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turngate.protocol.conversation.chat_form import from_chat, standard_fields, to_chat
from turngate.protocol.conversation.messages import AssistantMessage, ReasoningPart, ToolCallPart, ToolMessage
from turngate.protocol.conversation.parts import TextPart
from turngate.protocol.jsonio import decode, encode

CALL = {"id": "a", "type": "function", "function": {"name": "look", "arguments": "{}"}}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}

texts = st.text("aé😀\n", max_size=3)
data = st.sampled_from([None, {"signature": "s"}])
parts = (
    st.builds(TextPart, texts, data)
    | st.builds(ReasoningPart, texts, data)
    | st.builds(ToolCallPart, texts, texts, texts, data)
)


@settings(derandomize=True, deadline=None)
@given(st.builds(AssistantMessage, st.lists(parts, max_size=5), data))
def test_an_answer_keeps_its_parts_their_order_and_their_provider_data(message):
    assert from_chat(decode(encode(to_chat(message)))) == message


@pytest.mark.parametrize(
    "stored",
    [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "see"}, IMAGE], "name": "ann"},
        {"role": "assistant", "content": "hi", "reasoning_content": "hm", "reasoning_details": [{"id": "r"}]},
        {"role": "assistant", "content": None, "tool_calls": [{**CALL, "extra_content": {"google": 1}}]},
        {"role": "tool", "tool_call_id": "a", "content": "ERROR: no"},
    ],
)
def test_plain_chat_messages_and_their_unknown_fields_are_written_as_they_were_read(stored):
    assert to_chat(from_chat(stored)) == stored


def test_signed_reasoning_of_store_format_1_is_read():
    blocks = [
        {"type": "thinking", "thinking": "hm", "signature": "s"},
        {"type": "redacted_thinking", "data": "x"},
    ]
    stored = {"role": "assistant", "content": "hi", "reasoning_content": "hm", "thinking_blocks": blocks}
    message = from_chat(stored)
    assert message.parts == [
        ReasoningPart("hm", {"type": "thinking", "signature": "s"}),
        ReasoningPart("", blocks[1]),
        TextPart("hi"),
    ]
    assert standard_fields(message) == {"role": "assistant", "content": "hi", "reasoning_content": "hm"}


@pytest.mark.parametrize("edited", ["a", "a longer text"])
def test_an_edited_answer_keeps_its_new_text(edited):
    stored = to_chat(AssistantMessage([TextPart("a"), ReasoningPart("hm"), TextPart("b")]))
    assert from_chat({**stored, "content": edited}).parts == [ReasoningPart("hm"), TextPart(edited)]


def test_a_good_result_that_looks_like_an_error_stays_good():
    assert not from_chat(to_chat(ToolMessage("a", "ERROR: is the first word of the log"))).is_error


@pytest.mark.parametrize("bad", ["text", {"role": "user"}, {"role": "tool", "content": ""}, {"role": "x"}])
def test_a_wrong_shape_is_refused(bad):
    with pytest.raises(msgspec.ValidationError):
        from_chat(bad)
