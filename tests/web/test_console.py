"""The console, used as a person uses it, behind a path prefix."""

import re

import pytest
from playwright.async_api import expect

from tests.support.provider import Call, Gate, HttpError, Reasoning, Text
from tests.support.waiting import until
from tests.web.network import PREFIX
from tests.web.pages import KEY, NARROW, PNG, PNG_URL, Console

pytestmark = pytest.mark.asyncio(loop_scope="session")

MARKUP = '<img src=x onerror="window.hacked=1"><b class="injected">bold</b>'


async def test_with_no_configuration_the_first_minute_reads_like_a_conversation(context, start_gateway):
    console = Console(page := await context.new_page())
    await page.goto(start_gateway(terminal=True).link)
    await expect(page.get_by_text("not a language model")).to_be_visible()
    await console.check("welcome")

    await page.get_by_role("button", name="Draw a sunset").click()
    await expect(page.get_by_alt_text("An image from draw")).to_have_js_property("naturalWidth", 480)
    await expect(console.answers).to_contain_text(["I'll paint it", "sent the picture back to me."])
    await expect(console.inputs).to_have_text("Draw a sunset over the sea.")
    await expect(console.box).to_be_focused()
    await console.button("Change the theme").click()
    await expect(console.part("call").last).to_contain_text("Needs approval")
    await expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    await expect(console.button("Allow")).to_be_enabled()
    await console.check("approval")
    await console.button("Allow").click()
    await expect(console.answers.last).to_contain_text("The theme is now dark. The tool ran")
    await console.button("Read my clock").click()
    await expect(console.answers.last).to_contain_text("Asia/Tokyo")
    await console.button("Reload in mid-answer").click()
    await expect(console.answers.last).to_contain_text("Reload this page now")

    await page.reload()

    await expect(console.answers.last).to_contain_text(re.compile("^Reload this.*none came twice.$", re.S))
    await expect(page.locator("body")).to_have_css("background-color", "rgb(21, 24, 26)")

    async def is_repainted():
        return await console.pixel(0, 0) == [255, 217, 168, 255]

    await until(is_repainted)
    await console.check("dark")


async def test_markup_in_a_token_a_title_or_a_tool_result_stays_text(console, provider, api):
    page = console.page
    provider.reply(Reasoning(MARKUP), Call("fetch", {"q": MARKUP}))
    provider.reply(Text(MARKUP[:9], MARKUP[9:], "\n\n[x](javascript:alert(1))"))
    tool = {"name": "fetch", "description": MARKUP, "approval": True}
    session = (await api.post("/v1/sessions", json={"title": MARKUP, "tools": [tool]})).json()
    path = f"/v1/sessions/{session['id']}"
    await page.get_by_role("link", name=MARKUP).click()
    await expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)

    await console.say(MARKUP)
    await expect(page.locator(".approval")).to_contain_text("<img src=x")
    await console.button("Allow").click()

    async def tool_requests():
        return [each for each in (await api.get(path)).json()["pending"] if each["kind"] == "tool"]

    [request] = await until(tool_requests)
    await api.post(f"{path}/tool-requests/{request['requestId']}", json={"content": MARKUP})
    await expect(console.answers).to_have_text(MARKUP + "[x](javascript:alert(1))")
    await console.idle()
    await page.locator(".call summary").click()
    await expect(page.locator(".call-body > .fields > dd").last).to_have_text(MARKUP)
    await expect(console.inputs).to_have_text(MARKUP)
    await page.get_by_role("tab", name="Events").click()
    await page.locator("#events summary", has_text="item/tool_result").click()
    await expect(page.locator("#events details[open] pre")).to_contain_text("<img src=x")
    assert await page.locator(".injected, img[src=x], .messages a").count() == 0
    assert [each["name"] for each in (await api.get(path)).json()["tools"]] == ["fetch"]


async def test_a_whole_conversation_works_by_keyboard(console, provider):
    keyboard, gate = console.page.keyboard, Gate()
    provider.reply(Call("set_theme", {"theme": "dark"}))
    provider.reply("Done, and", gate)
    await expect(console.box).to_be_focused()

    await keyboard.type("Go")
    await keyboard.press("Shift+Enter")
    await keyboard.type("dark\n")
    await expect(console.button("Allow")).to_be_enabled()
    await keyboard.press("Shift+Tab")
    await keyboard.press("Enter")
    await expect(console.answers).to_have_text("Done, and")
    await keyboard.type("Be brief")
    await keyboard.press("Control+Enter")
    await expect(console.inputs).to_have_count(2)
    await keyboard.press("Escape")

    await expect(console.endings).to_have_text(["Stopped"])
    assert provider.requests[0].prompt == "Go\ndark"
    assert provider.requests[1].results == ["The theme is now dark."]


