"""The session methods and their errors."""

import json
import uuid

import pytest

from tests.conformance.harness import (
    ACTUATOR,
    ANTHROPIC_MODEL,
    NO_SHELL,
    OTHER_MODEL,
    READ,
    SUBAGENT_TOOLS,
    error,
    shared_loop,
)
from tests.support.provider import DEFAULT_ANSWER, MODEL, Call, HttpError

pytestmark = shared_loop

UNKNOWN = "unknown sessionId"
BAD_START = "session/start requires cwd and supported options"
BAD_STEER = "turn/steer requires an active session and nonempty input"
NO_TURN = "no active turn for sessionId"
# For each method that names a session: its other params, its error for a bad shape, and for a stranger's id.
SESSION_METHODS = {
    "session/resume": (
        {},
        "session/resume requires sessionId",
        f"{UNKNOWN} (RPC sessions belong to their process)",
    ),
    "session/fork": ({}, UNKNOWN, UNKNOWN),
    "session/archive": ({}, UNKNOWN, UNKNOWN),
    "session/tools/get": ({}, "session/tools/get requires sessionId", UNKNOWN),
    "session/tools/set": ({"tools": []}, "session/tools/set requires sessionId and tools", UNKNOWN),
    "session/model/set": ({"model": MODEL}, "session/model/set requires sessionId and model", UNKNOWN),
    "session/reset": ({}, "session/reset requires sessionId", UNKNOWN),
    "turn/start": ({"input": "hi"}, "turn/start requires sessionId and input", UNKNOWN),
    "turn/steer": ({"input": "hi"}, BAD_STEER, BAD_STEER),
    "turn/interrupt": ({}, NO_TURN, NO_TURN),
}
SHAPE_ERRORS = {
    **{method: shape for method, (_, shape, _) in SESSION_METHODS.items()},
    "session/start": BAD_START,
    "permission/respond": "permission/respond requires an active turn and requestId",
    "tool/respond": "tool/respond requires requestId and content (a string or content parts)",
}


@pytest.mark.parametrize("method", SHAPE_ERRORS)
async def test_07_every_method_is_known_and_names_what_it_requires(runtime, method):
    assert await runtime.refusal(method) == error(SHAPE_ERRORS[method])


@pytest.mark.parametrize("method", SESSION_METHODS)
async def test_unknown_keys_wrong_types_and_unknown_sessions_are_refused(runtime, method):
    params, shape, unknown = SESSION_METHODS[method]
    assert await runtime.refusal(method, sessionId=await runtime.session(), **params, extra=1) == error(shape)
    assert await runtime.refusal(method, sessionId=7, **params) == error(shape)
    assert await runtime.refusal(method, sessionId=str(uuid.uuid4()), **params) == error(unknown)


async def test_session_list_takes_an_object_or_nothing(runtime):
    for params in (None, {}, {"extra": 1}):
        assert (await runtime.request("session/list", params))["result"] == {"sessions": []}
    for params in ([], 7):
        assert (await runtime.request("session/list", params))["error"] == error(
            "session/list takes no params"
        )


@pytest.mark.parametrize(
    "option",
    [
        {"hostTools": []},
        {"builtins": "no"},
        {"ephemeral": 1},
        {"permissions": "all"},
        {"tools": {}},
        {"model": 7},
    ],
    ids=json.dumps,
)
async def test_08_session_start_refuses_an_unknown_or_mistyped_option(runtime, option):
    assert await runtime.refusal("session/start", **runtime.options(**option)) == error(BAD_START)
    assert await runtime.sessions() == {}


async def test_session_start_checks_cwd_then_the_prompt_then_the_tools(runtime):
    options = runtime.options({"name": ""}, systemPrompt=" ")
    for cwd in (runtime.home / "missing", runtime.home / ".jan" / "config.toml"):
        assert await runtime.refusal("session/start", **{**options, "cwd": str(cwd)}) == error(
            "cwd is not a directory"
        )
    assert (await runtime.refusal("session/start", **options))["message"].startswith(
        "systemPrompt must not be blank"
    )


async def test_session_start_gives_an_id_the_default_model_and_the_tools(runtime):
    started = await runtime.call("session/start", **runtime.options(READ))
    session = started["sessionId"]
    assert (started.keys(), uuid.UUID(session).version) == ({"sessionId", "model", "tools", "toolSpecs"}, 4)
    assert started["model"] in (MODEL, f"first/{MODEL}")
    assert await runtime.sessions() == {
        session: {"id": session, "model": started["model"], "turns": 0, "hostTools": 1}
    }


