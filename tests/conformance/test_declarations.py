"""Declaring host tools: what is advertised, what is refused, and how arguments are checked."""

import hashlib
import json

import pytest

from tests.conformance.harness import READ, SUBAGENT_TOOLS, shared_loop
from tests.support.provider import Call

pytestmark = shared_loop

RESERVED = [
    "read", "ls", "find", "grep", "write", "edit", "shell", "web_search", "web_fetch", "skill_list",
    "skill_read", "skill_write", "monitor", "ask", "todo", "create_subagent", "await_subagent",
    *SUBAGENT_TOOLS,
]  # fmt: skip
MISMATCH = "ERROR: arguments for host tool 'look' do not match its schema: "


async def advertised(runtime, *names):
    return (await runtime.call("session/start", **runtime.options(*({"name": name} for name in names))))[
        "tools"
    ]


async def refusal_of(runtime, *tools):
    refusal = await runtime.refusal("session/start", **runtime.options(*tools))
    assert (refusal["code"], refusal["data"]) == (-32602, {"kind": "invalid_tools"})
    assert await runtime.sessions() == {}
    return refusal["message"]


async def complaints(runtime, schema, *arguments):
    """What the model is told of a call with each of these arguments: None if it reached the host."""
    session, told = await runtime.session({**READ, "parameters": schema}), []
    for args in arguments:
        turn = await runtime.attend(await runtime.calling_turn(session, Call("look", args)))
        [result] = (await runtime.finish(turn)).results
        assert turn.events("tool_result")[0]["is_error"] == (result != "ok")
        told.append(None if result == "ok" else result)
    return told


async def test_18_parameters_are_repeated_unchanged(runtime):
    parameters = {"type": "object", "properties": {"x": {"type": "number", "x-unit": "m"}}, "required": ["x"]}
    tool = {"name": "robot_arm_move", "description": "Move the arm.", "parameters": parameters}
    view = await runtime.call("session/start", **runtime.options(tool, builtins=True))
    assert "host__robot_arm_move" in view["tools"]
    assert view["toolSpecs"] == [{"type": "function", "function": {**tool, "name": "host__robot_arm_move"}}]


async def test_27_without_built_ins_only_host_tools_are_offered(runtime):
    started = await runtime.call("session/start", **runtime.options({"name": "b"}, {"name": "a"}))
    assert started["tools"] == ["host__b", "host__a"]
    assert (await runtime.ask(started["sessionId"])).tools == started["tools"]


async def test_50_names_and_descriptions_are_trimmed_and_the_rest_has_defaults(runtime):
    view = await runtime.call(
        "session/start", **runtime.options({"name": " camera ", "description": " Snap. "}, READ)
    )
    empty = {"type": "object", "properties": {}}
    assert [spec["function"] for spec in view["toolSpecs"]] == [
        {"name": "host__camera", "description": "Snap.", "parameters": empty},
        {"name": "host__look", "description": "", "parameters": empty},
    ]


async def test_23_the_name_of_a_built_in_tool_is_reserved(runtime):
    for name in RESERVED:
        assert (
            await refusal_of(runtime, READ, {"name": name})
            == f"host tool name '{name}' is reserved by a built-in tool"
        )
    assert await advertised(runtime, "Shell", "bash") == ["host__Shell", "host__bash"]


async def test_24_an_unknown_capability_is_refused_with_its_position(runtime):
    assert (await refusal_of(runtime, {"name": "a", "capability": "write"})).startswith("tools[0]: ")
    for entry in ({"description": "nameless"}, {"name": 7}, "a"):
        assert (await refusal_of(runtime, {"name": "shell"}, entry)).startswith("tools[1]: ")


async def test_52_a_session_takes_128_tools_and_no_more(runtime):
    names = [f"t{number}" for number in range(129)]
    message = await refusal_of(runtime, *({"name": name} for name in names))
    assert message == "129 host tools declared, more than the 128 a run accepts"
    assert len(await advertised(runtime, *names[:128])) == 128


