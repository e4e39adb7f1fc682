"""The shop, run as its README says, in Chromium."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from playwright.async_api import expect

from tests.support.browser import chromium, profile
from tests.support.gateway import KEY, provider_config
from tests.support.provider import Call
from tests.support.waiting import PATIENCE

SHOP = Path(__file__).parents[2] / "examples" / "shop"


@pytest.fixture
def shop(start_gateway, provider):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        gateway = start_gateway(
            {
                "auth": {"api_keys": [KEY], "allowed_origins": [url]},
                "providers": provider_config(provider)["providers"],
            }
        )
        command = [
            sys.executable,
            "-m",
            "uvicorn",
            "--app-dir",
            SHOP,
            "--fd",
            str(listener.fileno()),
            "app:app",
        ]
        env = os.environ | {"TURNGATE_URL": gateway.url, "TURNGATE_API_KEY": KEY}
        with subprocess.Popen(
            command, env=env, pass_fds=[listener.fileno()], stderr=subprocess.PIPE
        ) as process:
            try:
                yield url, gateway
                process.terminate()
                log = process.communicate(timeout=PATIENCE)[1].decode()
            finally:
                process.kill()
    assert "Traceback" not in log, log


async def say(page, text):
    await page.get_by_label("Message").fill(text)
    await page.get_by_role("button", name="Send").click()


async def test_each_customer_has_their_own_chat_tools_and_orders(shop):
    url, _ = shop
    async with chromium() as browser, profile(browser) as context:
        first, second = await context.new_page(), await context.new_page()
        await first.goto(url)
        await second.goto(f"{url}/?user=customer-2")

        await say(first, "/call list_orders {}")
        await expect(first.get_by_role("log")).to_contain_text("Order 101: paid Order 102: paid")
        await say(first, '/call mark_order {"order": 101}')
        await expect(first.locator(".marked")).to_have_text("Order 101: paid")

        await say(second, '/call refund {"order": 101}')
        await second.get_by_role("button", name="Approve").click()
        await expect(second.get_by_role("log")).to_contain_text("no paid order 101")
        await expect(second.get_by_role("log")).not_to_contain_text("list_orders")

        await say(first, '/call refund {"order": 102}')
        await first.get_by_role("button", name="Deny").click()
        await expect(first.get_by_role("log")).to_contain_text("denied")
        await say(first, '/call refund {"order": 101}')
        await expect(first.get_by_role("button", name="Approve")).to_be_visible()
        await first.reload()
        await first.get_by_role("button", name="Approve").click()
        await expect(first.get_by_role("listitem")).to_have_text(["Order 101: refunded", "Order 102: paid"])

        await say(first, "<b>not bold</b>")
        await expect(first.locator(".assistant").last).to_have_text("<b>not bold</b>")


async def test_a_double_click_approves_one_refund(shop, provider):
    url, gateway = shop
    provider.reply(Call("refund", {"order": 101}), Call("refund", {"order": 102}))
    async with chromium() as browser, profile(browser) as context:
        page = await context.new_page()
        await page.goto(url)
        await expect(page.get_by_role("button", name="Send")).to_be_enabled()
        [session] = (await gateway.get("/v1/sessions"))["sessions"]
        await gateway.ok("PUT", f"/v1/sessions/{session['id']}/model", {"model": "main/scripted"})
        await say(page, "Refund both")

        await page.get_by_role("button", name="Approve").dblclick(delay=100)

        await expect(page.locator("#approval")).to_contain_text("102")
        await page.get_by_role("button", name="Deny").click()
        await expect(page.get_by_role("listitem")).to_have_text(["Order 101: refunded", "Order 102: paid"])


async def test_a_customers_token_opens_only_their_session(shop):
    url, gateway = shop
    async with httpx.AsyncClient(base_url=url, timeout=PATIENCE, trust_env=False) as client:
        first, second, nobody = [await client.post(f"/api/chat?user=customer-{n}") for n in (1, 2, 3)]
    paths = [f"/v1/sessions/{reply.json()['sessionId']}" for reply in (first, second)]
    found = [await gateway.request("GET", path, token=first.json()["token"]) for path in paths]
    assert [reply.status_code for reply in (*found, nobody)] == [200, 404, 401]
