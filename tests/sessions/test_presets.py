"""A session follows its preset. A deployment here is a kill, a changed configuration, and a start."""

import pytest

from tests.support.chat import CLICK, LOOK, PAY, Chat, Problem, configuration
from tests.support.gateway import Gateway
from tests.support.provider import Call

TEMPLATE = "You help {{user}} of {{attributes.tenant}}."
AGENTS = {
    "default": {"system_prompt": "Be plain.", "tools": [LOOK]},
    "support": {"prompt_template": TEMPLATE, "tools": [{"name": "refund", "executor": "server"}]},
}
ACME = {"tenant": "acme"}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model_server):
    config = configuration(model_server) | {"agents": AGENTS}
    with Gateway(tmp_path_factory.mktemp("gateway"), config) as gateway:
        yield gateway


async def open_chat(gateway, provider, **body):
    return Chat(gateway, provider, (await gateway.create(**body))["id"])


def deploy(gateway, **config):
    gateway.kill()
    gateway.config |= config
    gateway.start()


def names(session):
    return [tool["name"] for tool in session["tools"]]


async def test_a_deployment_reaches_the_next_turn_but_not_one_under_way(start_gateway, provider):
    before = {"system_prompt": "Old.", "tools": [CLICK, {"name": "pay"}]}
    gateway = start_gateway(configuration(provider) | {"agents": {"shop": before}})
    idle = await open_chat(gateway, provider, agent="shop", owner="ann")
    own = await open_chat(gateway, provider, agent="shop", systemPrompt="Mine.", model="main/scripted")
    waiting = await open_chat(gateway, provider, agent="shop")
    request = await waiting.ask("click")

    deploy(gateway, agents={"shop": {"system_prompt": "New.", "model": "main/larger", "tools": [PAY, LOOK]}})

    provider.reply(Call("click"))
    await waiting.call("tool/respond", requestId=request["requestId"], content="clicked")
    (request,) = await gateway.pending(waiting.id)
    assert (request["kind"], provider.requests[-1].system) == ("tool", "Old.")
    await waiting.call("tool/respond", requestId=request["requestId"], content="clicked")
    await waiting.ended(request["turnId"])
    for chat in (waiting, await idle.fork(), idle):
        assert names(await chat.get()) == ["pay", "look"]
        assert (await chat.ask("pay"))["kind"] == "permission"
        sent = provider.requests[-1]
        assert (sent.system, sent.tools, sent.body["model"]) == (
            "New.",
            ["host__pay", "host__look"],
            "larger",
        )
    await own.say("Hello")
    assert (provider.requests[-1].system, provider.requests[-1].body["model"]) == ("Mine.", "scripted")
    assert "New." not in str(await idle.events())
    assert "systemPrompt" not in await gateway.get(idle.path, token=await gateway.token("ann"))


async def test_a_session_outlives_its_preset_and_its_model(start_gateway, provider):
    agents = {"old": {"system_prompt": "Old.", "tools": [PAY]}, "new": {"system_prompt": "New."}}
    gateway = start_gateway(configuration(provider) | {"agents": agents})
    orphan = await open_chat(gateway, provider, agent="old", owner="ann")
    listed = await open_chat(gateway, provider, agent="new", owner="ann", model="main/larger")
    pinned = await open_chat(gateway, provider, agent="new", owner="ann", model="main/private")
    bare = await open_chat(gateway, provider, owner="ann")
    assert "not configured" not in gateway.log

    gateway.config["providers"]["main"]["models"].remove("larger")
    deploy(gateway, agents={"new": agents["new"]})

    assert "presets that are not configured (old)" in gateway.log
    ann = await gateway.token("ann")
    for chat, kind in ((orphan, "invalid_request"), (pinned, "unknown_model"), (bare, "forbidden")):
        assert Problem(await gateway.request("POST", chat.path + "/fork", token=ann)).kind == kind
    assert (await gateway.ok("POST", listed.path + "/fork", token=ann))["model"] == "main/scripted"
    for chat, model in ((listed, "scripted"), (pinned, "private")):
        await chat.say("Hello")
        assert provider.requests[-1].body["model"] == model
    assert ((await orphan.ask("pay"))["kind"], provider.requests[-1].system) == ("permission", "Old.")
    await orphan.call("turn/interrupt")
    moved = await gateway.ok("PATCH", orphan.path, {"agent": "new"})
    assert (moved["systemPrompt"], moved["tools"]) == ("New.", [])
    assert (await gateway.get("/v1/sessions?agent=old"))["sessions"] == []


