"""Presets, and what the operator fixes for a user."""

import pytest

from tests.support.gateway import KEY
from tests.support.refusals import refused

PROMPT = "Talk about orders only."
REFUND = {"name": "refund", "executor": "server", "approval": True}
CONFIG = {
    "runtimes": {"default": {}, "shell": {"builtins": True, "sandbox": False, "min_processes": 0}},
    "agents": {
        "default": {"system_prompt": "Be brief."},
        "support": {"model": "main/scripted", "system_prompt": PROMPT, "tools": [REFUND]},
        "coder": {"runtime": "shell"},
    },
}
CUSTOM = {"runtime": "default", "systemPrompt": "Do anything.", "subagents": True, "permissions": "jan"}


def names(view):
    return [tool["name"] for tool in view["tools"]]


async def test_a_preset_reaches_the_model_and_its_prompt_never_the_user(gateway, model, user, token):
    session = await gateway.create(token=token, agent="support", tools=[{"name": "click"}])
    path = f"/v1/sessions/{session['id']}"
    async with gateway.socket(session["id"], token=token) as socket:
        await socket.call("turn/start", input=user, wait=True)
        await socket.next("turn/completed")
    (request,) = (request for request in model.requests if request.prompt == user)
    assert PROMPT in request.system
    assert request.tools == ["host__refund", "host__click"]

    fork = await gateway.ok("POST", f"{path}/fork", token=token)
    paths = (path, f"{path}/messages", f"{path}/events", f"/v1/sessions/{fork['id']}/events", "/v1/sessions")
    pages = [await gateway.get(each, token=token) for each in (*paths, "/v1/runtimes")]
    assert PROMPT not in str([session, fork, socket.session, socket.events, pages])
    assert (await gateway.get(path))["systemPrompt"] == PROMPT


async def test_naming_no_preset_gives_the_default_one(gateway, token):
    for body in ({}, {"agent": None, "systemPrompt": None}):
        session = await gateway.get(f"/v1/sessions/{(await gateway.create(token=token, **body))['id']}")
        assert (session["agent"], session["systemPrompt"]) == ("default", "Be brief.")
    response = await gateway.request("POST", "/v1/sessions", {"agent": "nobody"}, token=token)
    refused(response, 422, "invalid_request", "agent")


@pytest.mark.parametrize(("field", "value"), [*CUSTOM.items(), ("systemPrompt", ""), ("owner", "bob")])
async def test_a_user_cannot_choose(gateway, token, field, value):
    refused(
        await gateway.request("POST", "/v1/sessions", {field: value}, token=token), 403, "forbidden", field
    )


@pytest.mark.parametrize("field", ["cwd", "command", "baseUrl", "builtins"])
async def test_not_even_the_operator_can_choose(gateway, field):
    refused(await gateway.request("POST", "/v1/sessions", {field: "x"}), 422, "invalid_request", field)


async def test_custom_sessions_and_trusted_users_widen_the_choice_and_no_more(start_gateway):
    runtimes = CONFIG["runtimes"] | {
        "shared": {"builtins": True, "sandbox": False, "trusted_users": True, "min_processes": 0}
    }
    gateway = start_gateway({"auth": {"api_keys": [KEY], "custom_sessions": True}, "runtimes": runtimes})
    token = await gateway.token("ann")
    session = await gateway.get(f"/v1/sessions/{(await gateway.create(token=token, **CUSTOM))['id']}")
    assert {field: session[field] for field in CUSTOM} == CUSTOM
    assert (await gateway.create(token=token, runtime="shared"))["runtime"] == "shared"
    for body in ({"runtime": "shell"}, {"owner": "bob"}, {"tools": [REFUND]}):
        refused(await gateway.request("POST", "/v1/sessions", body, token=token), 403, "forbidden")


async def test_only_the_operator_names_an_unlisted_model(gateway, token):
    path = f"/v1/sessions/{(await gateway.create(token=token, model='scripted'))['id']}/model"
    for method, where in (("POST", "/v1/sessions"), ("PUT", path)):
        refused(
            await gateway.request(method, where, {"model": "main/dear"}, token=token), 422, "unknown_model"
        )
        assert (await gateway.ok(method, where, {"model": "main/dear"}))["model"] == "main/dear"


