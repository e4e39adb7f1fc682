"""A page's tools belong to the page. Each page here is a bare socket."""

import pytest

from tests.sessions.tools.test_lapses import outlast_the_grace
from tests.support.provider import Call, Gate
from tests.support.sockets import RpcError
from tests.support.waiting import until

LIMITS = {"claim_grace": 0.5}
PATIENT = 600
NO_PAGE = "it belongs to a page that the user no longer has open"


def tool(name, *fields, **others):
    schema = {"type": "object", "properties": {field: {"type": "string"} for field in fields}}
    return {"name": name, "parameters": schema, **others}


async def page(chat, tab, *tools, **options):
    socket = await chat.tab(**options)
    await socket.call("page/tools/set", tabId=tab, tools=tools)
    return socket


async def offered(chat):
    return [each["name"] for each in (await chat.get())["tools"]]


async def claim(chat, socket):
    (request,) = await chat.gateway.pending(chat.id)
    params = {"requestId": request["requestId"], "claimKey": "mine"}
    await socket.call("tool/claim", **params)
    return params


async def run(chat, socket, content="done"):
    await socket.call("tool/respond", **await claim(chat, socket), content=content)


@pytest.fixture
async def chat(gateway, new_chat):
    return await new_chat(gateway, tools=[{"name": "own"}])


async def test_the_open_pages_tools_are_offered_or_else_the_last_pages(chat, provider):
    first, second = await page(chat, "1", tool("a")), await page(chat, "2", tool("b"))
    assert await offered(chat) == ["own", "a", "b"]
    await chat.call("session/tools/set", tools=[*(await chat.get())["tools"], {"name": "more"}])

    await first.connection.close()
    await until(lambda: "a" not in [each["name"] for each in second.all("session/updated")[-1]["tools"]])
    await second.connection.close()
    await chat.say("hello")

    assert provider.requests[-1].tools == ["host__own", "host__more", "host__b"]
    await page(chat, "3")
    assert await offered(chat) == ["own", "more"]


async def test_a_call_waits_with_no_page_and_fails_once_only_other_pages_are_open(
    chat, provider, gateway, new_chat
):
    await (await page(chat, "1", tool("a"))).connection.close()
    request = await chat.ask("a")
    await outlast_the_grace(gateway, new_chat)
    assert await gateway.pending(chat.id) == [request]
    await page(chat, "1", tool("b"))

    await chat.ended(request["turnId"])

    assert NO_PAGE in provider.requests[-1].results[0]
    assert provider.requests[-1].tools == ["host__own", "host__b"]
    await chat.check_log()


async def test_a_program_has_all_the_time_for_its_own_tool_while_a_page_is_open(chat, provider):
    gone = await page(chat, "1", tool("a", capability="read"))
    await chat.call("session/tools/set", tools=[{"name": "own", "capability": "read"}])
    provider.reply(gate := Gate(), Call("own"), Call("a"))
    turn_id = await chat.start("both")
    await gate.reached()
    other = await page(chat, "2")
    await gone.connection.close()
    gate.open()

    assert (await other.next("request/resolved"))["outcome"] == "timeout"
    (request,) = await chat.gateway.pending(chat.id)
    await chat.call("tool/respond", requestId=request["requestId"], content="in my own time")

    await chat.ended(turn_id)
    assert sorted(NO_PAGE in result for result in provider.requests[-1].results) == [False, True]


async def test_a_sessions_tool_that_only_a_closed_page_ran_fails_too(chat, provider):
    await (await page(chat, "1", {"name": "own"})).connection.close()
    await page(chat, "1")

    await chat.say("go", Call("own"))

    assert NO_PAGE in provider.requests[-1].results[0]


async def test_a_function_never_gets_arguments_that_were_written_for_another_pages_schema(chat, provider):
    email, card = (
        await page(chat, "1", tool("submit", "email")),
        await page(chat, "2", tool("submit", "card")),
    )
    provider.reply(gate := Gate(), Call("submit", {"card": "4242"}))
    turn = await card.call("turn/start", input="pay")
    await gate.reached()
    await card.connection.close()
    await until(lambda: "email" in str(email.all("session/updated")[-1]))
    gate.open()

    request_id = (await email.next("item/tool_request"))["event"]["request_id"]
    refusal = await email.refused("tool/claim", requestId=request_id, claimKey="k")
    assert refusal.kind in ("invalid_request", "not_pending")
    await chat.ended(turn["turnId"])
    assert NO_PAGE in provider.requests[-1].results[0]
    schemas = [request.body["tools"][1]["function"]["parameters"] for request in provider.requests]
    assert [list(schema["properties"]) for schema in schemas] == [["card"], ["email"]]


