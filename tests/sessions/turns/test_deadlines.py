"""Nothing waits for ever."""

import asyncio

from tests.support.chat import ONE_TURN_AT_A_TIME
from tests.support.provider import Call, Gate

LIMITS = {"tool_timeout": 5, "permission_timeout": 0.2}


async def test_a_call_that_times_out_has_one_result(gateway, new_chat, provider):
    async def times_out(name, tool, *, claimed, outcome, told):
        chat = await new_chat(gateway)
        tab = await chat.tab()
        provider.reply(Call(tool), when=name)
        await chat.start(name)
        named = {"requestId": (await tab.next("item/tool_request"))["event"]["request_id"], "claimKey": "k"}
        if claimed:
            await tab.call("tool/claim", **named)
        assert (await tab.next("request/resolved"))["outcome"] == outcome
        assert (await tab.next("turn/completed"))["stopReason"] == "completed"
        assert (await chat.refused("tool/respond", **named, content="late")).kind == "not_pending"

        await chat.say("again")
        (request,) = (each for each in provider.requests if each.texts("user") == [name, "again"])
        (result,) = request.texts("tool")
        assert result.startswith("ERROR") and told in result

    await asyncio.gather(  # The three wait out the timeout together.
        times_out("nobody claims it", "click", claimed=False, outcome="timeout", told="timed out"),
        times_out("a claimed read", "look", claimed=True, outcome="timeout", told="timed out"),
        times_out("a claimed action", "click", claimed=True, outcome="unknown", told="may have run"),
    )


async def test_a_permission_that_times_out_is_a_denial(chat, provider):
    assert (await chat.say("go", Call("pay")))["stopReason"] == "completed"
    assert "denied" in provider.requests[1].results[0]
    assert (await chat.outcomes(), await chat.events("item/tool_request")) == (["timeout"], [])


async def test_turn_timeout_ends_a_silent_model_and_a_waiting_call_but_spares_the_queue(own_chat, provider):
    chat = await own_chat(turn_timeout=5)
    await chat.say("a process is slow on its first turn")
    provider.reply("so far", Gate(), when="first")
    provider.reply(Call("click"), when="second")
    turns = [await chat.queue(text) for text in ("first", "second", "third")]
    first, second, third = [await chat.ended(turn_id) for turn_id in turns]
    assert [turn["stopReason"] for turn in (first, second, third)] == ["error", "error", "completed"]
    assert "turn_timeout" in first["error"] and "turn_timeout" in second["error"]
    assert (first["text"], await chat.outcomes()) == ("so far", ["cancelled"])
    await chat.check_log()


async def test_a_turn_that_gets_no_process_in_time_ends_retryable(own_chat, new_chat):
    busy = await own_chat(queue_timeout=1, config={"runtimes": {"one": ONE_TURN_AT_A_TIME}})
    waiting = await new_chat(busy.gateway)
    turn_id, gate = await busy.hold()
    late = await waiting.start("hi")
    turn = await waiting.ended(late)
    assert (turn["stopReason"], turn["retryable"], "queue_timeout" in turn["error"]) == ("error", True, True)
    gate.open()
    await busy.ended(turn_id)
    assert (await waiting.say("hi"))["stopReason"] == "completed"