@pytest.mark.parametrize(
    ("tool", "message"),
    [
        ({"name": " look"}, "host tool name 'look' is declared twice"),
        ({"name": "a", "paramters": {}}, "host tool 'a' has an unknown field 'paramters' ("),
        ({"name": "  "}, "a host tool has an empty name"),
        ({"name": "a\x07b"}, "contains a control character"),
        ({"name": "a", "parameters": []}, "host tool 'a' parameters must be a JSON Schema object"),
    ],
)
async def test_52_one_bad_entry_refuses_the_set(runtime, tool, message):
    assert message in await refusal_of(runtime, READ, tool)
    session = await runtime.session({"name": "kept"})
    refusal = await runtime.refusal("session/tools/set", sessionId=session, tools=[READ, tool])
    assert refusal["data"] == {"kind": "invalid_tools"}
    assert (await runtime.call("session/tools/get", sessionId=session))["tools"] == ["host__kept"]


async def test_53_names_that_a_provider_would_refuse_are_mapped(runtime):
    stems = {
        "yam.move_ee_ik": "yam_move_ee_ik",
        "a.b": "a_b",
        "a b": "a_b",
        "a__b": "a_b",
        "_a-b.": "a-b",
        "相机": "tool",
        "x" * 59: "x" * 49,
        "x" * 64: "x" * 49,
        "x" * 48 + ".y": "x" * 48,
    }
    mapped = [f"host__{stem}_{hashlib.sha256(name.encode()).hexdigest()[:8]}" for name, stem in stems.items()]
    assert await advertised(runtime, *stems, "x" * 58) == [*mapped, "host__" + "x" * 58]

    turn = await runtime.calling_turn(
        await runtime.session({**READ, "name": "yam.move_ee_ik"}), Call(mapped[0])
    )
    assert (await runtime.answer(turn))["tool_name"] == "yam.move_ee_ik"


async def test_54_a_missing_argument_is_named_and_a_whole_float_is_an_integer(runtime):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    told = await complaints(runtime, schema, {}, {"n": 3.0})
    assert told == [MISMATCH + "/: missing required property 'n'", None]


@pytest.mark.parametrize(
    ("rule", "good", "bad"),
    [
        ({"type": "integer"}, 3, 3.5),
        ({"type": "number"}, 1, True),
        ({"type": ["string", "null"]}, None, 1),
        ({"properties": {"a": {}}, "additionalProperties": False}, {"a": 1}, {"b": 1}),
        ({"items": {"type": "string"}}, ["a"], ["a", 1]),
        ({"minItems": 1}, [0], []),
        ({"maxItems": 1}, [0], [0, 0]),
        ({"enum": ["a", 1]}, 1, True),
        ({"const": "a"}, "a", "b"),
        ({"minLength": 2}, "ab", "é"),
        ({"maxLength": 1}, "🌍", "ab"),
        ({"minimum": 1}, 1, 0),
        ({"maximum": 1}, 1, 2),
        ({"exclusiveMinimum": 1}, 2, 1),
        ({"exclusiveMaximum": 1}, 0, 1),
        ({"pattern": "b+"}, "abc", "ac"),
    ],
    ids=json.dumps,
)
async def test_arguments_are_checked_before_the_host_sees_them(runtime, rule, good, bad):
    schema = {"type": "object", "properties": {"v": rule}}
    accepted, refused = await complaints(runtime, schema, {"v": good}, {"v": bad})
    assert accepted is None
    assert refused.startswith(MISMATCH + "/v")


async def test_other_schema_keywords_are_left_to_the_host(runtime):
    properties = {
        "a": {"oneOf": [{"type": "null"}]},
        "b": {"format": "email"},
        "c": {"$ref": "#/$defs/missing"},
    }
    assert await complaints(
        runtime, {"type": "object", "properties": properties}, dict.fromkeys("abc", "x")
    ) == [None]
