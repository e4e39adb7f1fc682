"""The shop, run as its README says: in Chromium, through a restart, and with its own tests."""

import os
import shutil
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import httpx
import pytest
import tomli_w
from playwright.async_api import expect

from tests.support.browser import chromium, profile
from tests.support.gateway import Gateway, provider_config
from tests.support.ports import free_port
from tests.support.processes import is_running
from tests.support.provider import Call
from tests.support.waiting import PATIENCE, until

SHOP = Path(__file__).parents[2] / "examples" / "shop"
ORDERS = ["Order 101: Desk, $240, refunded", "Order 102: Lamp, $130, paid", "Order 103: Mug, $12, paid"]
SLOW_PAYMENTS = """
async def pay_back(order):
    with open("payments", "a") as file:
        print(order, file=file)
    while not Path("paid").exists():
        await asyncio.sleep(0.02)
"""


class Shop(Gateway):
    """A copy of the shop, `mounted` under plain uvicorn or served by `turngate serve`."""

    def __init__(self, folder, *, mounted=True, provider=None, follow_up_after=3600):
        shutil.copytree(SHOP, folder, ignore=shutil.ignore_patterns(".*", "shop.db"), dirs_exist_ok=True)
        with open(folder / "assistant.py", "a") as module:
            print(f"FOLLOW_UP_DELAY = timedelta(seconds={follow_up_after})", file=module)
        config = tomllib.loads((SHOP / "turngate.toml").read_text())
        config |= provider_config(provider) if provider else {}
        super().__init__(folder, config, args=["assistant:gateway"], port=free_port())
        self.mounted = mounted

    def start(self):
        if not self.mounted:
            return super().start()
        (self.folder / "turngate.toml").write_text(tomli_w.dumps(self.config))
        self.data_dir, self.site = self.folder / ".turngate", f"http://127.0.0.1:{self.port}"
        self.url = f"{self.site}/agents"
        command = [sys.executable, "-m", "uvicorn", "app:app", "--port", str(self.port), "--no-access-log"]
        with open(self.folder / "stderr", "w") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, env={"PATH": os.environ["PATH"]}, stderr=log
            )
        deadline = time.monotonic() + PATIENCE
        while "Uvicorn running" not in self.log:
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                pytest.fail(self.log)
            time.sleep(0.02)
        return None


async def sign_in(context, shop, name):
    page = await context.new_page()
    await page.goto(shop.site)
    await page.get_by_label("Name").fill(name)
    await page.get_by_label("Password").fill(f"{name}-demo")
    await page.get_by_role("button", name="Sign in").click()
    await expect(page.get_by_role("button", name="Send")).to_be_enabled()
    return page


async def say(page, text):
    await page.get_by_label("Message").fill(text)
    await page.get_by_role("button", name="Send").click()


async def test_each_customer_has_their_own_chat_tools_and_orders(tmp_path):
    with Shop(tmp_path, follow_up_after=0.5) as shop:
        async with chromium() as browser, profile(browser) as anns, profile(browser) as bobs:
            first, second = await sign_in(anns, shop, "ann"), await sign_in(bobs, shop, "bob")

            await say(first, "/call list_orders {}")
            await expect(first.get_by_role("log")).to_contain_text("Order 101: Desk, $240, paid Order 102")
            await say(first, '/call mark_order {"order": 101}')
            await expect(first.locator(".marked")).to_have_text("Order 101: Desk, $240, paid")

            await say(second, '/call refund {"order": 101}')
            await expect(second.get_by_role("log")).to_contain_text("no paid order 101")
            await expect(second.get_by_role("log")).not_to_contain_text("list_orders")

            await say(first, '/call refund {"order": 102}')
            await first.get_by_role("button", name="Deny").click()
            await expect(first.get_by_role("log")).to_contain_text("denied")
            await say(first, '/call refund {"order": 101}')
            await expect(first.get_by_role("button", name="Approve")).to_be_visible()
            await first.reload()
            await first.get_by_role("button", name="Approve").click()
            await expect(first.get_by_role("listitem")).to_have_text(ORDERS)
            await expect(first.locator(".note")).to_contain_text("refund for order 101 has arrived")
            await expect(first.locator(".assistant").last).to_contain_text("refund for order 101 has arrived")

            await say(first, "<b>not bold</b>")
            await expect(first.locator(".assistant").last).to_have_text("<b>not bold</b>")
            await say(first, "My card is 4242 4242 4242 4242")
            await expect(first.get_by_role("alert")).to_contain_text("keep card numbers out")
            await expect(first.get_by_role("log")).not_to_contain_text("4242")
            if shots := os.environ.get("TURNGATE_TEST_SCREENSHOTS"):
                await first.screenshot(path=Path(shots, "shop.png"), full_page=True)

            await second.get_by_role("button", name="Sign out").click()
            await expect(second.get_by_role("button", name="Sign in")).to_be_visible()


