"""The tutorial, followed from its own text in Chromium. Only the ports and the model server differ."""

import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import asynccontextmanager
from pathlib import Path

from playwright.async_api import expect

from tests.packaging.installed import answers, environment, run
from tests.support import manual
from tests.support.browser import chromium, profile
from tests.support.ports import free_port
from tests.support.waiting import PATIENCE, until
from tests.web.chat_page import ChatPage

PAGE = "docs/tutorial.md"


def blocks(language, ports):
    """The tutorial's code in that language, with each port that it shows replaced by a free one."""
    return [
        re.sub("8787|8000", lambda port: str(ports[int(port[0])]), block)
        for block in manual.blocks(PAGE, language)
    ]


def command(line):
    """The line's words, with its program taken from the environment that runs the tests."""
    program, *arguments = shlex.split(line)
    return [Path(sys.executable).with_name(Path(program).name), *arguments]


@asynccontextmanager
async def web_server(line, origin, gateway):
    def is_ready():
        assert process.poll() is None, process.stderr.read()
        return answers(origin)

    options = {"cwd": gateway.folder, "env": environment(TURNGATE_URL=gateway.url), "text": True}
    with subprocess.Popen(command(line), stderr=subprocess.PIPE, **options) as process:
        try:
            await until(is_ready)
            yield
            process.terminate()
            log = process.communicate(timeout=PATIENCE)[1]
        finally:
            process.kill()
    assert "Traceback" not in log, log


async def visit(tabs, address):
    page = await tabs.new_page()
    await page.goto(address)
    return await ChatPage(page).connected()


async def test_the_env_file_selects_a_real_model(start_gateway, provider, tmp_path):
    [dotenv] = manual.blocks(PAGE, "ini")
    (tmp_path / "gateway-1").mkdir()
    (tmp_path / "gateway-1" / ".env").write_text(
        dotenv.replace("=KEY", "=provider-key-for-tests") + f"OPENAI_BASE_URL={provider.url}\n"
    )
    provider.reply("Good morning")
    gateway = start_gateway()

    turn = await gateway.turn((await gateway.create())["id"], "Hello")

    assert turn["text"] == "Good morning"
    assert f"TURNGATE_MODEL={turn['model']}\n" in dotenv


async def test_the_page_gains_a_tool_then_users_then_an_approved_server_tool(start_gateway):
    ports = {8787: free_port(), 8000: free_port()}
    origin = f"http://127.0.0.1:{ports[8000]}"
    _, get_token, serve_page, serve_backend = blocks("sh", ports)
    config, server_tool = blocks("toml", ports)
    [html] = blocks("html", ports)
    backend, backend_with_tool = blocks("python", ports)
    token_url = re.search(r"with `(token-url=.*?)`", manual.read(PAGE))[1]
    paint, refund = map(str.strip, blocks("text", ports))

    gateway = start_gateway(tomllib.loads(config), port=ports[8787], args=["--data-dir", ".turngate"])
    gateway.data_dir = gateway.folder / ".turngate"
    index = gateway.folder / "page" / "index.html"
    index.parent.mkdir()
    token = run(*command(get_token), "--port", str(gateway.port), cwd=gateway.folder).stdout.strip()
    index.write_text(html.replace("TOKEN", token))

    async with chromium() as browser, profile(browser) as anns, profile(browser) as bobs:
        async with web_server(serve_page, origin, gateway):
            ann = await visit(anns, origin)
            await ann.exchange(paint, "The page is now gold.")
            assert await ann.page.evaluate("document.body.style.background") == "gold"
            await ann.page.reload()
            await expect(ann.answers).to_have_text("The page is now gold.")
            assert await ann.page.evaluate("document.body.style.background") == ""

        index.write_text(html.replace('token="TOKEN"', token_url))
        (gateway.folder / "backend.py").write_text(backend)
        async with web_server(serve_backend, origin, gateway):
            ann, bob = await visit(anns, f"{origin}/?user=ann"), await visit(bobs, f"{origin}/?user=bob")
            await expect(ann.log).to_contain_text("gold")
            await bob.exchange("Hello", "Hello")
            await expect(bob.inputs).to_have_text(["Hello"])

        gateway.stop()
        gateway.config = tomllib.loads(config + server_tool)
        gateway.start()
        (gateway.folder / "backend.py").write_text(backend_with_tool)
        async with web_server(serve_backend, origin, gateway):
            for chat in (ann, bob):
                await chat.say(refund)
                await expect(chat.card.get_by_role("definition")).to_have_text("101")
            gateway.stop()
            gateway.start()
            await bob.button("Allow").click()
            await expect(bob.answers.last).to_contain_text("This customer has no paid order 101.")
            await ann.button("Allow").click()
            await expect(ann.answers.last).to_have_text("Order 101 is refunded.")
            await expect(ann.card).to_be_hidden()
