"""The operator's side of the console."""

import pytest
from playwright.async_api import expect

pytestmark = pytest.mark.asyncio(loop_scope="module")

OWNER = "a.customer.with.a.very.long.name@subsidiary.example.org"


async def test_one_conversation_is_found_among_many(console, gateway):
    page = console.page
    wanted = await gateway.create(owner=OWNER, model="demo/echo", attributes={"tenant": "acme"})
    await gateway.turn(wanted["id"], "Where is my parcel?")
    turn = await gateway.turn(wanted["id"], "I want a refund")
    await gateway.ok(
        "PUT", f"/v1/sessions/{wanted['id']}/turns/{turn['turnId']}/feedback", {"rating": "down"}
    )
    for _ in range(31):
        await gateway.create(owner="other")
    await console.button("Filters").click()
    filters = page.get_by_role("search")

    for set_filter in (
        lambda: filters.get_by_label("Search sessions").fill("REFUND"),
        lambda: filters.get_by_label("Owner").fill(f" {OWNER} "),
        lambda: filters.get_by_label("Attribute").fill("tenant = acme"),
        lambda: filters.get_by_label("Rating").select_option("Bad"),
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