async def test_a_denial_and_a_failure_are_shown(console, provider):
    provider.reply(Call("set_theme", {"theme": "dark"}))
    provider.reply(HttpError(400, "out of credit"))

    await console.say("Go dark")
    await console.button("Deny").click()

    await expect(console.page.locator(".call")).to_contain_text("Denied")
    await expect(console.endings).to_contain_text("out of credit")
    await expect(console.page.locator("html")).to_have_attribute("data-theme", "system")
    provider.reply("Paid up.")
    await console.button("Retry").click()
    await expect(console.answers).to_have_text("Paid up.")


async def test_files_are_attached_and_a_wrong_one_is_refused_by_name(console, provider):
    files = [
        {"name": "dot.png", "mimeType": "image/png", "buffer": PNG},
        {"name": "notes.txt", "mimeType": "text/plain", "buffer": b"notes"},
        {"name": "a.zip", "mimeType": "application/zip", "buffer": bytes(9)},
    ]
    async with console.page.expect_file_chooser() as choosing:
        await console.button("Attach files").click()
    await (await choosing.value).set_files(files)
    await console.box.press("Enter")
    await expect(console.part("notice")).to_contain_text("'a.zip' is not")
    await console.button("Remove a.zip").click()
    provider.reply("A dot.")

    await console.exchange("What is it?", "A dot.")

    assert PNG_URL.encode() in provider.requests[0].raw
    await expect(console.page.get_by_alt_text("An attached image")).to_be_visible()
    assert '<file name="notes.txt">\nnotes' in provider.requests[0].prompt
    async with console.page.expect_download() as downloading:
        await console.button("Download notes.txt").click()
    saved = await downloading.value
    assert (saved.suggested_filename, (await saved.path()).read_bytes()) == ("notes.txt", b"notes")


async def test_a_message_that_cannot_be_sent_goes_back_in_the_box(console, network):
    network.cut(stay_down=True)

    await console.say("Hard-won words")

    await expect(console.part("notice")).to_contain_text("cannot reach the gateway")
    await expect(console.box).to_have_value("Hard-won words")
    network.down = False
    await console.button("Send").click()
    await expect(console.answers).to_have_count(1)


async def test_the_connection_state_is_shown(console, network):
    await console.say("Hello")
    await expect(console.connection).to_have_text("Connected")

    network.cut(stay_down=True)
    await expect(console.connection).to_have_text("Reconnecting")
    network.down = False

    await expect(console.connection).to_have_text("Connected")


async def test_fork_edit_model_rename_reset_and_delete(console, provider, api, network):
    page, dialog = console.page, console.page.get_by_role("dialog")
    provider.respond = lambda request: f"Re: {request.prompt}"
    await console.exchange("Alpha", "Re: Alpha")
    await console.exchange("Beta", "Re: Beta")
    original = page.url

    await console.choose("Fork")
    await expect(page.get_by_role("heading", level=1)).to_have_text("Fork of Alpha")
    await expect(console.inputs).to_have_text(["Alpha", "Beta"])
    await console.button("Edit this message").last.click()
    await console.part("editor").get_by_role("textbox").fill("Gamma")
    await page.keyboard.press("Enter")
    await expect(console.answers).to_have_text(["Re: Alpha", "Re: Gamma"])
    assert provider.requests[-1].texts("user") == ["Alpha", "Gamma"]

    await page.get_by_label("Model", exact=True).select_option("main/other")
    await console.exchange("Delta", "Re: Delta")
    assert provider.requests[-1].model == "other"
    await console.choose("Rename")
    await page.keyboard.type("Third way\n")
    await expect(page.locator("#sessions [aria-current]")).to_contain_text("Third way")
    await console.choose("Reset")
    await dialog.get_by_role("button", name="Reset").click()
    await expect(console.inputs).to_have_count(0)
    deleted = console.session_id
    await console.choose("Delete")
    await dialog.get_by_role("button", name="Delete").click()
    await expect(page.get_by_role("link", name="Third way")).to_have_count(0)
    await expect(console.problem).to_be_hidden()
    assert (await api.get(f"/v1/sessions/{deleted}")).status_code == 404

    await page.goto(original)
    await expect(console.inputs).to_have_text(["Alpha", "Beta"])
    assert [path for path in network.paths if not path.startswith(PREFIX)] == []


async def test_the_inspector_shows_the_log_and_the_pool_as_they_change(console, provider, api):
    page, gate = console.page, Gate()
    provider.reply("Thinking", gate)
    await console.say("Go")
    await expect(console.answers).to_have_text("Thinking")

    await expect(page.locator("#tools .tag")).to_contain_text(["changes things", "asks first", "only reads"])
    await page.get_by_role("tab", name="Events").click()
    await page.get_by_label("Filter events").fill("turn/")
    await expect(page.locator("#events .method")).to_have_text(["turn/accepted", "turn/started"])
    await expect(page.locator("#events .preview").first).to_have_text('input: "Go"')
    await page.get_by_role("tab", name="Events").press("ArrowRight")
    [runtime] = (await api.get("/v1/runtimes")).json()["runtimes"]
    [pid] = [process["pid"] for process in runtime["processes"] if process["turns"]]
    turns = page.get_by_role("row", name=str(pid)).get_by_role("cell").last
    await expect(turns).to_have_text("1")
    gate.open()

    await expect(turns).to_have_text("0")
    await page.get_by_role("tab", name="Events").click()
    await expect(page.locator("#events .method").last).to_have_text("turn/completed")


