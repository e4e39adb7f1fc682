"""<turngate-chat> on an origin that the gateway refuses, and a reload in the middle of an edit."""

import pytest
from playwright.async_api import expect

from tests.support.provider import DEFAULT_ANSWER
from tests.support.waiting import until
from tests.web.chat_page import ChatPage

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_a_refused_origin_is_named_and_stays_so_while_the_chat_tries_again(context, chat_address):
    address = await chat_address("""
        window.phases = [];
        window.failures = 0;
        chat.addEventListener("turngate-change", ({detail}) => phases.push(detail.connection));
        chat.addEventListener("turngate-error", () => failures++);
    """)
    chat = ChatPage(await context.new_page())

    await chat.page.goto(address.replace("127.0.0.1", "localhost"))

    await until(lambda: chat.page.evaluate("failures >= 2"))
    assert await chat.page.evaluate("phases.lastIndexOf('connecting')") == 0
    await expect(chat.part("connection")).to_contain_text("this page's origin in auth.allowed_origins")
    await chat.check("refused-origin")
    await chat.button("Try again").click()
    await until(lambda: chat.page.evaluate("phases.lastIndexOf('connecting') > 0"))


async def test_a_reload_reopens_an_edit_until_it_is_cancelled_or_sent(open_chat, provider):
    chat = await open_chat()
    editor = chat.element.get_by_role("textbox", name="Edit this message")
    await chat.exchange("First", DEFAULT_ANSWER)
    await chat.button("Edit this message").click()
    await editor.fill("On second\nthoughts")

    await chat.page.reload()

    await expect(editor).to_have_value("On second\nthoughts")
    assert await editor.evaluate("(box) => box.scrollHeight - box.clientHeight < 5")
    await chat.check("reopened-edit")
    await chat.button("Cancel").click()
    await chat.page.reload()
    await chat.button("Edit this message").click()
    await expect(editor).to_have_value("First")
    await editor.fill("Better")
    await chat.page.reload()
    provider.reply("Much better.")
    await editor.press("Enter")
    await expect(chat.answers).to_have_text(["Much better."])
    await expect(chat.inputs).to_have_text(["Better"])
    await expect(chat.box).to_have_value("")


async def test_an_edit_whose_message_is_gone_goes_in_the_box(open_chat):
    chat = await open_chat(remember=None)
    await chat.exchange("First", DEFAULT_ANSWER)
    await chat.box.fill("Next")
    await chat.button("Edit this message").click()
    await chat.element.get_by_role("textbox", name="Edit this message").fill("Reworded")

    await chat.page.reload()  # Without `remember`, this starts a new chat.

    await expect(chat.box).to_have_value("Reworded\nNext")
