"""Getting into the console, and out of it."""

import pytest
from playwright.async_api import expect

from tests.support.browser import evaluate_across_history, launch, profile
from tests.support.waiting import until
from tests.web.pages import KEY, Console

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def open_console(context, url):
    console = Console(await context.new_page())
    await console.page.goto(url)
    return console


async def test_the_printed_link_signs_in_once_and_leaves_no_trace(context, browser, start_gateway):
    gateway = start_gateway(terminal=True)
    console = await open_console(context, gateway.link)

    await expect(console.box).to_be_visible()
    history = await (await context.new_cdp_session(console.page)).send("Page.getNavigationHistory")
    assert [entry["url"] for entry in history["entries"]] == ["about:blank", f"{gateway.url}/"]
    await console.page.reload()
    await console.exchange("Hello", "Hello")
    await expect((await open_console(context, gateway.link)).box).to_be_visible()

    async with profile(browser) as strangers:
        late = await open_console(strangers, gateway.url)
        await expect(late.page.locator("#sign-in")).to_contain_text(".turngate/operator.key")
        await late.page.goto(gateway.link)  # as when it is pasted over the form's address
        await expect(late.page.locator("#sign-in-error")).to_contain_text("has been used")
        await late.sign_in(gateway.key)
        await expect(late.box).to_be_visible()


async def test_signing_out_revokes_the_links_token(context, start_gateway):
    gateway = start_gateway(terminal=True)
    console = await open_console(context, gateway.link)
    await expect(console.box).to_be_visible()
    stored = "Object.values(localStorage).filter((value) => value.startsWith('ey'))"
    (token,) = set(await console.page.evaluate(stored))
    await gateway.get("/v1/usage", token=token)

    await console.button("Sign out").click()

    async def is_refused():
        return (await gateway.request("GET", "/v1/usage", token=token)).status_code == 401

    await until(is_refused)
    await expect(console.button("Sign in")).to_be_visible()
    assert await console.page.evaluate(stored) == []


async def test_a_user_is_offered_only_the_agents_that_they_may_start(context, gateway, mint):
    console = await open_console(context, gateway.url)
    await console.sign_in((await mint("newcomer"))["token"])
    await expect(console.page.locator("#target:visible option")).to_have_text(["Agent: helpdesk"])
    await console.exchange("Hello", "Hello from the scripted model.")


async def test_signing_out_reaches_every_tab(console, context, network):
    second, away = [await open_console(context, f"{network.url}/") for _ in range(2)]
    for each in (second, away):
        await each.sign_in()
    await second.exchange("Hello", "Hello from the scripted model.")
    await away.page.get_by_role("link", name="API docs").click()

    await console.button("Sign out").click()

    await expect(second.button("Sign in")).to_be_visible()
    assert second.page.url == f"{network.url}/"
    await away.page.get_by_role("link", name="Console").click()
    await expect(away.button("Sign in")).to_be_visible()
    await away.sign_in()
    await away.page.reload()
    await expect(away.box).to_be_visible()


async def test_a_revoked_token_does_not_erase_another_tabs_key(context, network, gateway, mint):
    user, operator = [await open_console(context, f"{network.url}/") for _ in range(2)]
    await user.sign_in((await mint("revoked"))["token"])
    await operator.page.get_by_label("Stay signed in").check()
    await operator.sign_in()
    for each in (user, operator):
        await expect(each.box).to_be_visible()

    await gateway.ok("DELETE", "/v1/tokens?user=revoked")

    await expect(user.page.locator("#sign-in-error")).to_contain_text("the token was revoked")
    assert KEY in await operator.page.evaluate("JSON.stringify(localStorage)")


async def test_back_does_not_undo_signing_out(playwright, gateway, no_leftovers):
    async with launch(playwright, back_forward_cache=True) as browser, profile(browser) as context:
        await context.add_init_script(
            "onpageshow = (event) => event.persisted && (sessionStorage[location.pathname] = 'cached')"
        )
        console = await open_console(context, gateway.url)
        page, run = console.page, await evaluate_across_history(console.page)

        await console.sign_in()
        await expect(page.get_by_text("No sessions yet.")).to_be_visible()
        await page.get_by_role("link", name="API docs").click()
        await page.get_by_role("link", name="Console").click()
        await console.button("Sign out").click()
        await expect(console.button("Sign in")).to_be_visible()

        await run("history.back()")
        await until(lambda: run("location.pathname === '/docs'"))
        await run("history.back()")

        await until(lambda: run("document.getElementById('sign-in')?.hidden === false"))
        await until(lambda: run("sessionStorage['/'] === 'cached' && document.getElementById('app').hidden"))


async def test_a_draft_outlasts_a_revoked_token_but_the_next_person_starts_afresh(context, gateway):
    console = await open_console(context, gateway.url)
    await console.check("sign-in")
    await console.sign_in(await gateway.token("zoë"))
    await expect(console.page.locator("#account")).to_have_text("zoë")

    for user, draft in (("zoë", "Half a thought"), ("yan", "")):
        await console.box.fill("Half a thought")
        await gateway.ok("DELETE", "/v1/tokens?user=zoë")
        await expect(console.page.locator("#sign-in-error")).to_contain_text("the token was revoked")
        await console.sign_in(await gateway.token(user))
        await expect(console.page.locator("#account")).to_have_text(user)
        await expect(console.box).to_have_value(draft)

    await console.box.fill("Yan's secret")
    await console.button("Sign out").click()
    await expect(console.button("Sign in")).to_be_visible()
    assert "secret" not in await console.page.evaluate("JSON.stringify(sessionStorage)")


async def test_a_session_token_opens_its_session(context, gateway):
    session = await gateway.create(owner="guest", title="Just this one")
    console = await open_console(context, gateway.url)

    await console.sign_in(await gateway.token("guest", sessionId=session["id"]))

    await console.exchange("Hello", "Hello from the scripted model.")
    await expect(console.rows).to_contain_text(["Just this one"])
    await expect(console.page.get_by_role("link", name="New session")).to_be_hidden()