async def test_11_session_list_counts_a_completed_turn(runtime):
    session = await runtime.session(ephemeral=False)
    await runtime.ask(session)
    assert (await runtime.sessions())[session]["turns"] == 1


async def test_12_a_session_resumes_until_it_is_archived(runtime):
    session = await runtime.session(model=MODEL)
    assert await runtime.call("session/resume", sessionId=session) == {
        "sessionId": session,
        "model": MODEL,
        "turns": 0,
    }
    assert await runtime.call("session/archive", sessionId=session) == {}
    assert (await runtime.refusal("session/resume", sessionId=session))["code"] == -32602
    assert await runtime.sessions() == {}


async def test_25_a_session_cannot_be_changed_during_its_turn(runtime):
    session = await runtime.session(READ)
    turn, gate = await runtime.streaming_turn(session)
    active = error(
        "this session has an active turn; retry after turn/completed",
        -32001,
        retryable=True,
        kind="turn_active",
    )
    for method in ("session/tools/set", "session/model/set", "session/reset"):
        assert await runtime.refusal(method, sessionId=session, **SESSION_METHODS[method][0]) == active
    for method in ("session/fork", "session/archive"):
        assert await runtime.refusal(method, sessionId=session) == error(
            "session busy", -32001, retryable=True
        )
    assert (await runtime.call("session/tools/get", sessionId=session))["tools"] == ["host__look"]
    gate.open()
    await runtime.finish(turn)


async def test_other_sessions_can_be_started_and_changed_during_a_turn(runtime):
    turn, gate = await runtime.streaming_turn(await runtime.session())
    other = await runtime.session()
    for method in (
        "session/tools/set",
        "session/model/set",
        "session/reset",
        "session/fork",
        "session/archive",
    ):
        await runtime.call(method, sessionId=other, **SESSION_METHODS[method][0])
    gate.open()
    await runtime.finish(turn)
    assert turn.text == "partial rest"


async def test_26_new_tools_replace_the_old_and_outlast_a_model_change_and_a_reset(runtime):
    session = await runtime.session(READ)
    view = await runtime.call("session/tools/set", sessionId=session, tools=[ACTUATOR])
    assert (view.keys(), view["tools"]) == ({"tools", "toolSpecs"}, ["host__move"])
    assert await runtime.call("session/tools/get", sessionId=session) == view
    assert await runtime.call("session/model/set", sessionId=session, model=OTHER_MODEL) == {
        "model": OTHER_MODEL
    }
    assert await runtime.call("session/tools/get", sessionId=session) == view
    assert await runtime.call("session/reset", sessionId=session) == view
    request = await runtime.ask(session)
    assert (request.model, request.body["tools"]) == (OTHER_MODEL, view["toolSpecs"])


async def test_a_reset_empties_history_and_keeps_counting_turns(runtime):
    session = await runtime.session(systemPrompt="Be brief.")
    await runtime.ask(session, "one")
    await runtime.call("session/reset", sessionId=session)
    request = await runtime.ask(session, "two")
    assert request.messages == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "two"},
    ]
    assert (await runtime.call("session/resume", sessionId=session))["turns"] == 2


async def test_31_a_model_that_nobody_serves_is_refused_and_the_old_one_stays(runtime):
    session = await runtime.session()
    refusal = await runtime.refusal("session/model/set", sessionId=session, model="no-such-model")
    assert refusal["code"] == -32602
    assert "no-such-model" in refusal["message"]
    assert await runtime.refusal("session/model/set", sessionId=session, model="") == error(
        "model must not be empty"
    )
    assert (await runtime.ask(session)).model == MODEL


async def test_naming_a_provider_selects_a_model_that_it_does_not_list(runtime):
    session = await runtime.session()
    await runtime.call("session/model/set", sessionId=session, model="first/vendor/unlisted")
    assert (await runtime.ask(session)).model == "vendor/unlisted"


