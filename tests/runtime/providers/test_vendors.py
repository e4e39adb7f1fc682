"""Requests that each vendor takes. The scripted server refuses by that vendor's published rules."""

import pytest

from tests.runtime.bench import delta, sse
from tests.runtime.providers.direct import HELLO, all_apis, request, tool, tool_round
from tests.support.provider import Call, HttpError, Reasoning
from tests.support.provider_rules import faults
from turngate.protocol.conversation.chat_form import from_chat, to_chat
from turngate.protocol.conversation.messages import AssistantMessage, ReasoningPart, ToolMessage, UserMessage
from turngate.protocol.conversation.parts import TextPart
from turngate.protocol.models.settings import NamedTool
from turngate.runtime.providers.bodies import OUTPUT_INSTRUCTION, request_body
from turngate.runtime.providers.provenance import chat_form

MODELS = [
    ("openai/gpt-5.6-sol", "openai"),
    ("openai/gpt-5.6-sol", "responses"),
    ("openai/gpt-4.1", "responses"),
    ("azure/gpt-5-mini", "openai"),
    ("anthropic/claude-opus-5-5", "anthropic"),
    ("anthropic/claude-haiku-4-5", "anthropic"),
    ("gemini/gemini-3-pro", "openai"),
    ("mistral/mistral-large-latest", "openai"),
    ("groq/llama-3.3-70b-versatile", "openai"),
    ("groq/openai/gpt-oss-120b", "openai"),
    ("deepseek/deepseek-v4-pro", "openai"),
]
ODD_TOOLS = [
    tool(),
    tool("bare", {"type": "object"}),
    tool("either", {"oneOf": [{"properties": {"a": {"type": "string"}}}, {"properties": {"b": {}}}]}),
    tool("referred", {"$ref": "#/$defs/A", "$defs": {"A": {"properties": {"n": {"type": "integer"}}}}}),
    tool("lists", {"properties": {"any": {"type": "array"}, "pair": {"type": "array", "items": [{}, {}]}}}),
    tool("named", {"$schema": "x", "properties": {"größe[0]": {}}, "required": ["größe[0]", "other"]}),
]
MIXED_HISTORY = [
    *HELLO,
    AssistantMessage([ReasoningPart("hm"), TextPart("Hi.")]),
    UserMessage("look three times"),
    *tool_round("functions.look:0"),
    *tool_round("functions.look:0"),
    *tool_round("x" * 200),
    UserMessage("stop"),
]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
LOOSE = {"type": "object", "properties": {"city": {"type": "string", "minLength": 2}}}


@pytest.mark.parametrize(("model", "api"), MODELS)
async def test_a_history_from_other_models_and_odd_tools_pass_at_the_first_try(direct, model, api):
    direct.server.vendor = vendor = model.partition("/")[0]
    endpoint = direct.endpoint(model, api, max_output_tokens=4000)
    for tools, schema in [(ODD_TOOLS, None), (ODD_TOOLS, CITY), ([], CITY), ([], LOOSE)]:
        await direct.ask(MIXED_HISTORY, tools, schema, to=endpoint)
        assert direct.body == request_body(endpoint, request(MIXED_HISTORY, tools, schema))
    assert len(direct.server.requests) == 4
    if api == "openai":
        unadapted = chat_form(endpoint, request(MIXED_HISTORY, ODD_TOOLS))
        assert list(faults("/v1/chat/completions", unadapted, vendor))


async def test_what_a_tools_schema_cannot_keep_is_told_in_its_description(direct):
    await direct.ask(tools=ODD_TOOLS, to=direct.endpoint(api="anthropic"))
    tools = {each["name"]: each for each in direct.body["tools"]}
    assert tools["either"]["input_schema"]["properties"] == {"a": {"type": "string"}, "b": {}}
    assert '"oneOf"' in tools["either"]["description"]
    assert tools["referred"]["input_schema"]["properties"] == {"n": {"type": "integer"}}
    assert "größe[0]" in tools["named"]["description"]
    assert "oneOf" in ODD_TOOLS[2]["function"]["parameters"]


