"""A slip of the hand, or a look at another person's session, must not act."""

import re

import pytest
from playwright.async_api import expect

from tests.support.provider import Call, Gate
from tests.web.pages import Console

pytestmark = pytest.mark.asyncio(loop_scope="module")

CLICK_AS_SOON_AS_IT_MOVES = """() => new Promise((resolve) => {
    const list = document.getElementById("approvals");
    const click = () => list.querySelector(".primary").dispatchEvent(new MouseEvent("click", {detail: 1}));
    const first = list.firstChild;
    const observer = new MutationObserver(() => {
        if (list.firstChild === first || !list.firstChild) return;
        observer.disconnect();
        click();
        resolve();
    });
    observer.observe(list, {childList: true});
    click();
})"""


@pytest.mark.parametrize("action", ["Delete", "Reset"])
async def test_a_dialog_names_its_session_and_closes_when_it_is_left(console, provider, gateway, action):
    page, dialog = console.page, console.page.get_by_role("dialog")
    provider.respond = lambda request: request.prompt
    await console.exchange("First", "First")
    await page.get_by_role("link", name="New session").click()
    await expect(console.inputs).to_have_count(0)
    await console.exchange("Second", "Second")
    second = console.session_id
    await console.choose(action)
    await expect(dialog).to_contain_text(f"{action} “Second”")

    await page.evaluate("history.go(-2)")

    await expect(dialog).to_be_hidden()
    await expect(console.inputs).to_have_text("First")
    assert len(await gateway.messages(second)) == 2


@pytest.mark.parametrize("how", ["double click", "two taps"])
async def test_two_quick_clicks_allow_one_call(console, provider, how):
    provider.reply(Call("set_theme", {"theme": "dark"}), Call("set_theme", {"theme": "light"}))
    provider.reply("Over")
    await console.say("Go")
    allow = console.button("Allow once").first
    await expect(allow).to_be_enabled()

    if how == "double click":
        await allow.dblclick(delay=150)
    else:
        await console.page.evaluate(CLICK_AS_SOON_AS_IT_MOVES)

    await expect(console.page.locator(".approval .value")).to_have_text([re.compile("light")])
    await console.button("Deny").click()
    await expect(console.answers).to_have_text("Over")
    await expect(console.page.locator("html")).to_have_attribute("data-theme", "dark")


async def test_a_double_click_on_stop_spares_the_queued_turn(console, provider):
    gate = Gate()
    provider.reply("Busy", Gate())
    provider.reply("Next", gate, " is whole")
    await console.say("First")
    await expect(console.answers).to_have_text("Busy")
    await console.box.fill("Queued")
    await console.button("Queue").click()
    await expect(console.button("Cancel this message")).to_be_visible()

    await console.button("Stop").dblclick(delay=150)

    gate.open()
    await expect(console.answers).to_have_text(["Busy", "Next is whole"])


async def test_a_double_click_sends_a_suggestion_once_and_forks_once(console, provider, gateway):
    async def count_sessions():
        return len((await gateway.get("/v1/sessions?limit=100"))["sessions"])

    before = await count_sessions()
    provider.reply("Noon")

    await console.page.get_by_role("button", name="Read my clock").dblclick()
    await expect(console.answers).to_have_text("Noon")
    await expect(console.button("Stop")).to_be_hidden()
    await expect(console.inputs).to_have_count(1)
    await console.button("Edit in a fork").dblclick()

    await expect(console.box).to_have_value("What time is it where I am?")
    assert await count_sessions() == before + 2


async def test_the_operator_runs_none_of_a_users_tools(console, context, network, gateway, provider):
    token = await gateway.token("watched")
    session = await gateway.create(token=token, metadata={"console": True}, tools=[{"name": "read_clock"}])
    address = f"{network.url}/#/sessions/{session['id']}"
    provider.reply(Call("read_clock"))
    provider.reply("Thanks")
    await gateway.turn(session["id"], "What time is it?", token=token, wait=False)
    await gateway.pending(session["id"])

    await console.page.goto(address)

    # The rename goes out after anything that opening the session would have sent.
    await console.choose("Rename")
    await console.page.keyboard.type("Looked at\n")
    await expect(console.page.get_by_role("heading", level=1)).to_have_text("Looked at")
    assert [each["claimed"] for each in (await gateway.get(f"/v1/sessions/{session['id']}"))["pending"]] == [
        False
    ]
    owner = Console(await context.new_page())
    await owner.page.goto(address)
    await owner.sign_in(token)
    await expect(console.answers).to_have_text("Thanks")
