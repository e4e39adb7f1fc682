"""Browser tools, approvals and subagents, alike on each runtime that has them."""

import json

import pytest

from tests.drivers.end_to_end.media import image_part, png
from tests.drivers.end_to_end.subject import CLICK, click, dispatch
from tests.support.provider import Call, Gate, Usage
from tests.support.waiting import until
from turngate.protocol.conversation.transcript import MAY_HAVE_RUN

CLAIM_KEY = "the-key-of-this-one-execution"


async def claim(socket):
    request = (await socket.next("item/tool_request"))["event"]
    await socket.call("tool/claim", requestId=request["request_id"], claimKey=CLAIM_KEY)
    return request


@pytest.mark.parametrize("model", ["main/small", "claude/opus"])
async def test_a_browser_tool_is_claimed_and_answered(subject, provider, model):
    if await subject.lacks("tools", tools=[CLICK]):
        return
    provider.reply(click())
    provider.reply("bought")
    async with subject.chat(model=model, tools=[CLICK]) as socket:
        await socket.call("turn/start", input="Buy it.")
        request = await claim(socket)
        content = [{"type": "text", "text": "clicked"}, image_part(png(1))]
        await socket.call(
            "tool/respond", requestId=request["request_id"], content=content, details={"x": "aside"}
        )
        assert (await socket.next("turn/completed"))["stopReason"] == "completed"
    assert (request["tool_name"], request["args"]) == ("page.click", {"on": "buy"})
    assert provider.requests[0].tools == socket.session["advertised"]
    assert provider.requests[1].results[0].startswith("clicked")
    assert (b"base64" in provider.requests[1].raw, b"aside" in provider.requests[1].raw) == (True, False)
    _, asked, result, answer = await subject.gateway.messages(socket.session["id"])
    assert asked["tool_calls"][0]["id"] == result["tool_call_id"] == request["call_id"]
    assert (result["content"], result["details"], answer["content"]) == (content, {"x": "aside"}, "bought")


async def test_tools_change_between_turns(subject, provider):
    session = await subject.create()
    change = ("PUT", f"/v1/sessions/{session}/tools", {"tools": [{"name": "clock"}]})
    await (subject.gateway.ok if subject.can("tools") else subject.refuses)(*change)
    await subject.say(session, "hello")
    assert provider.requests[-1].tools == ["host__clock"] * subject.can("tools")


async def test_a_call_waits_for_approval_and_a_denial_is_told_to_the_model(subject, provider):
    tools = [{**CLICK, "approval": True}]
    if await subject.lacks("tools", tools=tools):
        return
    provider.reply(click("sell"), click("buy"))
    async with subject.chat(tools=tools) as socket:
        await socket.call("turn/start", input="Trade.")
        for on, decision in ("sell", "deny"), ("buy", "allow_once"):
            prompt = (await socket.next("item/permission_request"))["event"]
            assert (prompt["tool_name"], prompt["args"]) == ("page.click", {"on": on})
            assert socket.all("item/tool_request") == []
            await socket.call("permission/respond", requestId=prompt["request_id"], decision=decision)
        request = await claim(socket)
        await socket.call("tool/respond", requestId=request["request_id"], content="clicked")
        assert (await socket.next("turn/completed"))["stopReason"] == "completed"
    assert request["call_id"] == prompt["call_id"]
    denied, clicked = provider.requests[-1].results
    assert ("denied by user" in denied, clicked) == (True, "clicked")


@pytest.mark.parametrize("model", ["main/small", "claude/opus"])
async def test_an_edit_reaches_the_tool_and_the_model_and_no_integer_is_rounded(subject, provider, model):
    tools = [{"name": "pay", "approval": True}]
    if await subject.lacks("tools", tools=tools):
        return
    original = {"order": 7301948265510034177, "sum": 500}
    edited = original | {"sum": 5}
    provider.reply(Call("pay", original))
    async with subject.chat(model=model, tools=tools) as socket:
        await socket.call("turn/start", input="Pay.")
        prompt = (await socket.next("item/permission_request"))["event"]
        assert prompt["args"] == original
        await socket.call(
            "permission/respond", requestId=prompt["request_id"], decision="allow_once", args=edited
        )
        request = await claim(socket)
        await socket.call("tool/respond", requestId=request["request_id"], content="paid")
        assert (await socket.next("turn/completed"))["stopReason"] == "completed"
    _, asked, result, _ = await subject.gateway.messages(socket.session["id"])
    text = asked["tool_calls"][0]["function"]["arguments"]
    assert (request["args"], json.loads(text), result["content"]) == (edited, edited, "paid")
    assert text in provider.requests[-1].results[0]


async def test_bad_arguments_and_unknown_tools_reach_no_client(subject, provider):
    if await subject.lacks("tools", tools=[CLICK]):
        return
    provider.reply(click(5), Call("shell", {"command": "true"}))
    async with subject.chat(tools=[CLICK]) as socket:
        await socket.call("turn/start", input="go")
        assert (await socket.next("turn/completed"))["stopReason"] == "completed"
    assert socket.all("item/tool_request") == []
    assert [result["event"]["is_error"] for result in socket.all("item/tool_result")] == [True, True]


