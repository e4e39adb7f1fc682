"""An MCP call is an ordinary request in the log, which only the gateway runs."""

import asyncio
from base64 import b64encode

import pytest

from tests.support.chat import Problem, configuration
from tests.support.files import pdf, tagged
from tests.support.gateway import Gateway
from tests.support.provider import Call
from tests.support.waiting import until
from tests.tools.rig import scripted

HEADERS = {"X-User": "{{user}}", "X-Tenant": "t={{attributes.tenant}}"}
BACK_END = {"name": "ship", "executor": "server"}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model_server, http_server, stdio_server):
    http = {"url": http_server.url, "list_timeout": 60}
    servers = {
        "http": http,
        "stdio": stdio_server,
        "crm": http | {"headers": HEADERS},
        "trusted": http | {"approval": False, "tools": ["pay"]},
        "wary": http | {"approval": True},
        "scripted": scripted(tmp_path_factory.mktemp("scripted") / "script") | {"approval": False},
    }
    agents = {name: {"mcp": [name], "tools": [BACK_END]} for name in servers}
    config = configuration(model_server) | {"mcp": servers, "agents": agents}
    with Gateway(tmp_path_factory.mktemp("gateway"), config) as gateway:
        yield gateway


@pytest.fixture(params=["http", "stdio"])
def server(request):
    return request.param


async def test_a_read_runs_unasked_and_is_logged_like_any_call(gateway, new_chat, provider, record, server):
    chat = await new_chat(gateway, server)
    await chat.say("go", Call(f"{server}_look", {"tag": "a"}))
    assert provider.requests[-1].tools == ["host__ship", f"host__{server}_pay", f"host__{server}_look"]
    assert provider.requests[-1].results == ["a done"]
    assert [(call["tool"], call["args"]) for call in record()] == [("look", {"tag": "a"})]
    (request,) = await chat.events("item/tool_request")
    assert request["executor"] == "server"
    assert len(await chat.events("tool/claimed")) == 1
    assert await chat.outcomes() == ["answered"]
    await chat.check_log()


@pytest.mark.parametrize(("decision", "runs"), [("allow_once", 1), ("deny", 0)])
async def test_an_actuator_waits_for_approval(gateway, new_chat, record, decision, runs):
    chat = await new_chat(gateway, "http")
    request = await chat.ask("http_pay", {"sum": 5})
    assert request["kind"] == "permission" and record() == []
    await chat.call("permission/respond", requestId=request["requestId"], decision=decision)
    await chat.ended(request["turnId"])
    assert len(record()) == runs


async def test_an_edited_approval_runs_the_edit(gateway, new_chat, record):
    chat = await new_chat(gateway, "http")
    request = await chat.ask("http_pay", {"sum": 500})
    await chat.call(
        "permission/respond", requestId=request["requestId"], decision="allow_once", args={"sum": 5}
    )
    await chat.ended(request["turnId"])
    assert [call["args"] for call in record()] == [{"sum": 5}]


async def test_the_settings_choose_the_tools_and_their_approval(gateway, new_chat, provider):
    await (await new_chat(gateway, "trusted")).say("go", Call("trusted_pay", {"tag": "a"}))
    assert provider.requests[-1].tools == ["host__ship", "host__trusted_pay"]
    assert provider.requests[-1].results == ["a done"]
    assert (await (await new_chat(gateway, "wary")).ask("wary_look"))["kind"] == "permission"


async def test_arguments_that_fail_the_schema_never_reach_the_server(gateway, new_chat, provider, record):
    await (await new_chat(gateway, "http")).say("go", Call("http_look", {"sum": "many"}))
    assert "do not match its schema" in provider.requests[-1].results[0]
    assert record() == []


async def test_an_interrupt_reaches_the_server(gateway, new_chat, record, server, tmp_path):
    chat = await new_chat(gateway, server)
    await chat.ask(f"{server}_look", {"tag": "a", "hold": str(tmp_path / "never")})
    await until(record)
    await chat.call("turn/interrupt")
    await until(lambda: {"cancelled": "a"} in record())
    assert await chat.outcomes() == ["cancelled"]


