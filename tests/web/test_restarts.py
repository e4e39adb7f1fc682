"""Pages that stay open while the gateway stops and starts again."""

import asyncio

import pytest
from playwright.async_api import expect

from tests.support.damage import change_store
from tests.support.power_cut import cut_power, save_disk
from tests.support.provider import Call, Gate
from tests.web.gateways import gateway_fixture

pytestmark = pytest.mark.asyncio(loop_scope="session")
gateway = gateway_fixture()


@pytest.mark.parametrize("stop", ["stop", "kill"])
async def test_a_restart_under_an_open_approval_finishes_the_turn(console, gateway, provider, stop):
    provider.reply(Call("set_theme", {"theme": "dark"}))
    provider.reply("It is dark.")
    await console.say("Go dark")
    await expect(console.button("Allow")).to_be_visible()

    await asyncio.to_thread(getattr(gateway, stop))
    await expect(console.connection).to_have_text("Reconnecting")
    await asyncio.to_thread(gateway.start)
    await expect(console.connection).to_have_text("Connected")
    await console.button("Allow").click()

    await expect(console.answers).to_have_text("It is dark.")
    await expect(console.page.locator(".call")).to_contain_text("Done")
    await expect(console.page.locator("html")).to_have_attribute("data-theme", "dark")
    assert [request.results for request in provider.requests] == [[], ["The theme is now dark."]]


async def test_a_tool_that_ends_while_the_gateway_is_dead_runs_once(new_tab, gateway, provider):
    provider.respond = lambda request: request.results[0] if request.results else Call("pay")
    tab = await new_tab("tools: {pay: () => (ran(1), new Promise((resolve) => (window.finish = resolve)))}")
    await tab.start("Pay")
    await tab.until("Boolean(window.finish)")

    gateway.kill()
    await tab.run("finish('paid')")
    await asyncio.to_thread(gateway.start)
    await tab.run("dispatchEvent(new Event('online'))")  # which cuts its back-off short

    assert ((await tab.ending())["text"], tab.runs) == ("paid", [1])


async def test_a_turn_killed_in_mid_stream_goes_on_in_the_same_message(new_tab, gateway, provider):
    provider.reply("Half", Call("pay"), Gate())
    provider.reply("Half", " and whole")
    tab = await new_tab(remember="killed")
    await tab.start("Go")
    await tab.until("state.messages[1]?.toolCalls.length")

    gateway.kill()
    await asyncio.to_thread(gateway.start)

    ending = await tab.ending()
    assert (ending["stopReason"], ending["text"]) == ("completed", "Half and whole")
    assert await tab.value("state.messages.map((message) => message.toolCalls.length)") == [0, 0]
    assert (await tab.send("Again"))["stopReason"] == "completed"
    live = await tab.transcript()
    await tab.reload()
    assert await tab.transcript() == live


async def test_a_page_stops_reconnecting_to_a_damaged_session(new_tab, gateway):
    tab = await new_tab()
    await asyncio.to_thread(change_store, gateway, "DELETE FROM records WHERE key = 'config'", tab.id)
    await tab.until("state.connection === 'closed' && state.error.message.includes('damaged')")
    await gateway.ok("DELETE", f"/v1/sessions/{tab.id}")


async def test_the_console_follows_a_log_across_a_power_cut(console, gateway, provider, tmp_path):
    provider.reply("Kept", gate := Gate(), " and lost", Gate())
    provider.reply(" and found")
    await console.say("Go")
    await expect(console.answers).to_have_text("Kept")
    saved = save_disk(gateway, tmp_path)
    gate.open()
    await expect(console.answers).to_have_text("Kept and lost")

    await asyncio.to_thread(cut_power, gateway, saved)

    await expect(console.answers).to_have_text("Kept and found")
    await console.exchange("Again", "Hello from the scripted model.")
    await console.page.reload()
    await expect(console.inputs).to_have_text(["Go", "Again"])
    await console.page.get_by_role("tab", name="Events").click()
    await expect(console.page.locator("#events")).to_contain_text("session/rolledBack")


async def test_an_iterator_of_events_says_so_when_a_power_cut_lost_some(new_tab, gateway, provider, tmp_path):
    provider.reply("Kept", gate := Gate(), " and lost", Gate())
    provider.reply(" and found")
    tab = await new_tab()
    await tab.run(
        "window.reading = (async () => { for await (const _ of session.events()); })().catch((e) => e)"
    )
    await tab.start("Go")
    await tab.until("state.messages[1]?.text")
    saved = save_disk(gateway, tmp_path)
    gate.open()
    await tab.until("state.messages[1].text.endsWith('lost')")

    await asyncio.to_thread(cut_power, gateway, saved)

    assert (await tab.ending())["text"] == "Kept and found"
    assert await tab.value("Promise.race([reading, null]).then((error) => error?.kind)") == "bad_cursor"


async def test_a_new_session_has_the_model_that_the_gateway_restarted_with(
    console, gateway, provider, monkeypatch
):
    provider.reply("Before")
    await console.say("Hello")
    await expect(console.answers).to_have_text("Before")

    await asyncio.to_thread(gateway.stop)
    monkeypatch.setitem(gateway.config, "model", "demo/echo")
    await asyncio.to_thread(gateway.start)
    await console.open("New session")

    await expect(console.page.locator("#model")).to_have_value("demo/echo")
    await console.say("Hello again")
    await expect(console.answers).to_contain_text("Hello again")
    assert (await gateway.get(f"/v1/sessions/{console.session_id}"))["model"] == "demo/echo"