async def test_after_an_interrupt_the_model_learns_what_ran_and_what_may_have(subject, provider):
    if await subject.lacks("tools", tools=[CLICK]):
        return
    provider.reply(click("a"), click("b"), click("c"))
    async with subject.chat(tools=[CLICK]) as socket:
        await socket.call("turn/start", input="go")
        await socket.call("tool/respond", requestId=(await claim(socket))["request_id"], content="did-a")
        await claim(socket)
        await socket.call("turn/interrupt")
        assert (await socket.next("turn/completed"))["stopReason"] == "interrupted"
        await subject.say(socket.session["id"], "and?")
    assert [resolved["outcome"] for resolved in socket.all("request/resolved")] == ["answered", "unknown"]
    assert len(socket.all("item/tool_request")) == 2
    assert b"did-a" in provider.requests[-1].raw
    assert MAY_HAVE_RUN.encode() in provider.requests[-1].raw


@pytest.mark.parametrize("model", ["main/small", "claude/opus"])
async def test_a_subagents_call_is_claimed_answered_and_counted(subject, provider, model):
    if await subject.lacks("subagents", subagents=True):
        return
    gate = Gate()
    provider.reply(dispatch("CHILD"), when="Buy it.")
    provider.reply(gate, click(), Usage(1000, 100), when="CHILD")
    provider.reply("The cart has one item.", Usage(2000, 200), when="CHILD")
    async with subject.chat(model=model, tools=[CLICK], subagents=True) as socket:
        await socket.call("turn/start", input="Buy it.")
        await socket.next("item/parked")
        gate.open()
        request = await claim(socket)
        await socket.call("tool/respond", requestId=request["request_id"], content="clicked")
        ending = await socket.next("turn/completed")
    [start], [end] = socket.all("item/subagent_start"), socket.all("item/subagent_end")
    assert request["run_id"] == start["event"]["run_id"] == end["event"]["run_id"]
    assert (request["tool_name"], request["args"]) == ("page.click", {"on": "buy"})
    assert "dispatch_subagent" in socket.session["advertised"]
    assert provider.requests[-2].results == ["clicked"]
    assert "The cart has one item." in provider.requests[-1].prompt
    assert "The cart" not in socket.text
    assert ending["stopReason"] == "completed"
    assert (ending["usage"]["promptTokens"], ending["usage"]["completionTokens"]) == (3030, 315)
    billed = (await subject.gateway.get("/v1/usage?limit=10000"))["usage"][-1]
    assert (billed["turnId"], billed["totalTokens"], billed["estimated"]) == (ending["turnId"], 3345, False)


async def test_an_interrupt_stops_subagents_and_their_calls(subject, provider):
    if await subject.lacks("subagents", subagents=True):
        return
    gate = Gate()
    provider.reply(dispatch("CALLER", "TALKER"), when="Delegate.")
    provider.reply(click(), when="CALLER")
    provider.reply(gate, when="TALKER")
    async with subject.chat(tools=[CLICK], subagents=True) as socket:
        await socket.call("turn/start", input="Delegate.")
        await socket.next("item/tool_request")
        await gate.reached()
        await socket.call("turn/interrupt")
        assert (await socket.next("turn/completed"))["stopReason"] == "interrupted"
    assert [resolved["outcome"] for resolved in socket.all("request/resolved")] == ["cancelled"]
    [talker] = [request for request in provider.requests if request.texts("user")[0].startswith("TALKER")]
    await until(lambda: talker.abandoned)
    await subject.say(socket.session["id"], "again")


async def test_a_page_that_opens_in_mid_turn_brings_its_tools(subject, provider):
    if not subject.can("tools"):
        return
    provider.reply(Call("go"))
    async with subject.chat() as first, subject.gateway.socket(first.session["id"]) as second:
        await first.call("page/tools/set", tabId="1", tools=[{"name": "go"}])
        await first.call("turn/start", input="Go on.")
        request = await claim(first)
        await first.call("page/tools/set", tabId="1", tools=[])
        await second.call("page/tools/set", tabId="1", tools=[{"name": "there"}])
        await second.next("item/tool_request")
        if live := subject.can("liveTools"):
            provider.reply(Call("there"))
        await first.call("tool/respond", requestId=request["request_id"], content="gone")
        if live:
            await second.call("tool/respond", requestId=(await claim(second))["request_id"], content="here")
        assert (await second.next("turn/completed"))["stopReason"] == "completed"
        assert provider.requests[-1].results[-1] == ("here" if live else "gone")
        await second.call("turn/start", input="Again.", wait=True)
    assert provider.requests[1].tools == ["host__there" if live else "host__go"]
    assert provider.requests[-1].tools == ["host__there"]