@pytest.mark.parametrize(
    ("vendor", "messages"),
    [
        ("mistral", [*HELLO, *tool_round(), UserMessage("stop")]),
        ("deepseek", [*HELLO, *tool_round()]),
    ],
)
async def test_a_server_under_another_name_is_learned_from_its_refusals(direct, vendor, messages):
    direct.server.vendor = vendor
    response = await direct.ask(messages)
    assert direct.server.violations
    assert direct.body == response.request_body
    direct.server.violations.clear()
    await direct.ask(messages)


async def test_an_order_of_roles_is_mended_whatever_the_refusal_says(direct):
    direct.server.respond = lambda r: HttpError(400, "无效") if r.messages[-2]["role"] == "tool" else None
    await direct.ask([*HELLO, *tool_round(), UserMessage("stop")])
    assert [message["role"] for message in direct.body["messages"][-3:]] == ["tool", "assistant", "user"]


SPELLINGS = {
    "openai": {
        "max_tokens": 99,
        "reasoning_effort": "low",
        "tool_choice": {"type": "function", "function": {"name": "host__look"}},
    },
    "responses": {
        "max_output_tokens": 99,
        "reasoning": {"effort": "low"},
        "tool_choice": {"type": "function", "name": "host__look"},
    },
    "anthropic": {
        "max_tokens": 99,
        "output_config": {"effort": "low"},
        "tool_choice": {"type": "tool", "name": "host__look"},
    },
}


@all_apis
async def test_settings_headers_and_extra_fields_reach_the_server(direct, api):
    endpoint = direct.endpoint(api=api, headers={"X-Team": "a"}, extra_body={"tier": 1, "temperature": 1})
    settings = {"max_output_tokens": 99, "reasoning_effort": "low", "tool_choice": NamedTool("host__look")}
    await direct.ask(to=endpoint, temperature=0, top_p=0.5, **settings)
    expected = {"temperature": 0, "top_p": 0.5, "tier": 1, **SPELLINGS[api]}
    assert {key: direct.body[key] for key in expected} == expected
    assert direct.server.requests[0].headers["x-team"] == "a"


@pytest.mark.parametrize(
    ("model", "effort", "thinking"),
    [
        ("claude-haiku-4-5", "high", {"type": "enabled", "budget_tokens": 16384}),
        ("claude-haiku-4-5", None, None),
        ("claude-sonnet-4-6", "high", {"type": "adaptive", "display": "summarized"}),
        ("claude-opus-5-5", None, {"type": "adaptive", "display": "summarized"}),
        ("claude-sonnet-5-5", "none", {"type": "between_tools"}),
    ],
)
async def test_each_claude_is_asked_to_think_in_its_own_way_with_room_to_answer(
    direct, model, effort, thinking
):
    await direct.ask(to=direct.endpoint(f"anthropic/{model}", "anthropic"), reasoning_effort=effort)
    assert direct.body.get("thinking") == thinking
    assert direct.body["max_tokens"] >= 32_000


@pytest.mark.parametrize(
    ("model", "api", "tools", "schema", "native", "instructed"),
    [
        ("openai/gpt-5.5", "responses", None, CITY, True, False),
        ("openai/gpt-5.5", "responses", None, LOOSE, True, True),
        ("openai/gpt-5.5", "responses", None, {"type": "array"}, False, True),
        ("openai/gpt-4o", "openai", None, CITY, True, False),
        ("anthropic/claude-opus-5", "anthropic", None, CITY, True, False),
        ("anthropic/claude-opus-5", "anthropic", None, LOOSE, False, True),
        ("local/qwen", "openai", [], CITY, True, True),
        ("local/qwen", "openai", None, CITY, False, True),
    ],
)
async def test_an_output_schema_is_enforced_where_tools_still_work_and_else_is_told(
    direct, model, api, tools, schema, native, instructed
):
    await direct.ask(HELLO, tools, schema, to=direct.endpoint(model, api))
    (sent,) = direct.server.requests
    assert (b'"json_schema"' in sent.raw, OUTPUT_INSTRUCTION in sent.system) == (native, instructed)


async def test_a_server_that_refuses_an_output_format_is_told_the_schema_instead(direct):
    direct.reply(HttpError(400, "response_format is unavailable"))
    await direct.ask(HELLO, [], CITY)
    assert "response_format" not in direct.body
    assert '"city"' in direct.server.requests[-1].system


