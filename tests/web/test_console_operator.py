"""The operator's side of the console."""

import json

import pytest
from playwright.async_api import expect

from tests.support.provider import Call, HttpError, Usage
from tests.web.gateways import gateway_fixture
from tests.web.pages import Console

pytestmark = pytest.mark.asyncio(loop_scope="session")
gateway = gateway_fixture()

OWNER = "a.customer.with.a.very.long.name@subsidiary.example.org"


async def test_one_conversation_is_found_among_many(console, gateway):
    page = console.page
    wanted = await gateway.create(owner=OWNER, model="demo/echo", attributes={"tenant": "acme"})
    await gateway.turn(wanted["id"], "Where is my parcel?")
    turn = await gateway.turn(wanted["id"], "I want a refund")
    await gateway.ok("PUT", f"/v1/sessions/{wanted['id']}/turns/{turn['turnId']}/feedback", {"rating": "up"})
    for _ in range(31):
        await gateway.create(owner="other")
    await console.refresh_list()
    await console.button("Filters").click()
    filters = page.get_by_role("search")

    for set_filter in (
        lambda: filters.get_by_label("Search sessions").fill("REFUND"),
        lambda: filters.get_by_label("Owner").fill(f" {OWNER} "),
        lambda: filters.get_by_label("Attribute").fill("tenant = acme"),
        lambda: filters.get_by_label("Rating").select_option("Good"),
    ):
        await expect(console.rows).to_have_count(30)
        await set_filter()
        await expect(console.rows.locator(".name")).to_have_text(["Where is my parcel?"])
        owner = console.rows.get_by_text(OWNER)
        assert await owner.evaluate("(each) => each.getBoundingClientRect().right < sidebar.clientWidth")
        await console.button("Show all sessions").click()

    await filters.get_by_label("Status").select_option("Waiting")
    await expect(page.locator("#sessions-note")).to_have_text("No session matches.")
    await filters.get_by_label("Attribute").fill("acme")
    await expect(page.locator("#sessions-note")).to_contain_text("name=value")


async def test_a_bad_answer_leads_to_its_timeline_and_to_what_the_model_was_sent(
    console, context, gateway, provider
):
    page, dialog = console.page, console.page.get_by_role("dialog")
    provider.reply(Call("set_theme", {"theme": "light"}), Usage(100, 20))
    provider.reply("It is <b>bright</b> now.", Usage(130, 5))
    provider.reply(HttpError(400, "out of credit"))
    await console.say("Lights on")
    await console.button("Allow").click()
    await console.button("Bad answer").click()
    await page.get_by_label("What went wrong?").fill("Too <i>bright</i>")
    await console.button("Send feedback").click()
    await expect(console.button("Send feedback")).to_be_hidden()
    await console.say("And off")
    await expect(console.endings).to_contain_text("out of credit")

    await page.get_by_role("link", name="Ratings").click()

    card = page.locator("#rated li", has_text="Lights on")
    await expect(card.locator("dd")).to_have_text(["Lights on", "It is <b>bright</b> now."])
    await expect(card.locator("blockquote")).to_have_text("Too <i>bright</i>")
    await console.check_both_looks("ratings")
    await page.get_by_label("Good answers").check()
    await expect(page.get_by_text("Loading…")).to_be_hidden()
    await expect(card).to_have_count(0)
    await page.get_by_label("Bad answers").check()
    await card.get_by_role("link").click()

    await expect(page.locator(".turn .facts")).to_contain_text(["Failed", "255 tokensRated bad"])
    rows = page.locator(".turn > [open] .spans summary")
    await expect(rows.locator(".name")).to_have_text(
        ["In the queue", "Round 1", "Approval of set_theme", "set_theme", "Round 2"]
    )
    await expect(rows.locator(".note")).to_have_text(["", "120 tokens", "Allowed", "", "135 tokens"])
    await expect(rows.locator(".took")).to_contain_text(["s"] * 5)
    starts = [(await bar.bounding_box())["x"] for bar in await rows.locator(".span-bar").all()]
    assert starts == sorted(starts)
    assert starts[0] < starts[-1]
    await rows.nth(3).click()
    await expect(page.locator(".spans [open] dd").last).to_have_text("The theme is now light.")
    await rows.last.click()
    await console.check("timeline")
    await page.locator(".spans [open]").get_by_role("button", name="This round's request").click()
    await expect(dialog.locator("h3")).to_have_text(["system", "user", "assistant", "tool"])
    await expect(dialog.locator("[data-role=tool] p")).to_have_text("The theme is now light.")
    await console.check_both_looks("sent")
    await dialog.get_by_label("Show as JSON").check()
    assert json.loads(await dialog.locator("pre").text_content()) == json.loads(provider.requests[1].raw)

    user = Console(await context.new_page())
    await user.page.goto(f"{gateway.url}/#/usage")
    await user.sign_in(await gateway.token("no operator"))
    await expect(user.box).to_be_visible()
    await expect(user.page.get_by_role("link", name="Usage")).to_be_hidden()


async def test_usage_and_cost_are_charted_and_summed(console, gateway, provider):
    page, table = console.page, console.page.locator("#usage-groups tr")
    for owner, tokens in (("small", 1000), (f"an.{OWNER}", 2_100_000)):
        provider.reply("Done", Usage(tokens, tokens // 10))
        session = await gateway.create(owner=owner, model="main/other", attributes={"plan": owner[0]})
        await gateway.turn(session["id"], f"Work for {owner}")

    await page.get_by_role("link", name="Usage").click()

    await expect(console.title).to_have_text("Usage and cost")
    await expect(page.locator("#total-cost")).to_have_text("4.20")
    await expect(table.nth(2).locator("td")).to_have_text(["small", "1", "1,100", "0.002"])
    await expect(page.locator(".day")).to_have_count(30)
    await console.check_both_looks("usage")
    await page.get_by_label("7 days").check()
    await page.get_by_role("radio", name="Cost").check()
    day = (await gateway.get("/v1/usage/summary"))["groups"][-1]
    await expect(page.locator(".levels span").last).to_have_text("6.00")
    bar = await page.locator(f".day[data-day='{day['key']}'] i").bounding_box()
    assert bar["height"] / (await page.locator(".plot").bounding_box())["height"] == pytest.approx(
        0.7, abs=0.01
    )
    for _ in range(2):
        await page.locator(".plot").press("ArrowLeft")
    await expect(page.locator(".readout")).to_contain_text(": 0.00 cost")
    await page.get_by_label("Group by").select_option("By attribute")
    await page.get_by_label("The attribute's name").fill("plan")
    await page.keyboard.press("Enter")
    await expect(table.locator("td:first-child")).to_contain_text(["a", "s"])
    await page.get_by_label("Group by").select_option("By owner")
    await console.button("small").click()
    await expect(console.rows).to_contain_text(["Work for small"])
    await expect(console.rows).to_have_count(1)
