"""What a decision may carry, how long `allow_always` lasts, and handlers that need an approval."""

import asyncio
import json
from datetime import datetime

from tests.support.chat import CLICK, LOOK, PAY
from tests.support.provider import Call
from tests.support.waiting import until

LIMITS = {"tool_timeout": 60}
EUROS = {"$defs": {"n": {"type": "integer"}}, "properties": {"euros": {"$ref": "#/$defs/n"}}}
CHECKED_PAY = PAY | {"parameters": EUROS}


def decide(door, request, decision="allow_once", *, refused=False, **more):
    send = door.refused if refused else door.call
    return send("permission/respond", requestId=request["requestId"], decision=decision, **more)


async def answer_pending(chat):
    (request,) = await chat.gateway.pending(chat.id)
    await chat.call("tool/respond", requestId=request["requestId"], content="paid")
    await chat.ended(request["turnId"])
    return request


async def waiting(chat, count):
    async def enough():
        return len(pending := (await chat.get())["pending"]) == count and pending

    return await until(enough)


def calls_in(messages):
    calls = (call for message in messages for call in message.get("tool_calls", ()))
    return [json.loads(call["function"]["arguments"]) for call in calls]


async def test_an_edit_is_what_the_tool_the_transcript_and_the_model_see(chat, door, provider):
    await chat.call("session/tools/set", tools=[CHECKED_PAY])
    asked = await chat.ask("pay", {"euros": 500})
    refusal = await decide(door, asked, args={"euros": "few"}, refused=True)
    assert (refusal.kind, "/euros" in refusal.message) == ("invalid_request", True)
    assert (await decide(door, asked, "deny", args={"euros": 5}, refused=True)).kind == "invalid_request"
    assert await chat.gateway.pending(chat.id) == [asked]

    for _ in range(2):
        assert await decide(door, asked, args={"euros": 5}, reason="Five is enough") == {}
    for late in ({}, {"args": {"euros": 6}}):
        assert (await decide(door, asked, refused=True, **late)).kind == "not_pending"

    assert (await answer_pending(chat))["args"] == {"euros": 5}
    note, result = provider.requests[-1].results[0].split("\n")
    assert ('{"euros":5}' in note, "Five is enough" in note, result) == (True, True, "paid")
    messages = await chat.messages()
    assert calls_in(messages) == calls_in(provider.requests[-1].body["messages"]) == [{"euros": 5}]
    assert messages[2]["content"] == "paid"
    await (await chat.fork()).say("and?")
    assert calls_in(provider.requests[-1].body["messages"]) == [{"euros": 5}]


async def test_a_second_tab_cannot_allow_the_original_while_an_edit_is_checked(chat):
    slow = {"properties": {"s": {"pattern": "(?:[a-z ]{0,100}){0,500}!"}}}
    await chat.call("session/tools/set", tools=[PAY | {"parameters": slow}])
    asked = await chat.ask("pay", {"euros": 500})
    first, second = await chat.tab(), await chat.tab()
    editing = asyncio.ensure_future(decide(first, asked, args={"euros": 5}))
    for _ in range(2):  # The edit is sent during the first, so it has been read by the end of the second.
        await second.call("ping")
    assert (await decide(second, asked, refused=True)).kind == "not_pending"
    await editing
    assert (await answer_pending(chat))["args"] == {"euros": 5}


async def test_an_edit_outlives_the_gateway(own_chat, provider):
    chat = await own_chat()
    await decide(chat, await chat.ask("pay", {"euros": 500}), args={"euros": 5})
    chat.gateway.kill()
    chat.gateway.start()
    assert (await answer_pending(chat))["args"] == {"euros": 5}
    assert calls_in(provider.requests[-1].body["messages"]) == [{"euros": 5}]
    assert "edited" in provider.requests[-1].results[0]


async def test_the_model_reads_why_a_call_was_denied(chat, door, provider):
    asked = await chat.ask("pay")
    await decide(door, asked, "deny", reason="Use the other card")
    await chat.ended(asked["turnId"])
    assert provider.requests[-1].results == ["ERROR: tool 'pay' denied by user: Use the other card"]


async def test_allow_always_allows_the_tools_other_waiting_calls(gateway, new_chat, provider):
    chat = await new_chat(
        gateway, tools=[LOOK | {"approval": True}, LOOK | {"name": "peek", "approval": True}]
    )
    provider.reply(*(Call("look", {"n": n}) for n in range(3)), Call("peek"))
    await chat.start("go")
    await decide(chat, (await waiting(chat, 4))[0], "allow_always", args={"n": 9})
    pending = [(each["kind"], each["args"]) for each in await waiting(chat, 4)]
    assert pending == [("tool", {"n": 9}), ("tool", {"n": 1}), ("tool", {"n": 2}), ("permission", {})]


