"""<turngate-chat>: nothing that was typed is lost or sent twice, and the chat says what is wrong."""

import json

import pytest
from playwright.async_api import expect

from tests.support.browser import evaluate_across_history, launch, profile
from tests.support.provider import DEFAULT_ANSWER, Call, Gate
from tests.support.waiting import until
from tests.web.chat_page import ChatPage
from tests.web.network import edit_frames
from tests.web.pages import KEY, PNG, own_profile

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_a_reload_keeps_the_draft_and_sends_an_unconfirmed_message_once(open_chat, network, provider):
    chat = await open_chat(via=network)
    network.deaf = True
    await chat.say("Arrived")
    await until(lambda: provider.requests)
    network.cut(stay_down=True)
    await expect(chat.part("connection")).to_have_text("Reconnecting…", use_inner_text=True)
    await chat.say("Never left")
    await chat.box.fill("Half a thought")
    await expect(chat.part("user").last).to_contain_text("Sending…")
    address = chat.page.url
    await chat.page.goto("about:blank")

    network.down = False
    await chat.page.goto(address)

    await expect(chat.answers).to_have_count(2)
    await expect(chat.inputs).to_have_text(["Arrived", "Never left"])
    await expect(chat.box).to_have_value("Half a thought")
    assert [request.prompt for request in provider.requests] == ["Arrived", "Never left"]


async def test_a_revoked_token_is_explained_and_the_draft_outlasts_it(open_chat, gateway):
    chat = await open_chat(token=await gateway.token("revoked"), token_url=None, remember=None)
    await chat.exchange("Hello", DEFAULT_ANSWER)
    await chat.box.fill("My draft")

    (await gateway.request("DELETE", "/v1/tokens?user=revoked")).raise_for_status()

    await expect(chat.part("connection")).to_contain_text("Not connected")
    await chat.box.press("Enter")
    await expect(chat.inputs).to_have_text(["Hello"])
    await expect(chat.box).to_have_value("My draft")
    await chat.element.evaluate(
        "(chat, token) => chat.setAttribute('token', token)", await gateway.token("revoked")
    )
    await expect(chat.inputs).to_have_text(["Hello"])
    await chat.box.press("Enter")
    await expect(chat.inputs).to_have_text(["Hello", "My draft"])
    await chat.element.evaluate("(chat, token) => (chat.token = token)", await gateway.token("another"))
    await expect(chat.part("welcome")).to_be_visible()


@own_profile
async def test_a_token_route_that_fails_is_named_and_tried_again(open_chat, context, gateway):
    replies = [(500, {"detail": "The database is down."}), (401, {"detail": "Sign in first."})]
    token = await gateway.token("patient")

    async def answer(route):
        if route.request.method != "POST":
            return await route.fulfill(status=405)
        status, body = replies.pop(0) if replies else (200, {"token": token})
        return await route.fulfill(status=status, json=body)

    await context.route("**/token", answer)
    chat = await open_chat(wait=False)
    await expect(chat.part("connection")).to_contain_text("Not connected: Sign in first.")
    await chat.box.fill("Typed meanwhile")

    await chat.button("Try again").click()

    await chat.connected()
    await expect(chat.box).to_have_value("Typed meanwhile")
    await chat.box.press("Enter")
    await expect(chat.answers).to_have_text([DEFAULT_ANSWER])


async def test_attachments_are_checked_at_once_and_a_refused_message_goes_back(open_chat):
    chat = await open_chat()
    picker = chat.element.locator("input[type=file]")
    await chat.box.press("Enter")
    await picker.evaluate("""(picker) => {
        const chosen = new DataTransfer();
        for (const name of "abc")
            chosen.items.add(new File([new Uint8Array(4e6)], `${name}.png`, {type: "image/png"}));
        picker.files = chosen.files;
        picker.dispatchEvent(new Event("change"));
    }""")
    await expect(chat.element.get_by_role("alert")).to_contain_text(
        "With c.png, the images would be over 10 MiB"
    )
    for name in "ab":
        await chat.button(f"Remove {name}.png").click()
    await picker.set_input_files({"name": "a.bin", "mimeType": "application/octet-stream", "buffer": PNG[8:]})

    await chat.say("Read this")

    await expect(chat.element.get_by_role("alert")).to_contain_text("a.bin")
    await expect(chat.box).to_have_value("Read this")
    await expect(chat.button("Remove a.bin")).to_be_visible()
    await expect(chat.inputs).to_have_count(0)


