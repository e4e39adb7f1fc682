"""The shop, run as its README says: in Chromium, through a restart, and with its own tests."""

import os
import shutil
import subprocess
import sys
import time
import tomllib
from functools import partial
from pathlib import Path

import httpx
import pytest
import tomli_w
from playwright.async_api import expect

from tests.support.browser import chromium, profile
from tests.support.forked import Forked
from tests.support.gateway import Gateway, provider_config
from tests.support.ports import free_port
from tests.support.processes import is_running
from tests.support.provider import Call
from tests.support.waiting import PATIENCE, until
from tests.web.chat_page import ChatPage
from tests.web.pages import PHONE

SHOP = Path(__file__).parents[2] / "examples" / "shop"
ORDERS = ["Order 101: Desk, $240, refunded", "Order 102: Lamp, $130, paid", "Order 103: Mug, $12, paid"]
TRACK = '@tools.tool()\ndef track() -> str:\n    return "On its way."\n'
UVICORN = "import uvicorn; uvicorn.main()"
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
        arguments = ["app:app", "--port", str(self.port), "--no-access-log"]
        with open(self.folder / "stderr", "w") as log:
            options = {"cwd": self.folder, "env": {"PATH": os.environ["PATH"]}, "stdout": log, "stderr": log}
            if self.forks:
                self.process = Forked(arguments, prepare=partial(exec, UVICORN, {}), **options)
            else:
                self.process = subprocess.Popen([sys.executable, "-m", "uvicorn", *arguments], **options)
        deadline = time.monotonic() + PATIENCE
        while "Uvicorn running" not in self.log:
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                pytest.fail(self.log)
            time.sleep(0.02)
        return None


async def sign_in(context, shop, name):
    page = await context.new_page()
    await page.goto(f"{shop.site}/?utm_source=mail")
    await page.get_by_label("Name").fill(name)
    await page.get_by_label("Password").fill(f"{name}-demo")
    async with page.expect_navigation():
        await page.get_by_role("button", name="Sign in").click()
    return await ChatPage(page).connected()


async def test_each_customer_has_their_own_chat_tools_and_orders(tmp_path):
    with Shop(tmp_path, follow_up_after=0.5) as shop:
        async with chromium() as browser, profile(browser) as anns, profile(browser) as bobs:
            ann, bob = await sign_in(anns, shop, "ann"), await sign_in(bobs, shop, "bob")

            await ann.button("List my orders").click()
            await expect(ann.answers).to_contain_text("Order 102: Lamp, $130, paid")
            await ann.say('/call mark_order {"order": 101}')
            await expect(ann.page.locator(".marked")).to_have_text("Order 101: Desk, $240, paid")

            await bob.button("Refund the desk").click()
            await expect(bob.log).to_contain_text("no paid order 101")
            await expect(bob.log).not_to_contain_text("list_orders")

            await ann.say('/call refund {"order": 102}')
            await ann.button("Deny").click()
            await expect(ann.part("call").last).to_contain_text("Denied")
            await ann.say('/call refund {"order": 101}')
            await expect(ann.card).to_contain_text("101")
            await ann.page.reload()
            await ann.button("Allow").click()
            await expect(ann.page.locator("#orders li")).to_have_text(ORDERS)
            await expect(ann.part("from-app")).to_contain_text("refund for order 101 has arrived")
            await expect(ann.answers.last).to_contain_text("refund for order 101 has arrived")

            await expect(ann.button("Answer again")).to_be_hidden()

            await ann.say("My card is 4242 4242 4242 4242")
            await expect(ann.part("notice")).to_contain_text("keep card numbers out")
            await expect(ann.log).not_to_contain_text("4242")
            await ann.check("shop")

            await bob.page.get_by_role("button", name="Sign out").click()
            await expect(bob.page.get_by_role("button", name="Sign in")).to_be_visible()


async def test_on_a_phone_through_a_restart_that_adds_a_tool(tmp_path, provider):
    provider.reply(Call("refund", {"order": 101}), Call("refund", {"order": 102}))
    provider.reply(Call("list_orders"))
    with Shop(tmp_path, provider=provider) as shop:
        async with chromium() as browser, profile(browser, **PHONE) as context:
            ann = await sign_in(context, shop, "ann")
            await ann.say("Refund both, and list my orders")
            await expect(ann.button("Allow")).to_be_in_viewport(ratio=1)
            await ann.check("shop-phone")

            await ann.button("Allow").dblclick(delay=100)

            await expect(ann.card).to_contain_text("102")
            await ann.button("Deny").click()
            await expect(ann.answers).to_have_count(1)
            assert provider.requests[-1].texts("tool")[-1].splitlines() == ORDERS
            await ann.idle()
            await ann.button("Cancel this scheduled turn").click()
            await expect(ann.element.get_by_text("A turn is scheduled")).to_be_hidden()

            shop.stop()
            await expect(ann.part("connection")).to_contain_text("Reconnecting")
            await ann.say("Where is my parcel?")
            source = (tmp_path / "assistant.py").read_text()
            (tmp_path / "assistant.py").write_text(
                source.replace("def before_turn", f"{TRACK}def before_turn")
            )
            shop.config["agents"]["shop"]["server_tools"].append("track")
            provider.reply(Call("track"))
            shop.start()
            await expect(ann.answers).to_have_count(2)
            assert provider.requests[-1].texts("tool")[-1] == "On its way."


async def test_a_customers_token_opens_only_their_session_and_an_idle_shop_stops_cleanly(tmp_path):
    shop = Shop(tmp_path)
    shop.forks = False  # This one also imports everything itself.
    with shop:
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
    plugins = ["--disable-plugin-autoload", "-p", "asyncio", "-p", "anyio"]  # those that a user has
    command = [sys.executable, "-m", "pytest", "-q", *plugins]
    env = {"PATH": os.environ["PATH"]}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert not (tmp_path / ".turngate").exists() and not (tmp_path / "shop.db").exists()