async def test_a_double_click_approves_one_refund(tmp_path, provider):
    provider.reply(Call("refund", {"order": 101}), Call("refund", {"order": 102}))
    with Shop(tmp_path, provider=provider) as shop:
        async with chromium() as browser, profile(browser) as context:
            page = await sign_in(context, shop, "ann")
            await say(page, "Refund both")

            await page.get_by_role("button", name="Approve").dblclick(delay=100)

            await expect(page.locator("#approval")).to_contain_text("102")
            await page.get_by_role("button", name="Deny").click()
            await expect(page.get_by_role("listitem")).to_have_text(ORDERS)


async def test_a_customers_token_opens_only_their_session_and_an_idle_shop_stops_cleanly(tmp_path):
    with Shop(tmp_path) as shop:
        chats = []
        async with httpx.AsyncClient(base_url=shop.site, timeout=PATIENCE, trust_env=False) as client:
            for name, password in (("ann", "bob-demo"), ("ann", "ann-demo"), ("bob", "bob-demo")):
                await client.post("/api/login", json={"name": name, "password": password})
                chats.append(await client.post("/api/chat"))
        nobody, first, second = chats
        paths = [f"/v1/sessions/{reply.json()['sessionId']}" for reply in (first, second)]
        found = [await shop.request("GET", path, token=first.json()["token"]) for path in paths]
        assert [reply.status_code for reply in (*found, nobody)] == [200, 404, 401]

        [runtime] = await shop.runtime_pids()
        shop.stop()
        assert all(line.startswith("INFO:") for line in shop.log.splitlines()), shop.log
        assert "Application shutdown complete" in shop.log and not is_running(runtime)


@pytest.mark.parametrize("mounted", [False, True], ids=["served", "mounted"])
async def test_sigterm_in_mid_refund_loses_nothing(tmp_path, mounted):
    shop = Shop(tmp_path, mounted=mounted)
    with open(tmp_path / "orders.py", "a") as module:
        module.write(SLOW_PAYMENTS)
    with shop:
        session_id = (await shop.create(agent="shop", owner="ann"))["id"]
        async with shop.socket(session_id) as socket:
            turn = await socket.call("turn/start", input='/call refund {"order": 103}')
            await until((tmp_path / "payments").exists)
            shop.process.terminate()
            await until(lambda: ("Waiting for application shutdown" if mounted else "stopping") in shop.log)
            (tmp_path / "paid").touch()
            await until(lambda: shop.process.poll() is not None)
        assert "Traceback" not in shop.log
        shop.start()
        ended = await shop.ended(session_id, turn["turnId"])
        assert (ended["stopReason"], ended["text"]) == ("completed", "Order 103 is refunded.")
        assert (tmp_path / "payments").read_text() == "103\n"
        assert len((await shop.get(f"/v1/sessions/{session_id}"))["scheduledTurns"]) == 1


def test_its_own_tests_pass(tmp_path):
    Shop(tmp_path)
    command = [sys.executable, "-m", "pytest", "-q"]
    env = {"PATH": os.environ["PATH"]}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert not (tmp_path / ".turngate").exists() and not (tmp_path / "shop.db").exists()