async def test_a_server_that_ignores_a_named_choice_is_offered_only_that_tool(direct):
    await direct.ask(tools=ODD_TOOLS, to=direct.endpoint("llama-cpp/m"), tool_choice=NamedTool("bare"))
    assert (direct.server.requests[0].tools, direct.body["tool_choice"]) == (["bare"], "required")


async def test_prompt_caching_is_asked_for(direct):
    await direct.ask(system="rule " * 500, to=direct.endpoint(api="anthropic"))
    assert direct.body["cache_control"] == direct.body["system"][0]["cache_control"] == {"type": "ephemeral"}
    await direct.ask(to=direct.endpoint("openrouter/anthropic/claude-opus-5"))
    assert direct.body["cache_control"] == {"type": "ephemeral"}
    for messages in (HELLO, [*HELLO, *tool_round()]):
        await direct.ask(messages, to=direct.endpoint(api="responses"))
    assert direct.body["prompt_cache_key"] == direct.server.requests[-2].body["prompt_cache_key"]


async def reasoned_round(direct, endpoint):
    """A history whose one round has signed reasoning, as it comes back from the store."""
    direct.reply(Reasoning("let me ", "see"), "Looking.", Call("look", id="call_a"))
    answer = from_chat(to_chat((await direct.ask(to=endpoint)).message()))
    return [*HELLO, answer, ToolMessage("call_a", "a door")]


async def test_encrypted_reasoning_goes_back_to_the_model_that_wrote_it_and_nothing_is_stored(direct):
    endpoint = direct.endpoint("openai/gpt-6-astra", "responses")
    history = await reasoned_round(direct, endpoint)
    await direct.ask(history, to=endpoint)
    _, reasoning, message, call, result = direct.body["input"]
    assert reasoning["encrypted_content"] == Reasoning.SIGNATURE
    assert reasoning["summary"] == [{"type": "summary_text", "text": "let me see"}]
    assert [item["id"][:2] for item in (reasoning, message, call)] == ["rs", "ms", "fc"]
    assert result == {"type": "function_call_output", "call_id": "call_a", "output": "a door"}
    assert (direct.body["store"], direct.body["tools"][0]["strict"]) == (False, False)
    await direct.ask(history, to=direct.endpoint("other/gpt-6-astra", "responses"))
    assert not any("id" in item for item in direct.body["input"])
    for api in ("openai", "anthropic"):
        await direct.ask(history, to=direct.endpoint(api=api))
        assert Reasoning.SIGNATURE.encode() not in direct.server.requests[-1].raw


async def test_thinking_that_is_bound_to_what_came_before_it_is_left_out_once_that_changes(direct):
    endpoint = direct.endpoint("anthropic/claude-opus-5-5", "anthropic")
    history = await reasoned_round(direct, endpoint)

    async def goes_back(*arguments, **options):
        await direct.ask(*arguments, to=endpoint, **options)
        return Reasoning.SIGNATURE.encode() in direct.server.requests[-1].raw

    assert await goes_back(history)
    assert not await goes_back(history, ODD_TOOLS)
    assert not await goes_back(history, system="Be long.")
    assert not await goes_back([UserMessage("a summary"), *history[1:]])


async def test_an_unknown_model_refuses_stale_thinking_only_once(direct):
    endpoint = direct.endpoint(api="anthropic")
    history = await reasoned_round(direct, endpoint)
    direct.server.respond = lambda r: HttpError(400, "Invalid `signature`") if b"signature" in r.raw else None
    for _ in range(3):
        await direct.ask(history, ODD_TOOLS, to=endpoint)
    assert len(direct.server.requests) == 1 + 1 + 3


async def test_reasoning_details_go_back_whole(direct):
    text, encrypted = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted", "data": "x"}
    details = [{**text, "text": "let "}, {**text, "text": "me"}, {**text, "signature": "s"}, encrypted]
    call = {"id": "a", "function": {"name": "host__look"}}
    direct.reply(
        sse(*(delta(reasoning_details=[d]) for d in details), delta("tool_calls", tool_calls=[call]))
    )
    endpoint = direct.endpoint("openrouter/google/gemini-3-pro")
    answer = from_chat(to_chat((await direct.ask(to=endpoint)).message()))
    await direct.ask([*HELLO, answer, ToolMessage("a", "ok")], to=endpoint)
    whole = {**text, "text": "let me", "signature": "s"}
    assert direct.body["messages"][2]["reasoning_details"] == [whole, encrypted]
