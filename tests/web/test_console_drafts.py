"""What is typed in the console stays with its session, and so does the canvas."""

import asyncio

import pytest
from playwright.async_api import expect

from tests.support.provider import Call
from tests.support.waiting import until
from tests.web.pages import Console

pytestmark = pytest.mark.asyncio(loop_scope="session")

RED, BLUE, BLANK = [255, 0, 0, 255], [0, 0, 255, 255], [0, 0, 0, 0]


async def test_a_draft_stays_with_its_session_through_a_reload(console, gateway):
    await gateway.create(title="Drafted")
    await console.refresh_list()
    await console.box.fill("For a new one")
    await console.open("Drafted")
    await expect(console.box).to_have_value("")
    await console.box.fill("For the old one")

    await console.page.reload()

    await expect(console.box).to_have_value("For the old one")
    await console.open("New session")
    await expect(console.box).to_have_value("For a new one")


@pytest.mark.parametrize("then", ["click", "reload"])
async def test_a_first_message_that_is_left_while_it_is_sent_is_back_in_the_box(console, gateway, then):
    page, held = console.page, asyncio.Queue()
    await gateway.create(title=f"Before the {then}")
    await console.refresh_list()
    await page.route("**/v1/sessions", held.put, times=1)
    await console.say("Hard-won words")
    creation = await held.get()
    await expect(page.get_by_text("Sending…")).to_be_visible()

    if then == "reload":
        await page.reload()
    else:
        await console.open("Before the click")
        await expect(console.problem).to_contain_text("Your message was not sent")
        async with page.expect_response(lambda response: response.request.method == "DELETE"):
            await creation.continue_()
        await console.open("New session")

    await expect(console.box).to_have_value("Hard-won words")
    await expect(console.inputs).to_have_count(0)
    assert (await gateway.get("/v1/sessions?q=hard-won"))["sessions"] == []


async def test_a_message_that_is_left_while_offline_waits_in_its_session(console, network, provider):
    provider.respond = lambda request: f"Re: {request.prompt}"
    await console.exchange("Offline", "Re: Offline")
    network.cut(stay_down=True)
    await expect(console.connection).to_have_text("Reconnecting")
    await console.say("Unsent")
    await expect(console.page.get_by_text("Sending…")).to_be_visible()

    await console.open("New session")
    network.down = False
    await console.open("Offline")

    await expect(console.box).to_have_value("Unsent")
    await console.button("Send").click()
    await expect(console.answers).to_have_text(["Re: Offline", "Re: Unsent"])


async def test_the_canvas_follows_two_tabs_a_long_conversation_and_a_reset(
    console, context, gateway, provider
):
    async def draw(tab, x, color):
        provider.reply(Call("draw", {"shapes": [{"shape": "rect", "x": x, "y": 0, "color": color}]}))
        provider.reply(f"Drew {color} at {x}")
        await tab.exchange("Draw", f"Drew {color} at {x}")

    async def shows(tab, *colors):
        async def matches():
            return [await tab.pixel(x, 5) for x in (5, 205)] == list(colors)

        await until(matches)

    await draw(console, 0, "red")
    second = Console(await context.new_page())
    await second.page.goto(console.page.url)
    await second.sign_in()
    await draw(second, 200, "blue")
    for tab in (console, second):
        await shows(tab, RED, BLUE)

    await second.page.close()
    address, session_id = console.page.url, console.session_id
    path = f"/v1/sessions/{session_id}"
    await console.page.goto("about:blank")
    await gateway.ok("PUT", f"{path}/model", {"model": "demo/echo"})
    for number in range(51):
        await gateway.turn(session_id, str(number))
    await console.page.goto(address)
    await expect(console.button("Show earlier messages")).to_be_attached()
    await shows(console, RED, BLUE)

    await gateway.ok("POST", f"{path}/reset")
    await shows(console, BLANK, BLANK)
