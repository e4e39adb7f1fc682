"""The conversation as `GET /messages` shows it."""

import json

from tests.support.chat import said
from tests.support.provider import Call, Reasoning

PIXEL = {"type": "image_url", "image_url": {"url": "data:image/gif;base64,R0lGODlhAQABAAAAACwAAAAAAQABAAA="}}


async def test_a_tool_turn_is_in_openai_form(chat, provider):
    provider.reply(Reasoning("hm"), "Clicking.", Call("click", {"x": 1}, id="c1"))
    provider.reply("Done.")
    turn_id = await chat.start("go")
    (request,) = await chat.gateway.pending(chat.id)
    await chat.call("tool/respond", requestId=request["requestId"], content="ok", details={"ms": 12345})
    assert (await chat.ended(turn_id))["text"] == "Clicking.\n\nDone."

    messages = await chat.messages()
    assert said(messages) == [
        ("user", "go"),
        ("assistant", "Clicking."),
        ("tool", "ok"),
        ("assistant", "Done."),
    ]
    (call,) = messages[1]["tool_calls"]
    assert (call["id"], call["function"]["name"]) == ("c1", "host__click")
    assert json.loads(call["function"]["arguments"]) == {"x": 1}
    assert messages[1]["reasoning_content"] == "hm"
    assert (messages[2]["tool_call_id"], messages[2]["details"]) == ("c1", {"ms": 12345})
    assert len({message["id"] for message in messages}) == 4
    assert all(message["turnId"] == turn_id and message["createdAt"] for message in messages)
    assert "12345" not in str(provider.requests[1].messages)


async def test_images_stay_in_inputs_and_results(chat, provider):
    parts = [{"type": "text", "text": "see"}, PIXEL]
    provider.reply(Call("look"))
    turn_id = await chat.start(parts)
    (request,) = await chat.gateway.pending(chat.id)
    await chat.call("tool/respond", requestId=request["requestId"], content=parts)
    await chat.ended(turn_id)
    assert said(await chat.messages())[::2] == [("user", parts), ("tool", parts)]
    assert str(provider.requests[1].messages).count(PIXEL["image_url"]["url"]) == 2


async def test_pages_go_backwards_and_do_not_shift_when_the_conversation_grows(chat):
    for number in range(5):
        await chat.say(f"q{number}", f"a{number}")
    whole = await chat.messages()
    pages = [await chat.get("/messages", limit=3)]
    await chat.say("newer")
    while cursor := pages[-1]["nextCursor"]:
        pages.append(await chat.get("/messages", limit=3, before=cursor))
    assert [len(page["messages"]) for page in pages] == [3, 3, 3, 1]
    assert [message for page in reversed(pages) for message in page["messages"]] == whole
    assert (await chat.get("/messages", limit=12))["nextCursor"] is None


async def test_partial_text_and_the_events_after_its_seq_make_the_whole_answer(chat):
    _, gate = await chat.hold()
    queued = await chat.queue("next")
    page = await chat.get("/messages")
    assert said(page["messages"]) == [("user", "go"), ("assistant", "so far ")]
    assert page["messages"][1]["partial"] is True
    assert page["queued"] == [{"turnId": queued, "input": "next"}]
    await chat.call("turn/interrupt", turnId=queued)

    gate.open()
    tab = await chat.tab(after=page["seq"])
    await tab.wait(lambda: len(tab.all("turn/completed")) == 2)
    final = (await chat.messages())[1]
    assert "so far " + tab.text == final["content"] == "so far and the rest"
    assert (final["id"], "partial" in final) == (page["messages"][1]["id"], False)


async def test_a_cursor_from_before_a_reset_finds_nothing_and_a_made_up_one_is_refused(chat):
    await chat.say("old")
    old = (await chat.messages())[-1]["id"]
    await chat.call("session/reset")
    await chat.say("new")
    assert (await chat.get("/messages", before=old))["messages"] == []
    assert (await chat.problem("/messages", before="nonsense")).kind == "bad_cursor"
