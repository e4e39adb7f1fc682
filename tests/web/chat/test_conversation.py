"""<turngate-chat>: what a conversation shows, and what can be done with it."""

import pytest
from playwright.async_api import expect

from tests.support.provider import Call, Finish, Gate, HttpError, Reasoning
from tests.support.waiting import until
from tests.web.pages import PNG

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_a_page_gives_it_tools_context_suggestions_labels_and_renderers(open_chat, provider):
    provider.reply(Reasoning("They want gold."), Call("paint", {"color": "gold"}), Call("clock"))
    provider.reply("Painted.")
    chat = await open_chat("""
        chat.tools = {paint: ({color}) => (document.title = color), clock: () => ({hour: 12})};
        chat.context = async () => ({page: "cart"});
        chat.suggestions = [{label: "Gold", text: "Paint it gold"}];
        chat.labels = {welcome: "Hallo"};
        chat.renderers = {paint: ({args, status}) =>
            Object.assign(document.createElement("b"), {textContent: `${args.color}: ${status}`})};
        addEventListener("keydown", () => (window.shortcut = true));""")
    await expect(chat.part("welcome")).to_contain_text("Hallo")

    await chat.button("Gold").dblclick()

    await expect(chat.answers).to_have_text(["Painted."])
    await expect(chat.inputs).to_have_text(["Paint it gold"])
    assert (await chat.page.title(), len(provider.requests)) == ("gold", 2)
    assert '{"page":"cart"}' in provider.requests[0].prompt
    await expect(chat.page.locator("turngate-chat > [slot] > b")).to_have_text("gold: done")
    await chat.log.get_by_text("clock").click()
    await expect(chat.log.get_by_role("term").last).to_have_text("hour")
    await chat.log.get_by_text("Reasoning").click()
    await expect(chat.log.get_by_text("They want gold.")).to_be_visible()
    await chat.box.press("/")
    assert not await chat.page.evaluate("window.shortcut")

    await chat.button("New chat").click()
    await expect(chat.part("welcome")).to_be_visible()
    await expect(chat.page.locator("turngate-chat > [slot]")).to_have_count(0)
    await expect(chat.box).to_have_value("/")
    await chat.exchange("Again", "Hello from the scripted model.")
    await chat.page.reload()
    await expect(chat.inputs).to_have_text(["Again"])


async def test_text_stays_text_and_an_answer_loads_nothing(open_chat, provider, origin):
    markup = f'<img src="{origin}/leak" onerror="alert(1)">'
    provider.reply(Reasoning(markup), Call("echo", {markup: markup}))
    provider.reply(
        f"{markup} ![chart]({origin}/leak?secret) [run](javascript:alert(1)) See https://a.test/x_(y).\n\n",
        "- [x] packed\n- [ ] sent",
    )
    chat = await open_chat("chat.tools = {echo: (args) => args}")
    requests = []
    chat.page.on("request", lambda request: requests.append(request.url))

    await chat.say(markup)

    await expect(chat.log.get_by_role("checkbox", name="To do")).not_to_be_checked()
    await expect(chat.log.get_by_role("checkbox", name="Done")).to_be_checked()
    await chat.log.get_by_text("echo", exact=True).click()
    await expect(chat.inputs).to_have_text(markup)
    await expect(chat.answers).to_contain_text(f"{markup} chart [run](javascript:alert(1))")
    links = await chat.log.get_by_role("link").evaluate_all("(links) => links.map((link) => link.href)")
    assert links == [f"{origin}/leak", f"{origin}/leak?secret", "https://a.test/x_(y)"]
    assert await chat.log.locator("img").count() == 0
    assert not any("leak" in url for url in requests)


async def test_each_way_that_a_turn_ends_is_said_and_can_be_retried(open_chat, provider):
    chat = await open_chat()
    provider.reply(HttpError(400, "no such model"))
    await chat.say("Hello")
    await expect(chat.endings).to_contain_text("The answer failed")

    for pieces, ending in [
        (["Half", Finish("length")], "The answer was cut off at the model's limit"),
        ([" "], "The assistant gave no answer."),
    ]:
        provider.reply(*pieces)
        await chat.button("Retry").dblclick()
        await expect(chat.endings).to_have_text([ending])
    provider.reply("Whole.")
    await chat.button("Retry").click()
    await expect(chat.answers).to_have_text(["Whole."])
    provider.reply("Another.")
    await chat.button("Answer again").click()

    await expect(chat.answers).to_have_text(["Another."])
    await expect(chat.inputs).to_have_text(["Hello"])
    assert [request.texts("user") for request in provider.requests] == [["Hello"]] * 5


async def test_a_turn_that_acted_is_continued_and_never_repeated(open_chat, provider):
    provider.reply(Call("pay"))
    provider.reply(HttpError(400))
    chat = await open_chat('chat.tools = {pay: () => "Paid."}')
    await chat.say("Pay")
    await expect(chat.endings).to_contain_text("The answer failed")
    await expect(chat.button("Retry")).to_be_hidden()

    await chat.button("Continue").click()

    await expect(chat.answers).to_have_count(1)
    assert provider.requests[-1].texts("tool") == ["Paid."]


