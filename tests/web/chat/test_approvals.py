"""<turngate-chat>: an approval can be read, edited and explained, and is never given by accident."""

import pytest
from playwright.async_api import expect

from tests.support.provider import Call

pytestmark = pytest.mark.asyncio(loop_scope="session")

PAY = """window.paid = [];
    chat.tools = {pay: {approval: true, run: (args) => (paid.push(Object.values(args).join()), "Paid.")}};"""


async def test_arguments_are_shown_exactly_and_can_be_edited(open_chat, provider):
    provider.reply(Call("pay", {"account": 12345678901234567891, "memo": 'Line "1"\nb\u202eexe', "sum": 90}))
    chat = await open_chat(PAY)
    await chat.say("Pay")
    values = chat.card.get_by_role("definition")
    await expect(values).to_have_text(["12345678901234567891", 'Line "1"\nb\\u{202e}exe', "90"])
    await expect(chat.part("call")).to_contain_text("Needs approval")

    await chat.button("Edit").click()
    await chat.card.get_by_label("memo").fill("Rent")
    await chat.card.get_by_label("sum").fill("9, 0")
    await chat.button("Allow").click()
    await expect(chat.card.get_by_label("sum")).to_be_focused()
    await chat.card.get_by_label("sum").fill("9")
    await chat.card.get_by_label("Reason").press("Enter")
    assert await chat.page.evaluate("paid") == []
    await chat.button("Allow").click()

    await expect(chat.part("call")).to_contain_text("Done")
    assert await chat.page.evaluate("paid") == ["12345678901234567891,Rent,9"]


async def test_a_double_click_answers_one_call_and_a_denial_has_its_reason(open_chat, provider):
    provider.reply(Call("pay", {"sum": 1}), Call("pay", {"sum": 2}))
    chat = await open_chat(PAY)
    await chat.page.evaluate("""() => new MutationObserver(() => {
        const allow = chat.shadowRoot.querySelector("[part=approval] .primary");
        if (allow && !allow.tried) allow.click(), (allow.tried = true);
    }).observe(chat.shadowRoot, {subtree: true, childList: true})""")  # a click on each card as it appears
    await chat.say("Pay both")
    await expect(chat.part("call")).to_contain_text(["Needs approval", "Queued"])

    await chat.button("Allow").dblclick(delay=100)

    await expect(chat.card.get_by_role("definition")).to_have_text("2")
    await chat.card.get_by_label("Reason").fill("Once is enough")
    await chat.button("Deny").click()
    await expect(chat.answers).to_have_count(1)
    assert await chat.page.evaluate("paid") == ["1"]
    assert "Once is enough" in provider.requests[-1].results[1]
    for _ in ("live", "reloaded"):
        await expect(chat.part("call")).to_contain_text(["Done", "Denied"])
        await chat.page.reload()


async def test_a_decision_that_cannot_be_sent_locks_the_card_until_it_arrives(open_chat, provider, network):
    provider.reply(Call("pay", {"sum": 1}))
    chat = await open_chat(PAY, via=network)
    await chat.say("Pay")
    await expect(chat.card).to_be_visible()
    network.cut(stay_down=True)

    await chat.button("Deny").click()

    await expect(chat.card).to_contain_text("Denied. Waiting for the server…")
    await expect(chat.button("Allow")).to_be_disabled()
    network.down = False
    await chat.page.evaluate("dispatchEvent(new Event('online'))")
    await expect(chat.part("call")).to_contain_text("Denied")
    assert await chat.page.evaluate("paid") == []
