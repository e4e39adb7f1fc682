"""The session checks each call's arguments against its tool's schema."""

import json
import tracemalloc

import msgspec
import pytest

from tests.support.provider import Call
from turngate.protocol.tools import Tool, check_tools

COUNT = {"$defs": {"n": {"type": "integer"}}, "properties": {"n": {"$ref": "#/$defs/n"}}}
EITHER = {"properties": {"n": {"anyOf": [{"type": "integer"}, {"type": "null"}]}}}
LOOK_AHEAD = {"properties": {"n": {"anyOf": [{"type": "integer"}]}, "s": {"pattern": "(?=a)b"}}}
MALFORMED = {"properties": {"n": {"type": "integer", "required": True}}}


def doubling(levels):
    """A small schema whose check takes 2**levels steps."""
    steps = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(levels)}
    return {"$defs": steps | {f"d{levels}": {"type": "object"}}, "$ref": "#/$defs/d0"}


@pytest.mark.parametrize("schema", [COUNT, EITHER, LOOK_AHEAD, MALFORMED])
async def test_the_model_is_told_what_is_wrong_and_nobody_is_asked(gateway, new_chat, provider, schema):
    chat = await new_chat(gateway, tools=[{"name": "count", "parameters": schema, "approval": True}])
    await chat.say("count", Call("count", {"n": "many"}))
    (result,) = provider.requests[-1].results
    assert result.startswith("ERROR: arguments for host tool 'count' do not match its schema: /n: ")
    assert not await chat.events("item/permission_request")
    assert (await chat.ask("count", {"n": 3, "s": "x"}))["args"] == {"n": 3, "s": "x"}


async def test_a_file_that_a_schema_refers_to_is_not_read(gateway, new_chat, tmp_path):
    (nothing := tmp_path / "nothing.json").write_text("false")
    chat = await new_chat(gateway, tools=[{"name": "count", "parameters": {"$ref": nothing.as_uri()}}])
    assert (await chat.ask("count", {"n": 3}))["kind"] == "tool"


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


def test_the_order_of_a_schemas_keys_does_not_make_another_tool():
    first, same, other = (
        check_tools([{"name": "t", "parameters": schema}])
        for schema in ({"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 1})
    )
    assert [(first[0] == tool, first[0] != tool) for tool in (*same, *other)] == [
        (True, False),
        (False, True),
    ]
