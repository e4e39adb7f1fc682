"""<turngate-chat> amid hostile CSS: light and dark, as a bubble, at 320 px, by keyboard, in Firefox."""

import base64
import os
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.support.firefox import ENTER, firefox
from tests.support.provider import Call, Gate, Reasoning

pytestmark = pytest.mark.asyncio(loop_scope="session")

SHOP = """
    chat.suggestions = ["Where is my order?", "Return an item", "Change my address"];
    window.refunds = 0;
    chat.tools = {find_order: {capability: "read", run: () => "Delivered"},
                  refund: {approval: true, run: () => ++refunds}};"""
ANSWER = """## Order 1042

It was **delivered** on Monday. You can [track it](https://a.test/1042), or run `orders show`:

Item | Price
---|--:
Oak desk | $240

```sh
orders show 1042 --format table --columns item,price,status,carrier,delivered_at
```"""
REFUND = {"order": 1042, "items": ["Oak desk"], "note": "One leg arrived broken. " * 30}
SCREENS = {
    "light": {"viewport": {"width": 820, "height": 660}, "reduced_motion": "no-preference"},
    "dark": {"viewport": {"width": 820, "height": 660}, "color_scheme": "dark"},
    "phone": {"viewport": {"width": 320, "height": 568}, "is_mobile": True, "has_touch": True},
}


@pytest.mark.parametrize(
    ("context", "name"), [(SCREENS[name], name) for name in SCREENS], ids=SCREENS, indirect=["context"]
)
async def test_it_fits_and_passes_axe(open_chat, provider, name):
    provider.reply(Reasoning("I should look it up."), Call("find_order", {"order": 1042}))
    provider.reply(ANSWER)
    provider.reply("I can refund it.", Call("refund", REFUND))
    chat = await open_chat(SHOP)
    await chat.check(f"{name}-welcome")
    await chat.button("Where is my order?").click()
    await expect(chat.button("Answer again")).to_be_in_viewport()
    await chat.check(f"{name}-answer")
    await expect(chat.inputs).to_have_css("font", '15px / 24px system-ui, "Segoe UI", Roboto, sans-serif')
    await expect(chat.inputs).to_have_css("text-transform", "none")
    await chat.say("The desk is broken.")
    await expect(chat.button("Allow")).to_be_enabled()
    await chat.check(f"{name}-approval")
    for button in ("Allow", "Deny", "Stop"):
        await expect(chat.button(button)).to_be_in_viewport(ratio=1)


async def test_the_bubble_works_by_keyboard_and_connects_only_once_it_is_used(open_chat, provider):
    provider.reply(Call("refund", REFUND))
    provider.reply("Refunded", gate := Gate())
    chat = await open_chat(SHOP, mode="bubble", wait=False)
    press = chat.page.keyboard.press
    await expect(chat.button("Open the chat")).to_be_in_viewport(ratio=1)
    await expect(chat.part("connection")).to_be_hidden()
    assert await chat.page.evaluate("performance.getEntriesByName(`${origin}/token`).length") == 0

    await press("Tab")
    await press("Enter")
    await chat.page.keyboard.type("Refund it\n")
    await expect(chat.button("Allow")).to_be_enabled()
    await chat.check("bubble")
    await press("Shift+Tab")
    await expect(chat.button("Allow")).to_be_focused()
    await press("Enter")
    await expect(chat.answers).to_have_text("Refunded")
    await press("Escape")
    await expect(chat.endings).to_have_text("Stopped")
    await chat.page.reload()
    await expect(chat.answers).to_be_in_viewport()
    await chat.page.set_viewport_size({"width": 320, "height": 568})
    await chat.check("bubble-phone")
    await chat.box.press("Escape")
    await expect(chat.button("Open the chat")).to_be_focused()
    await expect(chat.log).to_be_hidden()
    gate.open()


async def test_a_conversation_in_firefox(chat_address, provider, tmp_path):
    def find(selector):
        return f"chat.shadowRoot?.querySelector({selector!r})"

    provider.reply(ANSWER, Call("refund", REFUND), Call("refund", REFUND))
    address = await chat_address(SHOP, mode="bubble")
    async with firefox(tmp_path) as tab:
        await tab.goto(address)
        await tab.click(find("[part=launcher]"))
        await tab.type(f"<b>Refund</b>{ENTER}A draft")
        await tab.until(f"{find('[part=approval]')} !== null")
        await tab.goto(address)
        await tab.until(f"{find('[part=answer] td')}?.textContent === 'Oak desk'")
        assert await tab.value(f"{find('[part=input]')}.value") == "A draft"
        assert await tab.value(f"{find('[part=bubble]')}.textContent") == "<b>Refund</b>"
        assert await tab.value(f"getComputedStyle({find('[part=bubble]')}).fontSize") == "15px"

        await tab.click(find("[part=approval] .primary[aria-disabled=false]"), times=2)
        await tab.until(f"{find('[part=call][data-status=done]')} !== null")
        deny = find("[part=approval] .buttons [aria-disabled=false]")
        await tab.until(f"{deny} !== null")
        if shots := os.environ.get("TURNGATE_TEST_SCREENSHOTS"):
            Path(shots, "chat-firefox.png").write_bytes(base64.b64decode(await tab.screenshot()))
        await tab.click(deny)
        await tab.until(f"{find('[part=call][data-status=denied]')} !== null")
        assert await tab.value("refunds") == 1

        await tab.until("chat.session.getSnapshot().status === 'idle'")
        provider.reply("Edited.")
        await tab.value(f"{find('[part=edit]')}.focus()")
        await tab.type(f"{ENTER}!{ENTER}")
        await tab.until(f"{find('[part=answer]')}?.textContent === 'Edited.'")
        assert (provider.requests[-1].texts("user"), tab.errors) == (["<b>Refund</b>!"], [])
