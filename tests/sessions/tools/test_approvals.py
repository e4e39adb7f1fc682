"""Asking a person before a tool runs."""

from tests.support.chat import CLICK, LOOK, PAY, TOOLS
from tests.support.provider import Call


async def decide(door, request, decision):
    return await door.call("permission/respond", requestId=request["requestId"], decision=decision)


async def run_pending(chat):
    (request,) = await chat.gateway.pending(chat.id)
    assert request["kind"] == "tool"
    await chat.call("tool/respond", requestId=request["requestId"], content="paid")
    await chat.ended(request["turnId"])
    return request


async def first_asked(chat, tool):
    """Whether a call of this tool begins as a permission or as a tool request."""
    request = await chat.ask(tool)
    await chat.call("turn/interrupt")
    return request["kind"]


async def test_the_tool_is_requested_only_once_it_is_allowed(chat, door, provider):
    permission = await chat.ask("pay", {"euros": 5})
    named = {"requestId": permission["requestId"]}
    assert permission.items() >= {"kind": "permission", "toolName": "pay", "args": {"euros": 5}}.items()
    (shown,) = await chat.events("item/permission_request")
    assert (shown["event"]["tool_name"], shown["event"]["args"]) == ("pay", {"euros": 5})
    assert (await door.refused("tool/claim", **named, claimKey="k")).kind == "not_pending"
    assert (await door.refused("tool/respond", **named, content="paid")).kind == "not_pending"
    assert await chat.events("item/tool_request") == []

    assert await decide(door, permission, "allow_once") == {}
    assert (await door.refused("permission/respond", **named, decision="deny")).kind == "not_pending"
    request = await run_pending(chat)
    assert (request["callId"], request["args"]) == (permission["callId"], {"euros": 5})
    assert provider.requests[1].results == ["paid"]
    await chat.check_log()
    assert await first_asked(chat, "pay") == "permission"


async def test_a_denial_is_told_to_the_model_and_nobody_is_asked_to_run_the_tool(chat, door, provider):
    permission = await chat.ask("pay")
    await decide(door, permission, "deny")
    assert (await chat.ended(permission["turnId"]))["stopReason"] == "completed"
    assert "denied" in provider.requests[1].results[0]
    assert await chat.events("item/tool_request") == []


async def test_a_late_tab_sees_the_request_and_its_answer_clears_it_in_every_tab(chat):
    early = await chat.tab()
    permission = await chat.ask("pay")
    late = await chat.tab()
    assert (late.session["status"], late.session["pending"]) == ("waiting", [permission])
    await decide(late, permission, "deny")
    for tab in (early, late):
        resolved = await tab.next("request/resolved")
        assert (resolved["requestId"], resolved["answer"]) == (permission["requestId"], {"decision": "deny"})
    assert (await chat.tab()).session["pending"] == []


async def test_allow_always_lasts_for_that_tool_in_that_session(gateway, chat, door, new_chat):
    await chat.call("session/tools/set", tools=[PAY, PAY | {"name": "refund"}])
    await decide(door, await chat.ask("pay"), "allow_always")
    await run_pending(chat)
    assert await first_asked(chat, "pay") == "tool"
    assert await first_asked(chat, "refund") == "permission"
    assert await first_asked(await new_chat(gateway), "pay") == "permission"


async def test_allow_always_ends_when_the_tool_is_declared_differently(chat):
    await decide(chat, await chat.ask("pay"), "allow_always")
    await run_pending(chat)
    await chat.call("session/tools/set", tools=[PAY])
    assert await first_asked(chat, "pay") == "tool"
    await chat.call("session/tools/set", tools=[PAY | {"description": "Now pays someone else"}])
    assert await first_asked(chat, "pay") == "permission"


async def test_calls_that_are_asked_about_together_are_decided_one_by_one(chat, provider):
    tab = await chat.tab()
    provider.reply(Call("pay", {"n": 1}), Call("pay", {"n": 2}))
    await chat.start("go")
    for decision in ("deny", "allow_once"):
        request_id = (await tab.next("item/permission_request"))["event"]["request_id"]
        await decide(tab, {"requestId": request_id}, decision)
    assert (await run_pending(chat))["args"] == {"n": 2}
    assert ["denied" in result for result in provider.requests[1].results] == [True, False]


async def test_jan_permissions_ask_for_all_but_reads_and_exempted_tools(gateway, new_chat):
    chat = await new_chat(
        gateway, permissions="jan", tools=[CLICK, LOOK, {"name": "free", "approval": False}]
    )
    assert [await first_asked(chat, tool) for tool in ("click", "look", "free")] == [
        "permission",
        "tool",
        "tool",
    ]
    chat = await new_chat(gateway, tools=TOOLS)
    assert await first_asked(chat, "click") == "tool"


async def test_an_interrupt_cancels_a_permission_request(chat):
    permission = await chat.ask("pay")
    await chat.call("turn/interrupt")
    late = await chat.refused("permission/respond", requestId=permission["requestId"], decision="allow_once")
    assert (late.kind, await chat.outcomes()) == ("not_pending", ["cancelled"])
    assert (await chat.say("again"))["stopReason"] == "completed"