async def test_steering_queueing_cancelling_and_stopping(open_chat, provider):
    provider.reply("It begins", gate := Gate(), " and ends.")
    chat = await open_chat()
    await chat.say("Tell a story")
    await expect(chat.answers).to_have_text("It begins")

    await chat.box.fill("With a cat")
    await chat.button("Add to this answer").click()
    steer = chat.part("user").filter(has_text="With a cat")
    await expect(steer).to_contain_text(["Added during the answer"])
    await expect(steer).to_have_count(1)
    await expect(steer.get_by_role("button")).to_have_count(0)
    await chat.say("Never mind")
    await chat.button("Cancel this message").click()
    await expect(chat.box).to_have_value("Never mind")
    await expect(chat.part("notice")).to_contain_text("was cancelled")
    provider.reply("Next", second := Gate(), " one.")
    await chat.say("And another")
    await expect(chat.part("user").last).to_contain_text("Queued")

    await chat.button("Stop").dblclick()

    await expect(chat.part("assistant").first).to_contain_text("It beginsStopped")
    await expect(chat.answers.last).to_have_text("Next")
    second.open()
    await expect(chat.answers.last).to_have_text("Next one.")
    await expect(chat.endings).to_have_text(["Stopped"])
    gate.open()


async def test_an_edit_replaces_what_follows_even_in_mid_answer_and_keeps_its_files(open_chat, provider):
    chat = await open_chat()
    files = [
        {"name": "dot.png", "mimeType": "image/png", "buffer": PNG},
        {"name": "notes.txt", "mimeType": "text/plain", "buffer": b"buy milk"},
    ]
    await chat.element.locator("input[type=file]").set_input_files(files)
    await chat.exchange("First", "Hello from the scripted model.")
    provider.reply("Slow", gate := Gate())
    await chat.say("Second")
    await expect(chat.answers.last).to_have_text("Slow")
    provider.reply("Better.")

    await chat.button("Edit this message").first.dblclick()
    await chat.element.get_by_role("textbox", name="Edit this message").fill("First, but better")
    await chat.page.keyboard.press("Enter")

    await expect(chat.answers).to_have_text(["Better."])
    await expect(chat.inputs).to_have_text(["First, but better"])
    [asked] = provider.requests[-1].texts("user")
    assert "First, but better" in asked and "buy milk" in asked
    await expect(chat.log.get_by_role("img")).to_have_js_property("naturalWidth", 1)
    async with chat.page.expect_download() as download:
        await chat.button("Download notes.txt").click()
    assert (await (await download.value).path()).read_bytes() == b"buy milk"
    gate.open()


async def test_an_answer_is_rated_with_a_comment(open_chat, gateway):
    chat = await open_chat()
    await chat.exchange("Hello", "Hello from the scripted model.")
    path = await chat.page.evaluate(
        "`/v1/sessions/${chat.session.id}/turns/${chat.session.getSnapshot().messages[0].turnId}`"
    )

    await chat.button("Bad answer").click()
    await chat.element.get_by_label("What went wrong?").fill("Too short")
    await chat.button("Send feedback").click()

    await expect(chat.button("Send feedback")).to_be_hidden()
    assert (await gateway.get(path))["feedback"].items() >= {"rating": "down", "comment": "Too short"}.items()
    await chat.page.reload()
    await expect(chat.button("Bad answer")).to_have_attribute("aria-pressed", "true")
    await chat.button("Bad answer").click()
    await expect(chat.button("Bad answer")).to_have_attribute("aria-pressed", "false")


async def test_earlier_messages_load_in_place_and_a_reader_is_not_pulled_to_the_end(
    open_chat, gateway, provider
):
    session = await gateway.create(owner="reader")
    for number in range(60):
        await gateway.turn(session["id"], f"Question {number}")
    chat = await open_chat(token=await gateway.token("reader"), token_url=None, session_id=session["id"])
    await expect(chat.answers.last).to_be_in_viewport()
    await expect(chat.button("New chat")).to_be_hidden()
    await chat.button("Show earlier messages").scroll_into_view_if_needed()
    oldest = chat.log.get_by_text(await chat.inputs.first.text_content(), exact=True)
    before = await oldest.bounding_box()

    await chat.button("Show earlier messages").click()

    await expect(chat.inputs).to_have_count(60)
    await gateway.turn(session["id"], "From another tab")
    await expect(chat.answers).to_have_count(61)
    assert (await oldest.bounding_box())["y"] == pytest.approx(before["y"], abs=2)
    await chat.button("Go to the latest message").click()
    await expect(chat.answers.last).to_be_in_viewport()


async def test_a_selection_lasts_while_its_paragraph_grows(open_chat, provider):
    provider.reply("Keep **this** and", gate := Gate(), " more *words*.")
    chat = await open_chat()
    await chat.say("Go")
    await chat.answers.locator("strong").select_text()

    gate.open()

    await expect(chat.answers.locator("em")).to_have_text("words")
    assert await chat.page.evaluate("getSelection().toString()") == "this"
    await until(
        lambda: chat.element.get_by_text("Keep this and more words.").nth(1).count()
    )  # for a screen reader