async def test_a_tool_may_ask_every_time(gateway, new_chat):
    chat = await new_chat(gateway, tools=[PAY | {"approval": "always"}])
    await decide(chat, await chat.ask("pay"), "allow_always")
    await answer_pending(chat)
    assert (await chat.get())["allowedTools"] == []
    assert (await chat.ask("pay"))["kind"] == "permission"
    assert (await chat.events("item/permission_request"))[0]["event"]["offers_always"] is False


async def test_allowed_tools_are_listed_and_can_only_be_taken_away(gateway, chat):
    for withdraw in (("PATCH", chat.path, {"allowedTools": []}), ("POST", chat.path + "/reset")):
        await decide(chat, await chat.ask("pay"), "allow_always")
        await answer_pending(chat)
        assert (await gateway.request("PATCH", chat.path, {"allowedTools": ["click"]})).status_code == 422
        assert (await gateway.ok("PATCH", chat.path, {"allowedTools": ["pay"]}))["allowedTools"] == ["pay"]
        await gateway.ok(*withdraw)
        assert (await chat.get())["allowedTools"] == []
    assert [update["allowedTools"] for update in await chat.events("session/updated")] == [["pay"], []] * 2


async def test_a_handler_that_needs_approval_gets_one_whatever_is_declared(chat, door, provider):
    request = await chat.ask("click")
    claim = {"claimKey": "k", "approval": True}
    assert (await door.refused("tool/claim", requestId=request["requestId"], **claim)).kind == "not_pending"
    (asked,) = await chat.gateway.pending(chat.id)
    await decide(door, asked)
    (request,) = await chat.gateway.pending(chat.id)
    await door.call("tool/claim", requestId=request["requestId"], **claim)
    await door.call("tool/respond", requestId=request["requestId"], claimKey="k", content="ok")
    await chat.ended(request["turnId"])
    assert await chat.outcomes() == ["superseded", "answered", "answered"]
    assert provider.requests[-1].results == ["ok"]


async def test_a_tool_has_its_own_timeout(gateway, new_chat, provider):
    chat = await new_chat(gateway, tools=[CLICK | {"timeout": 0.05}])
    await chat.say("go", Call("click"))
    assert provider.requests[-1].results == ["ERROR: tool 'click' timed out after 0.05 seconds"]
    for timeout in (0, -1, "5", True, 1e300):
        refusal = await chat.refused("session/tools/set", tools=[CLICK | {"timeout": timeout}])
        assert (refusal.kind, "timeout" in refusal.message) == ("invalid_tools", True)


async def test_only_the_operators_timeout_may_pass_the_limit(gateway, new_chat):
    slow = CLICK | {"timeout": 3600}
    chat = await new_chat(gateway, owner="ann", tools=[slow])
    async with gateway.socket(chat.id, token=await gateway.token("ann")) as tab:
        await tab.call("session/tools/set", tools=[slow | {"name": "mine"}])
    for tool, seconds in (("click", 3600), ("mine", 60)):
        expires = datetime.fromisoformat((await chat.ask(tool))["expiresAt"])
        opened = datetime.fromisoformat((await chat.events("item/tool_request"))[-1]["at"])
        assert round((expires - opened).total_seconds()) == seconds
        await chat.call("turn/interrupt")


async def test_an_edit_of_a_subagents_call_changes_no_call_of_the_main_agent(gateway, new_chat, provider):
    chat = await new_chat(gateway, subagents=True, tools=[CHECKED_PAY])
    dispatch = {"subagents": [{"name": "a", "task": "child task"}]}
    provider.reply(Call("dispatch_subagent", dispatch, id="same"), when="parent")
    provider.reply(Call("pay", {"euros": 500}, id="same"), when="child task")
    await chat.start("parent")
    (asked,) = await gateway.pending(chat.id)
    await decide(chat, asked, args={"euros": 5})
    request = await answer_pending(chat)
    assert (request["args"], request["runId"]) == ({"euros": 5}, asked["runId"])

    child = [sent for sent in provider.requests if "child task" in sent.texts("user")[0]][-1]
    assert (calls_in(child.body["messages"]), child.results[0].endswith("]\npaid")) == ([{"euros": 5}], True)
    await (await chat.fork()).say("and?")
    assert calls_in(await chat.messages()) == calls_in(provider.requests[-1].body["messages"]) == [dispatch]