async def test_only_the_operator_gets_a_session_without_the_default_presets_tools(gateway):
    ann = await gateway.token("ann")
    for body, agent, tools in (
        ({}, "default", ["look"]),
        ({"tools": []}, "default", []),
        ({"agent": None}, None, []),
    ):
        session = await gateway.create(**body)
        assert (session["agent"], names(session)) == (agent, tools)
        session = await gateway.create(token=ann, **body)
        assert (session["agent"], names(session)) == ("default", ["look"])


async def test_attributes_go_from_a_token_to_the_prompt_a_server_tool_and_the_ledger(gateway, provider):
    chat = await open_chat(
        gateway, provider, agent="support", token=await gateway.token("bo", attributes=ACME)
    )
    async with gateway.sse("/v1/requests") as requests:
        await chat.ask("refund")
        request = await anext(requests)
    assert (request["attributes"], provider.requests[-1].system) == (ACME, "You help bo of acme.")

    patched = await gateway.ok("PATCH", chat.path, {"attributes": {"tenant": "{{user}}"}})
    assert patched["attributes"] == {"tenant": "{{user}}"}
    await chat.call("tool/respond", requestId=request["requestId"], content="done")
    await chat.say("Again", ifBusy="queue")
    assert [sent.system for sent in provider.requests[-2:]] == [
        "You help bo of acme.",
        "You help bo of {{user}}.",
    ]
    ledger = (await gateway.get("/v1/usage?owner=bo"))["usage"]
    assert [entry["attributes"] for entry in ledger] == [ACME, {"tenant": "{{user}}"}]
    assert (await (await chat.fork()).get())["attributes"] == {"tenant": "{{user}}"}


async def test_one_users_tenants_do_not_share_a_session_through_an_idempotency_key(gateway):
    for tenant in ("acme", "globex"):
        token = await gateway.token("cy", attributes={"tenant": tenant})
        session = await gateway.ok("POST", "/v1/sessions", token=token, headers={"Idempotency-Key": "k"})
        assert session["attributes"] == {"tenant": tenant}


async def test_a_user_sets_no_attribute_preset_or_prompt(gateway, provider):
    token = await gateway.token("di", attributes=ACME)
    chat = await open_chat(gateway, provider, token=token)
    before = await chat.get()
    for body in ({"attributes": {}}, {"attributes": None}, {"agent": "support"}, {"systemPrompt": None}):
        assert (
            Problem(await gateway.request("PATCH", chat.path, body | {"title": "t"}, token=token)).status
            == 403
        )
    assert (
        Problem(await gateway.request("POST", "/v1/sessions", {"attributes": ACME}, token=token)).status
        == 403
    )
    assert await chat.get() == before


async def test_a_template_is_never_filled_with_an_empty_tenant(gateway, provider):
    chat = await open_chat(gateway, provider, agent="support", owner="ed", attributes=ACME)
    for refused in (
        await gateway.request("POST", "/v1/sessions", {"agent": "support"}, token=await gateway.token("ed")),
        await gateway.request("PATCH", chat.path, {"attributes": {}}),
    ):
        assert (refused.status_code, "no attribute 'tenant'" in refused.text) == (422, True)
    for attributes in ({"tenant": ""}, {"tenant": "a\r\nb"}, {"tenant": 7}):
        refused = await gateway.request("POST", "/v1/tokens", {"user": "ed", "attributes": attributes})
        assert (refused.status_code, "attributes.tenant" in refused.text) == (422, True)
    assert (await chat.get())["attributes"] == ACME


async def test_the_operator_moves_a_session_between_presets_and_prompts(gateway, provider):
    chat = await open_chat(gateway, provider, agent=None, owner="flo", attributes=ACME, tools=[CLICK])
    for changes, prompt, tools in (
        ({"agent": "support"}, "You help flo of acme.", ["host__refund", "host__click"]),
        ({"systemPrompt": "Secret."}, "Secret.", ["host__refund", "host__click"]),
        ({"agent": "default", "systemPrompt": None}, "Be plain.", ["host__look", "host__click"]),
    ):
        session = await gateway.ok("PATCH", chat.path, changes)
        await chat.say("Hello")
        assert (provider.requests[-1].system, provider.requests[-1].tools) == (prompt, tools)
        for query in (f"agent={session['agent']}", f"agent={session['agent']}&owner=flo"):
            assert (await gateway.get(f"/v1/sessions?{query}"))["sessions"][0]["id"] == chat.id
    assert (await gateway.get("/v1/sessions?agent=support&owner=flo"))["sessions"] == []
    assert "Secret." not in str(await chat.events())
    assert Problem(await gateway.request("PATCH", chat.path, {"agent": "nobody"})).status == 422