async def test_a_page_that_gives_it_sessions_keeps_a_draft_for_each_and_runs_no_tools(
    open_chat, gateway, provider
):
    """As an operator's console does."""
    theirs = (await gateway.create(owner="ann", tools=[{"name": "clock"}]))["id"]
    chat = await open_chat(wait=False, token_url=None, remember=None)
    await chat.page.evaluate(f"""async () => {{
        const {{Turngate}} = await import("{gateway.url}/chat.js");
        window.gateway = new Turngate({json.dumps({"url": gateway.url, "token": KEY})});
        window.theirs = await gateway.openSession("{theirs}");
        window.shown = [];
        chat.addEventListener("turngate-session", ({{detail}}) => shown.push(detail?.id));
        chat.createSession = async ({{text}}) => (await window.slow, gateway.createSession({{title: text}}));
        window.slow = new Promise((resolve) => (window.hurry = resolve));
    }}""")
    await chat.say("Into a new session")
    await expect(chat.inputs).to_have_text(["Into a new session"])

    await chat.page.evaluate("chat.session = theirs; chat.sendOptions = {origin: 'app'}; hurry()")

    await expect(chat.inputs).to_have_count(0)
    provider.reply(Call("clock"))
    await chat.say("From the operator")
    await expect(chat.part("from-app")).to_contain_text("Note from the application")
    await expect(chat.part("call")).to_contain_text("Running")
    await chat.box.fill("For Ann")
    await expect(chat.button("Add to this answer")).to_be_hidden()
    assert [call["claimed"] for call in await gateway.pending(theirs)] == [False]

    await chat.page.evaluate("chat.session = null; chat.sendOptions = null")
    await expect(chat.box).to_have_value("Into a new session")
    await chat.box.press("Enter")
    await expect(chat.answers).to_have_text([DEFAULT_ANSWER])
    assert await chat.page.evaluate("chat.session.getSnapshot().title") == "Into a new session"
    await chat.page.evaluate("chat.session = theirs")
    await expect(chat.box).to_have_value("For Ann")
    assert await chat.page.evaluate("[shown.at(-1), theirs.getSnapshot().connection]") == [theirs, "open"]
    await chat.page.evaluate("chat.setAttribute('readonly', '')")
    await expect(chat.box).to_be_hidden()


async def test_moving_the_element_keeps_its_session_and_removing_it_closes_it(open_chat):
    chat = await open_chat(remember=None)
    await chat.exchange("Hello", DEFAULT_ANSWER)

    await chat.page.evaluate("window.first = chat.session; document.body.append(chat)")
    assert await chat.page.evaluate("chat.session === first")
    await chat.page.evaluate("chat.remove()")
    assert await chat.page.evaluate("first.getSnapshot().connection") == "closed"
    await chat.page.evaluate("document.body.append(chat)")

    await expect(chat.inputs).to_have_text(["Hello"])


async def test_a_draft_that_another_page_sent_is_gone_from_a_page_in_the_back_forward_cache(
    playwright, chat_address
):
    first, second = await chat_address(), await chat_address()
    async with launch(playwright, back_forward_cache=True) as browser, profile(browser) as context:
        chat = ChatPage(await context.new_page())
        await chat.page.goto(first)
        await (await chat.connected()).box.fill("Only once")
        await chat.page.evaluate("window.cached = true")
        await chat.page.goto(second)
        await expect(chat.box).to_have_value("Only once")
        await chat.box.press("Enter")
        await expect(chat.answers).to_have_text([DEFAULT_ANSWER])

        run = await evaluate_across_history(chat.page)
        await run("history.back()")

        shown = """window.cached && [...chat.shadowRoot.querySelectorAll("[part=bubble], textarea")]
            .map((each) => each.value ?? each.textContent).join() === "Only once," """
        await until(lambda: run(shown))


@own_profile
async def test_a_steer_is_shown_once_while_its_confirmation_is_on_the_way(open_chat, context, provider):
    steering = []
    await edit_frames(context, lambda frame: not (steering and "id" in frame) and frame)
    provider.reply("It begins", Gate())
    chat = await open_chat()
    await chat.say("Again")
    await expect(chat.answers).to_have_text("It begins")
    await until(lambda: chat.page.evaluate("!JSON.stringify(sessionStorage).includes('Again')"))
    steering.append("From now on, no call is confirmed.")

    for count in (2, 3):
        await chat.box.fill("Again")
        await chat.button("Add to this answer").click()

        await expect(chat.log.get_by_text("Added during the answer")).to_have_count(count - 1)
        assert await chat.inputs.count() == count


@own_profile
async def test_a_second_steer_stays_in_view_when_the_first_arrives(open_chat, context, provider):
    steers = []

    def one_steer_late(frame):
        """After the first steer, the page gets only that steer's event, once the second has been sent."""
        if frame.get("method") == "turn/steered":
            steers.append(frame)
            return len(steers) == 2 and steers[0]
        return not steers and frame

    await edit_frames(context, one_steer_late)
    provider.reply("It begins", Gate())
    chat = await open_chat()
    await chat.say("Go")
    await expect(chat.answers).to_have_text("It begins")
    for text in ("First", "Second"):
        await chat.box.fill(text)
        await chat.button("Add to this answer").click()

    await expect(chat.log.get_by_text("Added during the answer")).to_have_count(1)
    await expect(chat.inputs).to_contain_text(["Go", "First", "Second"])
    assert await chat.inputs.count() == 3
