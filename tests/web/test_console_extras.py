"""The console's smaller conveniences: the queue, the clipboard, paging and other tabs."""

import base64

import pytest
from playwright.async_api import expect

from tests.support.provider import Call, Gate
from tests.web.pages import PNG, Console, own_profile

pytestmark = pytest.mark.asyncio(loop_scope="session")

HAND_OVER = """(box, [how, name, base64]) => {
    const data = new DataTransfer();
    const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
    data.items.add(new File([bytes], name, {type: "image/png"}));
    box.dispatchEvent(how === "paste"
        ? new ClipboardEvent(how, {clipboardData: data, bubbles: true})
        : new DragEvent(how, {dataTransfer: data, bubbles: true}));
}"""


async def test_a_queued_message_can_be_cancelled_and_a_turn_stopped(console, provider):
    provider.reply("Busy", Gate())
    provider.reply("Kept's answer")
    await console.say("First")
    await expect(console.answers).to_have_text("Busy")
    for text in ("Unwanted", "Kept"):
        await console.box.fill(text)
        await console.button("Queue").click()
    await expect(console.button("Cancel this message")).to_have_count(2)

    await console.button("Cancel this message").first.click()
    await expect(console.inputs).to_have_text(["First", "Kept"])
    await expect(console.box).to_have_value("Unwanted")
    await console.button("Stop").click()

    await expect(console.answers).to_have_text(["Busy", "Kept's answer"])


async def test_always_allow_does_not_ask_again(console, provider):
    provider.respond = lambda request: (
        request.results[0] if request.results else Call("set_theme", {"theme": request.prompt})
    )
    await console.say("dark")

    await console.button("Always allow").click()

    await expect(console.answers).to_have_text("The theme is now dark.")
    await console.exchange("light", "The theme is now light.")


async def test_images_are_pasted_dropped_and_removed(console, provider):
    for how in ("paste", "drop"):
        await console.box.evaluate(HAND_OVER, [how, f"{how}.png", base64.b64encode(PNG).decode()])
    await expect(console.part("composer").locator("img")).to_have_count(2)
    provider.reply("A dot.")

    await console.button("Remove paste.png").click()
    await console.exchange("", "A dot.")

    assert [part["type"] for part in provider.requests[0].messages[-1]["content"]] == ["image_url"]


@own_profile
async def test_inline_marks_are_drawn_and_code_is_copied(console, context, provider):
    await context.grant_permissions(["clipboard-read", "clipboard-write"])
    provider.reply("_New_ ~~old~~ snake_case_name (https://example.org/a_b_c).\n```\nx = '<b>'\n```")
    await console.say("Show me")
    await expect(console.button("Answer again")).to_be_visible()

    await console.page.evaluate("() => { window.setTimeout = () => 0; }")  # so that the tick stays
    await console.button("Copy the code").click()

    await expect(console.page.locator(".code .i-check")).to_be_visible()
    assert await console.page.evaluate("navigator.clipboard.readText()") == "x = '<b>'"
    await expect(console.answers.locator("em, s, del, a")).to_have_text(
        ["New", "old", "https://example.org/a_b_c"]
    )


async def test_older_sessions_and_messages_are_a_click_away(console, gateway):
    session = await gateway.create(title="The oldest", model="demo/echo")
    turns = 0
    while not (await gateway.get(f"/v1/sessions/{session['id']}/messages"))["nextCursor"]:
        await gateway.turn(session["id"], f"Turn {(turns := turns + 1)}")
    for _ in range(30):
        await gateway.create()
    await console.refresh_list()

    await console.button("Show more").click()
    await console.page.get_by_role("link", name="The oldest").click()
    await console.button("Show earlier messages").click()

    await expect(console.inputs).to_have_text([f"Turn {number + 1}" for number in range(turns)])
    await expect(console.button("Show earlier messages")).to_be_hidden()


async def test_staying_signed_in_and_the_theme_reach_another_tab(context, network):
    first, second = Console(await context.new_page()), await context.new_page()
    await first.page.goto(f"{network.url}/")
    await first.page.get_by_label("Stay signed in").check()
    await first.sign_in()
    await first.button("Switch between light and dark").click()

    await second.goto(f"{network.url}/")

    await expect(Console(second).box).to_be_visible()
    await second.get_by_role("link", name="API docs").click()
    await expect(second.locator("#version")).not_to_be_empty()
    await expect(second.locator("html")).to_have_attribute("data-theme", "dark")


async def test_the_menu_and_its_dialog_work_by_keyboard_and_give_focus_back(console, provider):
    keyboard, opener = console.page.keyboard, console.button("Session actions")
    provider.reply("Hi")
    await console.exchange("Hello", "Hi")
    await opener.focus()

    for key in ("Enter", "Tab", "Tab", "Tab", "Tab", "Enter"):
        await keyboard.press(key)

    await expect(console.page.get_by_role("dialog")).to_contain_text("Delete “Hello”?")
    await expect(console.button("Cancel")).to_be_focused()
    await keyboard.press("Escape")
    await expect(opener).to_be_focused()
    await expect(console.answers).to_have_text("Hi")
