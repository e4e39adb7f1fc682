"""The vendors' own libraries read what the scripted server sends, so the scripts speak the real APIs."""

import anthropic
import openai
import pytest

from tests.support.provider import Call, Finish, HttpError, Reasoning, Text, Usage

HELLO = [{"role": "user", "content": "hello"}]
OPTIONS = {"api_key": "unused", "max_retries": 0, "_strict_response_validation": True}


@pytest.fixture
def server(scripted):
    scripted.reset()
    scripted.reply(Reasoning("h", "m"), Text("Look", "ing."), Call("look", {"n": 1}), Usage(30, 9, 8, 2, 4))
    return scripted


def test_openai_reads_a_chat_completion(server):
    with openai.OpenAI(base_url=server.url, **OPTIONS) as client:
        usage = {"include_usage": True}
        with client.chat.completions.stream(model="m", messages=HELLO, stream_options=usage) as stream:
            completion = stream.get_final_completion()
        message = completion.choices[0].message
        assert (message.content, message.tool_calls[0].function.arguments) == ("Looking.", '{"n": 1}')
        assert completion.usage.completion_tokens_details.reasoning_tokens == 4
        server.reply(HttpError(400, "too long", code="context_length_exceeded"))
        with pytest.raises(openai.BadRequestError) as raised:
            client.chat.completions.create(model="m", messages=HELLO)
        assert raised.value.code == "context_length_exceeded"


def test_openai_reads_a_response(server):
    with openai.OpenAI(base_url=server.url, **OPTIONS) as client:
        with client.responses.stream(
            model="m", input=HELLO, include=["reasoning.encrypted_content"]
        ) as stream:
            response = stream.get_final_response()
        reasoning, _, call = response.output
        assert (reasoning.summary[0].text, reasoning.encrypted_content) == ("hm", Reasoning.SIGNATURE)
        assert (response.output_text, call.arguments) == ("Looking.", '{"n": 1}')
        assert response.usage.input_tokens_details.cached_tokens == 8
        server.reply("half", Finish("length"))
        *_, last = client.responses.create(model="m", input=HELLO, stream=True)
        assert last.response.incomplete_details.reason == "max_output_tokens"


def test_anthropic_reads_a_message(server):
    server.reply("No", Finish("content_filter", "against the policy"))
    with anthropic.Anthropic(base_url=server.url.removesuffix("/v1"), **OPTIONS) as client:
        messages = []
        for _ in range(2):
            with client.messages.stream(model="m", max_tokens=100, messages=HELLO) as stream:
                messages.append(stream.get_final_message())
    thinking, text, call = messages[0].content
    assert (thinking.thinking, thinking.signature) == ("hm", Reasoning.SIGNATURE)
    assert (text.text, call.input, messages[0].usage.input_tokens) == ("Looking.", {"n": 1}, 20)
    assert (messages[1].stop_reason, messages[1].stop_details.explanation) == (
        "refusal",
        "against the policy",
    )