async def test_history_with_a_tool_call_follows_a_change_of_provider_api(runtime):
    session = await runtime.session(READ, systemPrompt="Be brief.")
    turn = await runtime.calling_turn(session)
    await runtime.answer(turn, "a red door")
    await runtime.finish(turn)
    await runtime.call("session/model/set", sessionId=session, model=ANTHROPIC_MODEL)
    request = await runtime.ask(session, "and now?")
    assert (request.path, request.system, request.tools) == ("/v1/messages", "Be brief.", ["host__look"])
    assert (request.texts("user"), request.texts("assistant")) == (
        ["use your tools", "and now?"],
        [DEFAULT_ANSWER],
    )
    assert b"a red door" in request.raw


async def test_42_a_system_prompt_is_sent_verbatim_and_kept(runtime):
    assert await runtime.refusal("session/start", **runtime.options(systemPrompt=" \n")) == error(
        "systemPrompt must not be blank; omit it to use Jan's"
    )
    prompt = "  You steer a robot.\n\n{braces} and ünïcode\n"
    session = await runtime.session(systemPrompt=prompt)
    assert (await runtime.ask(session)).texts("system") == [prompt]
    await runtime.call("session/model/set", sessionId=session, model=OTHER_MODEL)
    assert (await runtime.ask(session)).texts("system") == [prompt]
    fork = (await runtime.call("session/fork", sessionId=session))["sessionId"]
    assert (await runtime.ask(fork)).texts("system") == [prompt]


async def test_43_each_request_extends_the_one_before(runtime):
    session = await runtime.session(READ, ACTUATOR, systemPrompt="Be brief.")
    first, second = await runtime.ask(session, "one"), await runtime.ask(session, "two")
    assert json.dumps(second.messages[:2]) == json.dumps(first.messages)
    assert second.messages[2:] == [
        {"role": "assistant", "content": DEFAULT_ANSWER},
        {"role": "user", "content": "two"},
    ]
    assert json.dumps(second.body["tools"]) == json.dumps(first.body["tools"])


async def test_51_a_fork_copies_the_session_and_goes_its_own_way(runtime):
    session = await runtime.session(ACTUATOR, model=OTHER_MODEL, permissions="host")
    await runtime.ask(session, "shared")
    fork = (await runtime.call("session/fork", sessionId=session))["sessionId"]
    assert fork != session
    assert (await runtime.sessions())[fork] == {"id": fork, "model": OTHER_MODEL, "turns": 0, "hostTools": 1}
    turn = await runtime.calling_turn(fork, Call("move"))
    await runtime.answer(turn)
    request = await runtime.finish(turn)
    assert (request.texts("user"), request.tools) == (["shared", "use your tools"], ["host__move"])
    assert (await runtime.ask(session, "apart")).texts("user") == ["shared", "apart"]


async def test_51_a_session_resumes_during_its_turn(runtime):
    session = await runtime.session()
    turn, gate = await runtime.streaming_turn(session)
    assert (await runtime.call("session/resume", sessionId=session))["sessionId"] == session
    gate.open()
    await runtime.finish(turn)


async def test_18_built_in_tools_are_offered_beside_host_tools(runtime):
    runtime.jan_only(NO_SHELL)
    view = await runtime.call("session/start", **runtime.options({"name": "robot_arm_move"}, builtins=True))
    assert {"host__robot_arm_move", "shell"} <= set(view["tools"])


@pytest.mark.parametrize("change", ["session/model/set", "session/fork"])
async def test_builtins_subagents_and_permissions_outlast_a_model_change_and_a_fork(runtime, change):
    session = await runtime.session(ACTUATOR, subagents=True, permissions="host")
    params = {"model": OTHER_MODEL} if change == "session/model/set" else {}
    session = (await runtime.call(change, sessionId=session, **params)).get("sessionId", session)
    turn = await runtime.calling_turn(session, Call("move"))
    await runtime.answer(turn)
    assert (await runtime.finish(turn)).tools == [*SUBAGENT_TOOLS, "host__move"]
    assert turn.events("permission_request") == []


async def test_a_model_change_does_not_try_the_key_and_the_next_turn_reports_a_bad_one(runtime):
    session = await runtime.session()
    runtime.provider.reply(HttpError(401, "the key has expired"))
    await runtime.call("session/model/set", sessionId=session, model=OTHER_MODEL)
    assert runtime.provider.requests == []
    assert "the key has expired" in (await (await runtime.run_turn(session, "hello")).completed())["error"]
