"""The session checks each call's arguments against its tool's schema."""

import json
import tracemalloc

import msgspec
import pytest

from tests.support.chat import Problem
from tests.support.provider import Call
from turngate.protocol.schema.json_schema import check
from turngate.protocol.tools import Tool, check_tools
from turngate.sessions.machine.config import Config
from turngate.sessions.views import tools_view

COUNT = {"$defs": {"n": {"type": "integer"}}, "properties": {"n": {"$ref": "#/$defs/n"}}}
EITHER = {"properties": {"n": {"anyOf": [{"type": "integer"}, {"type": "null"}]}}}
LOOK_AHEAD = {"properties": {"n": {"anyOf": [{"type": "integer"}]}, "s": {"pattern": "^(?!a)"}}}
TUPLE = {"properties": {"n": {"type": "integer"}, "pair": {"items": [{"type": "string"}]}}}
MALFORMED = {"properties": {"n": {"type": "integer", "maximum": "ten"}}}
ZOD_EMAIL = (
    r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$"
)


def doubling(levels):
    """A small schema whose check takes 2**levels steps."""
    steps = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(levels)}
    return {"$defs": steps | {f"d{levels}": {"type": "object"}}, "$ref": "#/$defs/d0"}


@pytest.mark.parametrize("schema", [COUNT, EITHER, LOOK_AHEAD, TUPLE])
async def test_the_model_is_told_what_is_wrong_and_nobody_is_asked(gateway, new_chat, provider, schema):
    chat = await new_chat(gateway, tools=[{"name": "count", "parameters": schema, "approval": True}])
    await chat.say("count", Call("count", {"n": "many"}))
    (result,) = provider.requests[-1].results
    assert result.startswith("ERROR: arguments for host tool 'count' do not match its schema: /n: ")
    assert not await chat.events("item/permission_request")
    assert (await chat.ask("count", {"n": 3, "s": "x"}))["args"] == {"n": 3, "s": "x"}


async def test_a_schema_that_cannot_be_enforced_is_refused_when_it_is_declared(gateway, chat, tmp_path):
    (nothing := tmp_path / "nothing.json").write_text("false")
    for schema in (MALFORMED, {"$ref": nothing.as_uri()}, {"$ref": "#/$defs/gone"}, {"pattern": "("}):
        tools = [{"name": "count", "parameters": schema}]
        created = Problem(await gateway.request("POST", "/v1/sessions", {"tools": tools}))
        for refusal in (created, await chat.refused("session/tools/set", tools=tools)):
            assert (refusal.kind, "'count' parameters are not" in refusal.message) == ("invalid_tools", True)


def test_a_stored_schema_that_cannot_be_enforced_keeps_the_first_releases_check():
    assert check(MALFORMED, {"n": 3}) is None
    assert check(MALFORMED, {"n": "many"}) == "/n: expected integer, got string"


async def test_a_pattern_with_look_arounds_is_enforced(gateway, new_chat, provider):
    schema = {"properties": {"to": {"pattern": ZOD_EMAIL}}}
    chat = await new_chat(gateway, tools=[{"name": "mail", "parameters": schema}])
    await chat.say("go", Call("mail", {"to": "ann..lee@example.com"}))
    assert "do not match its schema: /to: " in provider.requests[-1].results[0]
    assert (await chat.ask("mail", {"to": "ann.lee@example.com"}))["kind"] == "tool"


async def test_a_pattern_that_backtracks_for_ever_does_not_pass_under_not(gateway, new_chat, provider):
    schema = {"properties": {"s": {"not": {"pattern": r"^(?:(a*)*\1b|a*)$"}}}}
    chat = await new_chat(gateway, tools=[{"name": "t", "parameters": schema}])
    await chat.say("go", Call("t", {"s": "a" * 200}))
    assert "do not match its schema" in provider.requests[-1].results[0]


async def test_a_check_that_would_never_end_is_a_refusal_and_holds_up_nobody(gateway, new_chat, provider):
    schema = {
        "properties": {"s": {"pattern": "(?:[a-z ]{0,100}){0,500}!"}},
        "items": {"enum": [*range(60_000)]},
    }
    slow = await new_chat(gateway, owner="ann", tools=[{"name": "t", "parameters": schema}])
    other = await new_chat(gateway, owner="bob", tools=[{"name": "count", "parameters": COUNT}])
    provider.reply(*(Call("t", {"s": "some words " * 5000}) for _ in range(30)))
    turn_id = await slow.start("go")
    await (await slow.tab(after=0)).next("item/tool_call")

    assert (await other.ask("count", {"n": 3}))["kind"] == "tool"
    assert len(await slow.events("item/tool_result")) < 30
    refusal = await (await slow.tab(after=0)).next("item/tool_result")
    assert "too large to check" in json.dumps(refusal)
    await slow.call("turn/interrupt")
    assert (await slow.ended(turn_id))["stopReason"] == "interrupted"


async def test_references_that_multiply_the_work_get_an_answer(gateway, new_chat, provider):
    chat = await new_chat(gateway, tools=[{"name": "t", "parameters": doubling(60) | {"required": ["n"]}}])
    await chat.say("go", Call("t", {}))
    assert "do not match its schema" in provider.requests[-1].results[0]


def test_a_kept_schema_takes_no_more_memory_than_its_text():
    text = json.dumps([{"name": "t", "parameters": {"enum": [{"a": n} for n in range(60_000)]}}]).encode()
    tracemalloc.start()
    kept = [check_tools(json.loads(text)), msgspec.json.decode(text, type=list[Tool])]
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert size < 2 * len(text)
    assert kept[0] == kept[1]


def test_a_view_of_a_session_does_not_decode_its_schemas():
    tools = check_tools([{"name": "t", "parameters": {"enum": [{"a": n} for n in range(60_000)]}}])
    tracemalloc.start()
    view = tools_view(Config("default", "model", 0, tools=tools))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(tools[0].schema)
    assert msgspec.json.decode(msgspec.json.encode(view))["tools"] == [tools[0].for_caller()]


def test_the_order_of_a_schemas_keys_does_not_make_another_tool():
    first, same, other = (
        check_tools([{"name": "t", "parameters": schema}])
        for schema in ({"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 1})
    )
    assert [(first[0] == tool, first[0] != tool) for tool in (*same, *other)] == [
        (True, False),
        (False, True),
    ]