async def test_sign_in_refuses_a_wrong_key_takes_a_pasted_header_and_forgets_it(context, network):
    console = Console(await context.new_page())
    await console.page.goto(f"{network.url}/")

    await console.submit_key("wrong")
    await expect(console.page.get_by_role("alert")).to_contain_text("did not accept")
    await console.sign_in(f" Bearer {KEY} ")
    await expect(console.box).to_be_visible()
    assert KEY not in await console.page.evaluate("JSON.stringify(localStorage)")
    await console.button("Sign out").click()

    await expect(console.button("Sign in")).to_be_visible()


async def test_a_user_signs_in_with_a_token_and_is_offered_a_preset_first(context, network, mint, provider):
    console = Console(await context.new_page())
    await console.page.goto(f"{network.url}/")
    await console.sign_in((await mint("newcomer"))["token"])
    await expect(console.page.get_by_text("No sessions yet.")).to_be_visible()
    provider.reply("At your service.")

    await expect(console.page.get_by_label("Agent or runtime")).to_have_value("Agent: helpdesk")
    await console.exchange("Hello", "At your service.")

    assert {"host__lookup", "host__draw"} <= set(provider.requests[0].tools)


async def test_the_console_works_under_a_prefix_that_no_proxy_strips(context, start_gateway):
    gateway = start_gateway({"root_path": "/agents"})
    console = Console(await context.new_page())

    await console.page.goto(f"http://127.0.0.1:{gateway.port}/agents")
    await console.sign_in(gateway.key)

    await console.exchange("Hello there", "Hello there")


async def test_a_link_to_a_session_that_is_gone_says_so(console, network):
    await console.page.goto(f"{network.url}/#/sessions/gone")

    await expect(console.problem).to_contain_text(re.compile("session", re.IGNORECASE))
    await console.say("Start afresh")
    await expect(console.answers).to_have_count(1)


async def test_a_session_that_failed_to_open_opens_at_the_next_click(console, gateway):
    session = await gateway.create(title="Second try")
    await console.refresh_list()
    await console.page.route(f"**/{session['id']}", lambda route: route.fulfill(status=418), times=1)
    await console.rows.filter(has_text="Second try").click()
    await expect(console.problem).to_contain_text("could not be opened")

    await console.open("Second try")

    await expect(console.problem).to_be_hidden()


async def test_the_token_count_is_the_apis_after_a_reload_in_mid_turn(console, provider, gateway):
    provider.reply(Call("read_clock"))
    provider.reply("It is", gate := Gate(), " late.")
    await console.say("Time?")
    await expect(console.answers).to_have_text("It is")
    await console.page.reload()
    await expect(console.connection).to_have_text("Connected")
    gate.open()
    await expect(console.button("Stop")).to_be_hidden()

    for _ in range(2):
        total = (await gateway.get(f"/v1/sessions/{console.session_id}"))["usage"]["totalTokens"]
        await expect(console.page.locator("#tokens")).to_have_text(f"{total:,} tokens")
        provider.reply(f"After {total}")
        await console.exchange("And now?", f"After {total}")


@pytest.mark.parametrize("context", [NARROW], indirect=True, ids=["320px"])
async def test_at_320_px_nothing_overflows_and_the_panes_are_drawers(console, provider):
    page = console.page
    provider.reply("w" * 300 + "\n```\n" + "long line " * 40 + "\n```", Call("set_theme", {"theme": "dark"}))
    await console.check("narrow-welcome")
    assert (await page.get_by_label("Model", exact=True).bounding_box())["width"] > 80

    await console.say("y" * 200)

    for name in ("Allow", "Deny", "Stop", "Inspector"):
        await expect(console.button(name)).to_be_in_viewport(ratio=1)
    await expect(console.button("Allow")).to_be_enabled()
    await console.check("narrow-approval")
    await console.button("Inspector").tap()
    await console.check("narrow-inspector")
    await page.get_by_role("tab").first.tap()  # Two quick taps in one place would be a double tap.
    await console.button("Close the inspector").tap()
    await console.button("Sessions").tap()
    await expect(page.locator("#main")).to_have_js_property("inert", True)
    await console.button("Filters").tap()
    await console.check("narrow-sessions")
    await page.get_by_role("link", name="New session").tap()
    await expect(page.get_by_role("navigation")).to_be_hidden()
    await expect(page.get_by_role("button", name="Draw a sunset")).to_be_visible()
