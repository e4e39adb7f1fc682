"""Idle sessions leave their process, and come back as they were."""

import time

from tests.support.chat import PAY, said
from tests.support.provider import Call, Reasoning
from tests.support.waiting import until

LIMITS = {"idle_session": 1}


async def all_have_left(gateway):
    async def empty():
        (runtime,) = (await gateway.get("/v1/runtimes"))["runtimes"]
        return not any(process["sessions"] for process in runtime["processes"])

    await until(empty)


async def test_an_idle_session_comes_back_exactly(gateway, provider, new_chat):
    chat = await new_chat(gateway, systemPrompt="Be terse.", model="main/larger")
    provider.reply(Reasoning("hm"), "Paying.", Call("pay", {"euros": 5}))
    provider.reply("Paid.")
    turn_id = await chat.start("pay", context="the checkout page")
    (permission,) = await gateway.pending(chat.id)
    await chat.call("permission/respond", requestId=permission["requestId"], decision="allow_always")
    (request,) = await gateway.pending(chat.id)
    await chat.call("tool/respond", requestId=request["requestId"], content="done")
    await chat.ended(turn_id)
    before = await chat.get(), await chat.messages()

    await all_have_left(gateway)
    assert (await chat.get(), await chat.messages()) == before
    assert (await chat.ask("pay"))["kind"] == "tool"
    earlier, later = provider.requests[1].body, provider.requests[2].body
    assert later | {"messages": later["messages"][:-2]} == earlier
    assert said(later["messages"][-2:]) == [("assistant", "Paid."), ("user", "use pay")]
    assert [event["fidelity"] for event in await chat.events("session/restored")] == ["exact"]


async def test_a_socket_stays_open_while_its_session_leaves_the_process(gateway, chat, provider):
    tab = await chat.tab()
    await chat.say("one")
    await all_have_left(gateway)
    await tab.call("turn/start", input="two", wait=True)
    assert provider.requests[1].texts("user") == ["one", "two"]
    await tab.wait(lambda: len(tab.all("turn/completed")) == 2)
    assert tab.events == await chat.events()


async def test_changes_made_while_it_is_away_apply_on_its_return(gateway, chat, provider):
    await chat.say("forget this")
    await all_have_left(gateway)
    await chat.call("session/model/set", model="main/larger")
    await chat.call("session/tools/set", tools=[PAY])
    await chat.call("session/reset")
    await chat.say("anew")
    request = provider.requests[1]
    assert (request.model, request.tools, request.texts("user")) == ("larger", ["host__pay"], ["anew"])


async def test_an_ephemeral_session_ends_when_idle(gateway, new_chat):
    chat = await new_chat(gateway, ephemeral=True)
    assert await (await chat.tab()).closed() == 4404
    assert (await chat.problem()).kind == "not_found"


async def test_a_session_that_waits_on_a_request_is_not_idle(gateway, chat, new_chat):
    request = await chat.ask("click")
    witness = await new_chat(gateway, ephemeral=True)
    await (await witness.tab()).closed()
    await chat.call("tool/respond", requestId=request["requestId"], content="ok")
    assert (await chat.ended(request["turnId"]))["stopReason"] == "completed"
    assert await chat.events("session/restored") == []


async def test_retention_deletes_sessions_idle_that_long_and_spares_a_waiting_one(own_chat, new_chat):
    waiting = await own_chat()
    gateway, request = waiting.gateway, await waiting.ask("click")
    await (await new_chat(gateway)).say("stored, and in nobody's memory after the restart")
    gateway.stop()
    gateway.config["limits"]["retention_days"] = 2 / 86400
    gateway.start()
    began = time.monotonic()
    await gateway.create()

    async def one_is_left():
        return [session["id"] for session in (await gateway.get("/v1/sessions"))["sessions"]] == [waiting.id]

    await until(one_is_left)
    assert time.monotonic() - began >= 2
    assert (await waiting.get())["pending"] == [request]
