"""Changing a turn's course, and ending it."""

import asyncio

from tests.support.chat import said
from tests.support.gateway import RpcError
from tests.support.provider import Call
from tests.support.waiting import until


async def test_a_steer_during_the_last_answer_is_read_before_the_turn_completes(chat, door, provider):
    turn_id, gate = await chat.hold("Describe Oslo")
    assert await door.call("turn/steer", input="In French") == {}
    provider.reply("Il fait froid.")
    gate.open()
    assert (await chat.ended(turn_id))["stopReason"] == "completed"

    conversation = [("user", "Describe Oslo"), ("assistant", "so far and the rest"), ("user", "In French")]
    assert said(provider.requests[1].messages) == conversation
    assert said(await chat.messages()) == [*conversation, ("assistant", "Il fait froid.")]
    assert [(e["turnId"], e["input"]) for e in await chat.events("turn/steered")] == [(turn_id, "In French")]
    await chat.check_log()


async def test_steers_during_a_tool_call_follow_its_result_in_order(chat, provider):
    request = await chat.ask("click")
    for text in ("same", "other", "same"):
        await chat.call("turn/steer", input=text)
    await chat.call("tool/respond", requestId=request["requestId"], content="clicked")
    await chat.ended(request["turnId"])
    tail = [("tool", "clicked"), ("user", "same"), ("user", "other"), ("user", "same")]
    assert said(provider.requests[1].messages)[2:] == tail
    assert said(await chat.messages())[2:-1] == tail


async def test_a_steer_that_races_the_ending_is_read_or_refused(chat, provider):
    tab = await chat.tab()
    accepted = []
    for number in range(30):
        await tab.call("turn/start", input="go")
        await asyncio.sleep(number / 2000)
        try:
            await tab.call("turn/steer", input=f"steer {number}")
            accepted.append(f"steer {number}")
        except RpcError as error:
            assert error.kind == "no_active_turn"
        assert (await tab.next("turn/completed"))["stopReason"] == "completed"
        assert [text for text in provider.requests[-1].texts("user") if text != "go"] == accepted


async def test_a_steer_cut_off_by_an_interrupt_reaches_the_model_with_the_next_turn(chat, provider):
    await chat.hold("first")
    await chat.call("turn/steer", input="remember this")
    await chat.call("turn/interrupt")
    await chat.say("second")
    expected = [("user", "first"), ("assistant", "so far "), ("user", "remember this"), ("user", "second")]
    assert said(provider.requests[-1].messages) == expected
    assert said(await chat.messages())[:-1] == expected


async def test_with_no_turn_there_is_nothing_to_steer_or_interrupt(chat, door):
    assert (await door.refused("turn/steer", input="hello?")).kind == "no_active_turn"
    assert (await door.refused("turn/interrupt")).kind == "no_active_turn"
    assert await chat.events() == []


async def test_an_interrupt_keeps_the_text_and_hangs_up_on_the_model(chat, door, provider):
    turn_id, _ = await chat.hold()
    assert await door.call("turn/interrupt") == {}
    turn = await chat.get(f"/turns/{turn_id}")
    assert (turn["stopReason"], turn["error"], turn["text"]) == ("interrupted", None, "so far ")
    await until(lambda: provider.requests[0].abandoned)
    assert (await chat.say("next"))["stopReason"] == "completed"
    assert provider.requests[1].texts("assistant") == ["so far "]


async def test_naming_an_ended_turn_spares_the_running_one(chat, door):
    earlier = await chat.say("hi")
    running, gate = await chat.hold()
    assert await door.call("turn/interrupt", turnId=earlier["turnId"]) == {}
    gate.open()
    assert (await chat.ended(running))["stopReason"] == "completed"
    assert await chat.ended(earlier["turnId"]) == earlier


async def test_the_queue_keeps_its_order_through_interrupts(chat, door, provider):
    running, _ = await chat.hold("a")
    b, c, d = [await chat.queue(text) for text in "bcd"]
    await door.call("turn/interrupt", turnId=c)
    assert (await chat.get())["activeTurnId"] == running
    await door.call("turn/interrupt")
    await chat.ended(d)

    endings = [(event["turnId"], event["stopReason"]) for event in await chat.events("turn/completed")]
    assert endings == [(c, "interrupted"), (running, "interrupted"), (b, "completed"), (d, "completed")]
    assert provider.requests[-1].texts("user") == ["a", "b", "d"]
    assert [text for role, text in said(await chat.messages()) if role == "user"] == ["a", "b", "d"]


async def test_two_tabs_interrupting_at_once_make_one_ending(chat):
    tabs = [await chat.tab(), await chat.tab()]
    turn_id, _ = await chat.hold()
    assert await asyncio.gather(*(tab.call("turn/interrupt", turnId=turn_id) for tab in tabs)) == [{}, {}]
    await chat.check_log()


async def test_after_an_interrupt_at_any_moment_the_model_and_the_transcript_agree(chat, provider):
    provider.respond = lambda request: "done" if request.prompt == "last" else [Call("click"), Call("look")]
    tab = await chat.tab()
    for number in range(20):
        turn = await tab.call("turn/start", input=f"turn {number}")
        await asyncio.sleep(number / 2000)
        await tab.call("turn/interrupt", turnId=turn["turnId"])
    assert (await chat.say("last"))["stopReason"] == "completed"
    shown = [text for role, text in said(await chat.messages()) if role == "user"]
    assert provider.requests[-1].texts("user") == shown
    await chat.check_log()