async def test_no_caller_can_take_a_call_and_no_back_end_sees_it(gateway, new_chat, record, tmp_path):
    chat, ann = await new_chat(gateway, "trusted", owner="ann"), await gateway.token("ann")
    request = await chat.ask("trusted_pay", {"hold": str(tmp_path / "go")})
    path, key = f"{chat.path}/tool-requests/{request['requestId']}", {"claimKey": "k" * 32}
    for token in (ann, gateway.key):
        for route, body in (
            (f"{path}/claim", key),
            (path, {"content": "x"}),
            (path, {"content": "x", **key}),
        ):
            assert Problem(await gateway.request("POST", route, body, token=token)).kind == "forbidden"
    await (await new_chat(gateway, "trusted")).ask("ship")
    async with gateway.sse("/v1/requests") as requests:
        assert (await anext(requests))["toolName"] == "ship"
    (tmp_path / "go").touch()
    await chat.ended(request["turnId"])
    assert await chat.outcomes() == ["answered"] and len(record()) == 1


async def test_no_caller_can_declare_a_tool_in_the_servers_name(gateway, new_chat, provider):
    chat, ann = await new_chat(gateway, "http", owner="ann"), await gateway.token("ann")
    body = {"agent": "http", "tools": [{"name": "http_pay"}]}
    assert Problem(await gateway.request("POST", "/v1/sessions", body, token=ann)).kind == "forbidden"
    await chat.say("hello")
    for token in (ann, gateway.key):
        for tool in ({"name": "http_pay"}, {"name": "http_new"}, {"name": "x", "source": "mcp:http"}):
            response = await gateway.request("PUT", f"{chat.path}/tools", {"tools": [tool]}, token=token)
            assert Problem(response).kind in ("forbidden", "invalid_tools")
        shown = (await chat.get("/tools"))["tools"]
        await gateway.ok("PUT", f"{chat.path}/tools", {"tools": shown}, token=token)
    await chat.say("go", Call("http_look", {"tag": "a"}))
    assert provider.requests[-1].results == ["a done"]


async def test_each_users_headers_stay_with_their_own_calls_and_list(gateway, new_chat, provider, record):
    async def converse(user):
        chat = await new_chat(gateway, "crm", owner=user, attributes={"tenant": f"{user}-co"})
        provider.reply(Call("crm_look", {"tag": user, "seconds": 0.1}), when=f"I am {user}")
        await chat.say(f"I am {user}")
        return [tool["name"] for tool in (await chat.get("/tools"))["tools"]]

    users = ["ann", "bob", "cy"]
    for user, tools in zip(users, await asyncio.gather(*map(converse, users)), strict=True):
        assert tools == ["ship", "crm_pay", "crm_look", f"crm_of-{user}"]
    seen = {
        call["args"]["tag"]: (call["headers"]["x-user"], call["headers"]["x-tenant"]) for call in record()
    }
    assert seen == {user: (user, f"t={user}-co") for user in users}


async def test_a_value_is_put_in_once_and_encoded(gateway, new_chat, record):
    chat = await new_chat(gateway, "crm", owner="{{attributes.tenant}}", attributes={"tenant": "Zoë 100% "})
    await chat.say("go", Call("crm_look"))
    (call,) = record()
    assert call["headers"]["x-user"] == "{{attributes.tenant}}"
    assert call["headers"]["x-tenant"] == "t=Zo%C3%AB 100%25%20"


async def test_a_session_that_lacks_a_value_goes_without_the_tools(gateway, new_chat, provider):
    assert (await (await new_chat(gateway, "crm", owner="ann")).say("go"))["stopReason"] == "completed"
    assert provider.requests[-1].tools == ["host__ship"]
    assert "the session has no attribute 'tenant'" in gateway.log


async def test_embedded_files_reach_the_model_and_one_that_is_refused_costs_only_itself(
    gateway, new_chat, provider
):
    files = {"a.pdf": pdf("Total: 42"), "b.csv": "é\r\n".encode("utf-16"), "c.zip": b"PK\3\4\0\0\0\0\xff"}
    blobs = [{"uri": f"file:///{name}", "blob": b64encode(data).decode()} for name, data in files.items()]
    content = [{"type": "resource", "resource": blob} for blob in blobs]
    chat = await new_chat(gateway, "scripted")
    await chat.say("go", Call("scripted_act", {"result": {"content": content}}))
    (result,) = provider.requests[-1].results
    assert tagged("a.pdf", "[page 1]\nTotal: 42") in result and tagged("b.csv", "é\n") in result
    assert "[a file was left out: 'c.zip' is not text" in result
