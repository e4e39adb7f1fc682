"""Each tool call runs at most once."""

import asyncio

import pytest

from tests.support.gateway import RpcError
from tests.support.provider import Call


async def test_a_claimed_request_is_answered_with_its_key_alone(chat, door, provider):
    request = await chat.ask("click", {"x": 1})
    named = {"requestId": request["requestId"]}
    expected = {"kind": "tool", "toolName": "click", "args": {"x": 1}, "executor": "client", "claimed": False}
    assert request.items() >= expected.items()
    assert await door.call("tool/claim", **named, claimKey="my-own-key") == {}
    assert await door.call("tool/claim", **named, claimKey="my-own-key") == {}
    assert (await chat.get())["pending"] == [request | {"claimed": True}]

    for rival in (chat, await chat.tab()):
        assert (await rival.refused("tool/claim", **named, claimKey="rival")).kind == "claimed"
        assert (
            await rival.refused("tool/respond", **named, content="no", claimKey="rival")
        ).kind == "claimed"
        assert (await rival.refused("tool/respond", **named, content="no")).kind == "claimed"
    assert await door.call("tool/respond", **named, content="clicked", claimKey="my-own-key") == {}
    await chat.ended(request["turnId"])

    assert provider.requests[1].results == ["clicked"]
    assert len(await chat.events("tool/claimed")) == 1
    (resolved,) = await chat.events("request/resolved")
    assert (resolved["outcome"], resolved["answer"]["content"]) == ("answered", "clicked")
    assert "my-own-key" not in str(await chat.events())


async def test_of_two_tabs_with_the_handler_and_one_without_exactly_one_runs_each_call(chat, provider):
    handlers, onlooker = [await chat.tab(), await chat.tab()], await chat.tab()
    ran = []

    async def handle(tab, key):
        for _ in range(20):
            request = (await tab.next("item/tool_request"))["event"]
            try:
                await tab.call("tool/claim", requestId=request["request_id"], claimKey=key)
            except RpcError as error:
                assert error.kind in ("claimed", "not_pending")
            else:
                ran.append(request["args"]["n"])
                await tab.call("tool/respond", requestId=request["request_id"], content=f"ran {ran[-1]}")

    for first in range(0, 20, 4):
        provider.reply(*(Call("click", {"n": first + n}) for n in range(4)))
    await asyncio.gather(chat.start("go"), handle(handlers[0], "left"), handle(handlers[1], "right"))
    assert (await onlooker.next("turn/completed"))["stopReason"] == "completed"
    assert sorted(ran) == list(range(20))
    assert provider.requests[-1].texts("tool") == [f"ran {n}" for n in range(20)]
    assert len(onlooker.all("tool/claimed")) == len(onlooker.all("request/resolved")) == 20


async def test_a_finished_call_is_not_run_again_by_a_replay(chat, door, provider):
    request = await chat.ask("click")
    named = {"requestId": request["requestId"]}
    await door.call("tool/claim", **named, claimKey="mine")
    await door.call("tool/respond", **named, content="first", claimKey="mine")
    await chat.ended(request["turnId"])

    reloaded = await chat.tab(after=0)
    assert (await reloaded.next("item/tool_request"))["event"]["request_id"] == request["requestId"]
    assert reloaded.session["pending"] == []
    for key in ("new", "mine"):
        assert (await reloaded.refused("tool/claim", **named, claimKey=key)).kind == "not_pending"
    assert await door.call("tool/respond", **named, content="second", claimKey="mine") == {}
    for key in ({}, {"claimKey": "new"}):
        assert (await door.refused("tool/respond", **named, content="second", **key)).kind == "not_pending"
    assert await chat.outcomes() == ["answered"]
    assert provider.requests[1].results == ["first"]


async def test_an_unknown_or_another_sessions_request_is_not_pending(gateway, chat, door, new_chat):
    other = await new_chat(gateway)
    theirs, ours = await other.ask("click"), await chat.ask("click")
    for request_id in (theirs["requestId"], ours["callId"], "host-1", "é"):
        named = {"requestId": request_id}
        refusals = [
            await door.refused("tool/claim", **named, claimKey="k"),
            await door.refused("tool/respond", **named, content="x"),
            await door.refused("tool/respond", **named, content="x", claimKey="k"),
            await door.refused("permission/respond", **named, decision="allow_once"),
        ]
        assert [refusal.kind for refusal in refusals] == ["not_pending"] * 4
    assert [(await other.get())["pending"], (await chat.get())["pending"]] == [[theirs], [ours]]


@pytest.mark.parametrize(
    ("answer", "seen"), [({"content": ""}, ""), ({"content": "no", "isError": True}, "no")]
)
async def test_an_unclaimed_request_may_be_answered_directly(chat, door, provider, answer, seen):
    request = await chat.ask("click")
    await door.call("tool/respond", requestId=request["requestId"], **answer)
    assert (await chat.ended(request["turnId"]))["stopReason"] == "completed"
    (result,) = provider.requests[1].results
    assert seen in result
    assert result.startswith("ERROR") == (await chat.messages())[2]["isError"] == ("isError" in answer)


@pytest.mark.parametrize(
    ("tool", "claimed", "outcome"),
    [("click", True, "unknown"), ("click", False, "cancelled"), ("look", True, "cancelled")],
)
async def test_an_interrupt_in_mid_call_leaves_one_result_for_the_next_prompt(
    chat, provider, tool, claimed, outcome
):
    request = await chat.ask(tool)
    named = {"requestId": request["requestId"], "claimKey": "k"}
    if claimed:
        await chat.call("tool/claim", **named)
    await chat.call("turn/interrupt")
    assert await chat.outcomes() == [outcome]
    assert (await chat.refused("tool/respond", **named, content="late")).kind == "not_pending"

    assert (await chat.say("again"))["stopReason"] == "completed"
    (result,) = provider.requests[-1].texts("tool")
    assert ("may have run" in result) == (outcome == "unknown")
    assert ("may have run" in (await chat.messages())[2]["content"]) == (outcome == "unknown")
    await chat.check_log()


async def test_an_answer_given_before_an_interrupt_reaches_the_model(chat, provider):
    provider.reply(Call("click"), Call("look"))
    tab = await chat.tab()
    await chat.start("go")
    request = (await tab.next("item/tool_request"))["event"]
    await tab.call("tool/respond", requestId=request["request_id"], content="the click was made")
    await tab.call("turn/interrupt")
    await chat.say("again")
    assert provider.requests[-1].texts("tool")[0] == "the click was made"
    assert (await chat.messages())[2]["content"] == "the click was made"
