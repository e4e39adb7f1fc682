"""The API reference at /docs, behind a path prefix."""

import asyncio
import json
import os

import pytest
from playwright.async_api import expect

from tests.web.network import PREFIX
from tests.web.pages import KEY, PHONE, own_profile

pytestmark = pytest.mark.asyncio(loop_scope="session")

DANGLING_LINKS = """() => [...document.querySelectorAll('a[href^="#"]')]
    .map((link) => link.hash.slice(1)).filter((id) => !document.getElementById(id))"""


async def test_it_shows_every_route_and_type_and_loads_nothing_from_elsewhere(console, gateway, network):
    page, document = console.page, await gateway.get("/openapi.json")
    requested = []
    page.on("request", lambda request: requested.append(request.url))

    await page.get_by_role("link", name="API docs").click()

    await expect(page.locator("#version")).to_have_text(document["info"]["version"])
    routes = [method.upper() + path for path, methods in document["paths"].items() for method in methods]
    shown = [text.removesuffix("needs no key") for text in await page.locator(".route").all_text_contents()]
    assert sorted(shown) == sorted(routes)
    await expect(page.locator("#group-Types h3")).to_have_text(list(document["components"]["schemas"]))
    await expect(page.locator("#mint_token .fields > div", has_text="expiresIn")).to_contain_text(
        "default 900, at least 1, at most 86,400"
    )
    assert await page.evaluate(DANGLING_LINKS) == []
    assert [url for url in requested if not url.startswith(network.url)] == []
    await page.get_by_role("link", name="Console").click()
    await expect(console.box).to_be_visible()
    assert [path for path in network.paths if not path.startswith(PREFIX)] == []


async def test_its_curl_commands_run(context, network):
    page = await context.new_page()
    await page.goto(f"{network.url}/docs")

    async def run(operation, **variables):
        command = await page.locator(f"#{operation} pre").text_content()
        env = {"PATH": os.environ["PATH"], "KEY": KEY, **variables}
        shell = await asyncio.create_subprocess_shell(command, env=env, stdout=asyncio.subprocess.PIPE)
        return json.loads((await shell.communicate())[0])

    session = await run("create_session")
    turn = await run("start_turn", ID=session["id"])

    assert (await run("get_turn", ID=session["id"], TURN_ID=turn["turnId"]))["turnId"] == turn["turnId"]
    assert (await run("mint_token"))["token"]
    assert "user=$USER_ID" in await page.locator("#revoke_tokens pre").text_content()


@pytest.mark.parametrize("context", [PHONE], indirect=True, ids=["phone"])
async def test_on_a_phone_a_link_lands_on_its_route_and_nothing_overflows(context, network):
    page = await context.new_page()

    await page.goto(f"{network.url}/docs#mint_token")

    await expect(page.get_by_role("heading", name="Mint token")).to_be_in_viewport()
    assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]


@own_profile
async def test_it_says_so_when_the_document_cannot_be_had(context, network):
    await context.route("**/openapi.json", lambda route: route.fulfill(status=502))
    page = await context.new_page()

    await page.goto(f"{network.url}/docs")

    await expect(page.get_by_role("alert")).to_contain_text("HTTP 502")