async def test_a_runtime_with_builtins_and_no_sandbox_serves_the_operator_alone(gateway, user, token):
    seen = await gateway.get("/v1/runtimes", token=token)
    assert [(runtime["name"], "processes" in runtime) for runtime in seen["runtimes"]] == [("default", False)]
    assert [agent["name"] for agent in seen["agents"]] == ["default", "support"]
    refused(await gateway.request("POST", "/v1/sessions", {"agent": "coder"}, token=token), 403, "forbidden")

    session_id = (await gateway.create(agent="coder", owner=user))["id"]
    for route in ("turns", "steer", "fork", "permission-requests/x", "agui", "chat"):
        response = await gateway.request("POST", f"/v1/sessions/{session_id}/{route}", token=token)
        refused(response, 403, "forbidden", "operator alone")
    async with gateway.socket(session_id, token=token) as socket:
        assert (await socket.refused("turn/start", input="hello")).kind == "forbidden"
        await gateway.turn(session_id, "the owner may watch")
        await socket.next("turn/completed")


@pytest.mark.parametrize("source", ["preset", "create", "put", "fork"])
async def test_the_operators_tools_are_read_only(gateway, user, token, source):
    asked = {"preset": {"agent": "support"}, "put": {}}.get(source, {"tools": [REFUND]})
    session = await gateway.create(owner=user, **asked)
    if source == "put":
        await gateway.ok("PUT", f"/v1/sessions/{session['id']}/tools", {"tools": [REFUND]})
    if source == "fork":
        session = await gateway.ok("POST", f"/v1/sessions/{session['id']}/fork", token=token)
    path = f"/v1/sessions/{session['id']}/tools"
    (fixed,) = (await gateway.get(path))["tools"]
    for change in ({"executor": "client"}, {"approval": False}, {"name": " refund ", "description": "Do it"}):
        response = await gateway.request("PUT", path, {"tools": [fixed | change]}, token=token)
        refused(response, 403, "forbidden", "read-only")

    view = await gateway.ok("PUT", path, {"tools": [{"name": "click"}]}, token=token)
    assert names(view) == ["refund", "click"]
    assert await gateway.ok("PUT", path, {"tools": view["tools"]}, token=token) == view
    await gateway.ok("POST", f"/v1/sessions/{session['id']}/reset", token=token)
    assert (await gateway.ok("PUT", path, {"tools": []}, token=token))["tools"] == [fixed]


async def test_a_user_can_neither_shadow_a_presets_tool_nor_declare_a_server_tool(gateway, token):
    for tool in ({"name": "refund"}, {"name": "mine", "executor": "server"}):
        response = await gateway.request(
            "POST", "/v1/sessions", {"agent": "support", "tools": [tool]}, token=token
        )
        refused(response, 403, "forbidden", tool["name"])


async def test_a_users_tool_stays_theirs_when_the_operator_adds_one(gateway, token):
    session = await gateway.create(token=token, tools=[{"name": "click"}])
    path = f"/v1/sessions/{session['id']}/tools"
    await gateway.ok("PUT", path, {"tools": [*session["tools"], REFUND]})
    assert names(await gateway.ok("PUT", path, {"tools": []}, token=token)) == ["refund"]


async def test_the_operators_metadata_is_read_only_also_in_a_fork(gateway, user, token):
    session = await gateway.create(owner=user, metadata={"plan": "free"})
    fork = await gateway.ok("POST", f"/v1/sessions/{session['id']}/fork", token=token)
    for path in (f"/v1/sessions/{each['id']}" for each in (session, fork)):
        response = await gateway.request("PATCH", path, {"metadata": {"plan": "pro"}}, token=token)
        refused(response, 403, "forbidden", "plan")
        for mine in ({"theme": "dark"}, None):
            changed = await gateway.ok("PATCH", path, {"metadata": mine}, token=token)
            assert changed["metadata"] == {"plan": "free", **(mine or {})}


async def test_setting_a_key_before_the_operator_does_not_keep_it_writable(gateway, token):
    path = f"/v1/sessions/{(await gateway.create(token=token, metadata={'plan': 'free'}))['id']}"
    await gateway.ok("PATCH", path, {"metadata": {"plan": "free"}})
    refused(
        await gateway.request("PATCH", path, {"metadata": {"plan": "pro"}}, token=token), 403, "forbidden"
    )
