"""A slip of the hand, or a look at another person's session, must not act."""

import pytest
from playwright.async_api import expect

from tests.support.provider import Call, Gate
from tests.web.pages import Console

pytestmark = pytest.mark.asyncio(loop_scope="session")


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
    await console.button("Session actions").click()
    await console.button("Fork").dblclick()

    await expect(console.title).to_have_text("Fork of What time is it where I am?")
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


async def test_what_the_operator_writes_in_a_users_session_or_its_fork_is_marked(console, gateway, provider):
    page, token = console.page, await gateway.token("ann@example.org")
    provider.respond = lambda request: "Noted"
    session = await gateway.create(token=token, title="Ann asks")
    await gateway.turn(session["id"], "My own words", token=token)
    await console.refresh_list()
    await console.open("Ann asks")
    await expect(page.locator("#account")).to_have_text("the operator")

    for notes in (1, 2):
        await expect(page.locator("#guest-note")).to_contain_text("in the session of ann@example.org")
        await console.say("From the operator")
        await expect(console.answers).to_have_count(notes + 1)
        await expect(console.part("from-app")).to_have_count(notes)
        inputs = [each for each in await gateway.messages(console.session_id) if each["role"] == "user"]
        assert [each.get("origin") for each in inputs] == [None] + ["app"] * notes
        await console.choose("Fork")
        await expect(console.title).to_have_text("Fork of " * notes + "Ann asks")
    await console.check("guest")

    await console.open("New session")
    await console.exchange("Mine", "Noted")
    await expect(console.part("user")).to_have_count(1)
    await expect(page.locator("#guest-note")).to_be_hidden()
