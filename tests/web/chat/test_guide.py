"""The code in docs/guides/chat-element.md, run as it is written."""

import json
import re

import pytest
from playwright.async_api import expect

from tests.support import manual
from tests.support.provider import DEFAULT_ANSWER, Call
from tests.web.chat_page import ChatPage

PAGE = "docs/guides/chat-element.md"

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_two_lines_with_the_properties_and_the_css(
    context, gateway, provider, mint, pages_folder, origin
):
    provider.reply(Call("find_order", {"order": 7}))
    html = (
        manual.blocks(PAGE, "html")[0]
        .replace("https://agents.example", gateway.url)
        .replace("support", "helpdesk")
    )
    script, css = manual.blocks(PAGE, "js")[0], manual.blocks(PAGE, "css")[0]
    (pages_folder / "agent-token").write_text(json.dumps(await mint("alan")))
    (pages_folder / "guide.html").write_text(
        f"<!doctype html>{html}<script>{script}</script><style>{css}</style>"
    )
    chat = ChatPage(await context.new_page())
    await chat.page.goto(f"{origin}/guide.html")

    await chat.button("Where is my order?").click()

    await expect(chat.page.locator("mark")).to_have_text("Order 7 is on its way.")
    await expect(chat.part("header")).to_be_hidden()
    await expect(chat.part("send")).to_have_css("background-color", "rgb(91, 63, 208)")
    assert "/guide.html" in provider.requests[0].prompt
    session = await gateway.get("/v1/sessions/" + await chat.element.evaluate("(chat) => chat.session.id"))
    assert (session["owner"], session["agent"]) == ("alan", "helpdesk")
    served = (await gateway.request("GET", "/chat.js")).text
    assert set(re.findall(r"--turngate-[\w-]+", manual.read(PAGE))) == set(
        re.findall(r"--turngate-[\w-]+", served)
    )


async def test_a_pages_own_list_of_sessions(open_chat, gateway):
    chat = await open_chat(wait=False, token_url=None)
    await chat.page.evaluate(
        f"""async (token) => {{
            const {{Turngate}} = await import("{gateway.url}/chat.js");
            {manual.blocks(PAGE, "js")[1]}
            window.show = show;
        }}""",
        await gateway.token("ada"),
    )
    await chat.exchange("Hello", DEFAULT_ANSWER)
    first = await chat.page.evaluate("chat.session.id")

    await chat.page.evaluate("show(null)")
    await expect(chat.inputs).to_have_count(0)
    await chat.page.evaluate("(id) => show(id)", first)

    await expect(chat.inputs).to_have_text(["Hello"])
