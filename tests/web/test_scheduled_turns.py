"""Scheduled turns and the application's notes, in client.js and the console."""

import time

import pytest
from playwright.async_api import expect

from turngate.protocol.utils.clock import iso

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_the_console_shows_a_note_and_cancels_a_scheduled_turn(console, gateway, provider):
    provider.reply("Hello")
    provider.reply("It has arrived.")
    await console.exchange("Hi", "Hello")
    page, body = console.page, {"wait": False, "origin": "app"}
    await gateway.turn(console.session_id, "Next week", runAt=iso(time.time() + 7 * 86400), **body)
    await gateway.turn(console.session_id, "Parcel delivered", runAt=iso(time.time()), **body)

    for _ in ("live", "reloaded"):
        await expect(console.answers).to_have_text(["Hello", "It has arrived."])
        await expect(page.locator(".message.user .bubble")).to_have_text(["Hi"])
        await expect(page.locator(".message.from-app")).to_contain_text(
            "Note from the applicationParcel delivered"
        )
        await expect(page.locator(".scheduled li")).to_have_count(1)
        await page.reload()
    await expect(console.button("Cancel this scheduled turn")).to_be_visible()
    await console.button("Cancel this scheduled turn").click()
    await expect(page.locator(".scheduled")).to_be_hidden()


async def test_send_schedules_a_note_and_resolves_when_it_has_ended(new_tab, provider):
    provider.reply("It has arrived.")
    tab = await new_tab()
    sending = "session.send('Parcel delivered', {origin: 'app', runAt: new Date(Date.now() + 300)})"
    assert (await tab.value(f"await {sending}"))["text"] == "It has arrived."
    state = await tab.value("session.getSnapshot()")
    assert [message.get("origin") for message in state["messages"]] == ["app", None]
    assert state["scheduledTurns"] == []