async def test_a_call_that_is_written_for_an_earlier_rounds_schema_fails(chat, provider):
    socket = await page(chat, "1", tool("submit", "card"), tool("next"))
    provider.reply(Call("next"))
    provider.reply(Call("submit", {"card": "4242"}))
    turn = await socket.call("turn/start", input="pay")
    params = await claim(chat, socket)
    await socket.call("page/tools/set", tabId="1", tools=[tool("submit", "email")])

    await socket.call("tool/respond", **params, content="done")

    await chat.ended(turn["turnId"])
    assert NO_PAGE in provider.requests[-1].results[-1]


async def test_a_sender_that_does_not_claim_loses_its_first_pick(chat, provider):
    sender, other = await page(chat, "1", tool("a")), await page(chat, "2", tool("a"))
    provider.reply(Call("a"))
    await sender.call("turn/start", input="go")
    params = {"requestId": (await other.next("item/tool_request"))["event"]["request_id"], "claimKey": "k"}
    try:
        await other.call("tool/claim", **params)  # On a slow machine, the pick is over by now.
    except RpcError:
        await other.next("tool/released")
        await other.call("tool/claim", **params)
    await other.call("tool/respond", **params, content="done")
    assert (await other.next("turn/completed"))["stopReason"] == "completed"


async def test_a_claim_that_was_not_used_can_be_given_back(chat):
    first = await page(chat, "1", tool("a"))
    request = await chat.ask("a")
    params = await claim(chat, first)
    assert (await first.refused("tool/release", **params | {"claimKey": "wrong"})).kind == "claimed"

    await first.call("tool/release", **params)

    await chat.call("tool/respond", requestId=request["requestId"], content="by another")
    assert (await chat.ended(request["turnId"]))["stopReason"] == "completed"


async def test_always_allow_outlives_a_visit_to_another_page_but_not_another_declaration(chat, provider):
    pay = tool("pay", "sum", approval=True)
    socket = await page(chat, "1", pay)
    request = await chat.ask("pay")
    await socket.call("permission/respond", requestId=request["requestId"], decision="allow_always")
    await run(chat, socket)
    await chat.ended(request["turnId"])
    for tools in ([], [pay]):
        await socket.call("page/tools/set", tabId="1", tools=tools)

    request = await chat.ask("pay")
    assert request["kind"] == "tool"
    await run(chat, socket)
    await chat.ended(request["turnId"])
    await socket.call("page/tools/set", tabId="1", tools=[tool("pay", "sum", "to", approval=True)])
    assert (await chat.ask("pay"))["kind"] == "permission"


async def test_seven_pages_of_twenty_tools_are_open_at_once_and_the_senders_are_offered(chat, provider):
    pages = [await page(chat, str(n), *(tool(f"t{n}_{i}") for i in range(20))) for n in range(7)]

    await pages[0].call("turn/start", input="go", wait=True)

    names = provider.requests[-1].tools
    assert (len(names), sum(name.startswith("host__t0_") for name in names)) == (128, 20)


async def test_a_users_page_cannot_change_the_operators_tools_and_an_onlooker_is_no_page(gateway, new_chat):
    chat = await new_chat(gateway, owner="ann", tools=[tool("pay", approval=True)])
    socket = await page(chat, "1", tool("a", timeout=10**6), token=await gateway.token("ann"))
    for bad, kind in [
        (tool("pay"), "forbidden"),
        (tool("b", executor="server"), "invalid_tools"),
        ({"name": "b", "parameters": {"type": "nonsense"}}, "invalid_tools"),
    ]:
        assert (await socket.refused("page/tools/set", tabId="1", tools=[bad])).kind == kind
    await socket.connection.close()

    await page(chat, "console")

    pay, own = (await chat.get())["tools"]
    assert (pay["approval"], own["name"], own["timeout"]) == (True, "a", 300)


async def test_after_a_restart_a_closed_pages_call_goes_on_with_the_page_that_comes_back(own_chat, provider):
    chat = await own_chat(claim_grace=PATIENT)
    first = await page(chat, "1", tool("a"))
    provider.reply(Call("a"))
    turn = await first.call("turn/start", input="go")
    params = await claim(chat, first)
    await first.call("page/tools/set", tabId="1", tools=[tool("b")])

    chat.gateway.kill()
    chat.gateway.start()

    assert (await offered(chat))[-1] == "b"
    back = await page(chat, "1", tool("b"))
    await back.call("tool/respond", **params, content="it ran")
    await chat.ended(turn["turnId"])
    assert (provider.requests[-1].results, provider.requests[-1].tools[-1]) == (["it ran"], "host__b")
    assert "host__a" not in provider.requests[-1].tools
