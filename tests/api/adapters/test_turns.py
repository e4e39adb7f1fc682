"""A turn's text and its endings, as each library shows them."""

import pytest

from tests.api.adapters.pages import PIXEL
from tests.support.files import data_url, tagged
from tests.support.provider import Bulk, Call, Cut, Finish, Gate, HttpError, Reasoning, Text


async def test_text_streams_and_the_session_remembers(new_chat, provider):
    provider.reply("Hel", gate := Gate(), "lo\u2028\r\n\ndata: <b>😀")
    provider.reply(" Again.")
    page = await (await new_chat()).page()
    sending = page.send("first")
    await page.shows(lambda seen: seen.text == "Hel")
    gate.open()
    await sending

    seen = await page.send("second")

    assert (seen.text, seen.error, seen.requests) == ("Hello\u2028\r\n\ndata: <b>😀 Again.", None, 2)
    assert [message["role"] for message in seen.messages] == ["user", "assistant"] * 2
    assert provider.requests[-1].texts("user") == ["first", "second"]


async def test_a_long_answer_arrives_whole(new_chat, provider):
    provider.reply(bulk := Bulk(5000))
    page = await (await new_chat()).page()
    assert (await page.send("go")).text == bulk.text


async def test_reasoning_is_kept_apart_from_text(new_chat, provider):
    provider.reply(Reasoning("Let me ", "see."), "Four", gate := Gate(), Reasoning(" Sure?"), Text("."))
    page = await (await new_chat()).page()
    sending = page.send("2 + 2")
    await page.shows(lambda seen: seen.text == "Four")
    gate.open()
    seen = await sending
    assert (seen.reasoning, seen.text, seen.error) == ("Let me see. Sure?", "Four.", None)


async def test_a_text_file_labelled_as_an_image_reaches_the_model_as_text(new_chat, provider):
    page = await (await new_chat()).page()
    seen = await page.send("What is this?", image=data_url(b"fourteen bytes", "image/png"), filename="a.png")
    assert seen.error is None
    assert provider.requests[0].prompt == tagged("a.png", "fourteen bytes") + "\nWhat is this?"


async def test_an_image_reaches_the_model(new_chat, provider):
    page = await (await new_chat()).page()
    assert (await page.send("What is this?", image=PIXEL)).error is None
    image, text = provider.requests[0].messages[-1]["content"]
    assert (image["image_url"]["url"], text["text"]) == (PIXEL, "What is this?")


async def test_context_reaches_the_model_but_not_the_transcript(new_chat, provider, kind):
    chat = await new_chat()
    context = [{"description": "page", "value": "/cart"}] if kind == "ag-ui" else "page: /cart"
    await (await chat.page()).send("Where am I?", context=context)
    assert "page: /cart" in provider.requests[0].prompt
    assert (await chat.gateway.messages(chat.id))[0]["content"] == "Where am I?"


async def test_a_failed_turn_is_an_error_and_the_next_one_works(new_chat, provider):
    provider.reply(HttpError(400, "the model is out to lunch"))
    provider.reply("Back.")
    page = await (await new_chat()).page()
    assert "the model is out to lunch" in (await page.send("one")).error
    seen = await page.send("two")
    assert (seen.text, seen.error) == ("Back.", None)


async def test_a_turn_that_fails_halfway_keeps_its_text(new_chat, provider):
    provider.reply("Half", gate := Gate(), Cut())
    page = await (await new_chat()).page()
    sending = page.send("go")
    await page.shows(lambda seen: seen.text == "Half")
    gate.open()
    seen = await sending
    assert seen.error and seen.text == "Half"


async def test_an_interrupt_ends_the_response_as_stopped(new_chat, provider, kind):
    provider.reply("So far", Gate())
    chat = await new_chat()
    page = await chat.page()
    sending = page.send("go")
    await page.shows(lambda seen: seen.text == "So far")

    await chat.post("/interrupt")

    seen = await sending
    assert (seen.text, seen.error) == ("So far", None)
    last = seen.responses[-1][-1]
    assert last["outcome"] == {"type": "cancelled"} if kind == "ag-ui" else last == {"type": "abort"}


async def test_stopping_the_client_leaves_the_turn_running(new_chat, provider):
    provider.reply("One", gate := Gate(), " two")
    chat = await new_chat()
    page, other = await chat.page(), await chat.page()
    sending = page.send("go")
    await page.shows(lambda seen: seen.text == "One")
    await page.stop()
    await sending

    assert "turn_active" in (await other.send("too soon")).error
    gate.open()

    [accepted] = await chat.logged("turn/accepted")
    assert (await chat.gateway.ended(chat.id, accepted["turnId"]))["text"] == "One two"


@pytest.mark.parametrize("approval", [False, True])
async def test_a_new_message_interrupts_a_turn_that_waits(new_chat, provider, approval):
    provider.reply(Call("click"))
    provider.reply("As you wish.", when="never mind")
    chat = await new_chat({"name": "click", "approval": approval})
    page = await chat.page(click=None)
    await page.send("click it")

    seen = await page.send("never mind")

    assert (seen.text, seen.error, seen.approvals) == ("As you wish.", None, [])
    assert await chat.endings() == ["interrupted", "completed"]
    assert ("may have run" in provider.requests[-1].results[0]) is not approval


async def test_a_refused_message_interrupts_nothing(new_chat, provider):
    provider.reply(Call("click"))
    chat = await new_chat({"name": "click"})
    page = await chat.page(click=None)
    await page.send("click it")
    assert "the last message" in (await page.send("  ")).error
    assert await chat.endings() == []


@pytest.mark.parametrize("reason", ["length", "content_filter"])
async def test_an_answer_that_is_not_whole_says_so(new_chat, provider, kind, reason):
    provider.reply("Once upon", Finish(reason))
    seen = await (await (await new_chat()).page()).send("go")
    last = seen.responses[-1][-1]
    told = last["result"]["finishReason"] if kind == "ag-ui" else last["finishReason"].replace("-", "_")
    assert (seen.text, seen.error, told) == ("Once upon", None, reason)


@pytest.mark.parametrize("kind", ["ag-ui"])
async def test_a_run_that_posts_a_result_brings_a_new_context(new_chat, provider, kind):
    provider.reply(Call("click"))
    page = await (await new_chat({"name": "click"})).page()
    seen = await page.send("go", context=[{"description": "page", "value": "/shop"}])
    await page.addResult(seen.messages[-1]["toolCalls"][0]["id"], {"output": "ok"})
    await page.post(context=[{"description": "page", "value": "/cart"}])
    assert [(b"/shop" in each.raw, b"/cart" in each.raw) for each in provider.requests] == [(1, 0), (0, 1)]
