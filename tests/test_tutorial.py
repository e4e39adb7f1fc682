"""The tutorial, followed from its own text in Chromium. Only the ports and the model server differ."""

import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import asynccontextmanager
from pathlib import Path

import httpx
from playwright.async_api import expect

from tests.packaging.installed import environment, run
from tests.support import manual
from tests.support.browser import chromium, profile
from tests.support.ports import free_port
from tests.support.waiting import PATIENCE, until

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
        try:
            return httpx.get(origin, trust_env=False).is_success
        except httpx.TransportError:
            return False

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
    await page.wait_for_function("document.forms[0].onsubmit !== null")
    return page


async def say(page, message):
    await page.get_by_label("Message").fill(message.strip())
    await page.get_by_role("button", name="Send").click()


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
    html, approval_html = blocks("html", ports)
    backend, backend_with_tool = blocks("python", ports)
    [token_function] = blocks("js", ports)
    paint, refund = blocks("text", ports)

    gateway = start_gateway(tomllib.loads(config), port=ports[8787], args=["--data-dir", ".turngate"])
    gateway.data_dir = gateway.folder / ".turngate"
    index = gateway.folder / "page" / "index.html"
    index.parent.mkdir()
    token = run(*command(get_token), "--port", str(gateway.port), cwd=gateway.folder).stdout.strip()
    index.write_text(html.replace("TOKEN", token))

    async with chromium() as browser, profile(browser) as tabs:
        async with web_server(serve_page, origin, gateway):
            ann = await visit(tabs, origin)
            await say(ann, paint)
            await expect(ann.locator("#log")).to_contain_text("assistant: The page is now gold.")
            assert await ann.evaluate("document.body.style.background") == "gold"
            await ann.reload()
            await expect(ann.locator("#log")).to_contain_text("assistant: The page is now gold.")
            assert await ann.evaluate("document.body.style.background") == ""

        html = html.replace('  const token = "TOKEN";\n', token_function)
        index.write_text(html)
        (gateway.folder / "backend.py").write_text(backend)
        async with web_server(serve_backend, origin, gateway):
            ann, bob = [await visit(tabs, f"{origin}/?user={user}") for user in ("ann", "bob")]
            await expect(ann.locator("#log")).to_contain_text("gold")
            await say(bob, "Hello")
            await expect(bob.locator("#log")).to_have_text("user: Hello\nassistant: Hello")

        gateway.stop()
        gateway.config = tomllib.loads(config + server_tool)
        gateway.start()
        index.write_text(html.replace("</script>\n", approval_html))
        (gateway.folder / "backend.py").write_text(backend_with_tool)
        async with web_server(serve_backend, origin, gateway):
            for page in (ann, bob):
                await page.reload()
                await page.wait_for_function("document.forms[0].onsubmit !== null")
                await say(page, refund)
                await expect(page.locator("#question")).to_have_text('Run refund with {"order":101}?')
            gateway.stop()
            gateway.start()
            await bob.get_by_role("button", name="Allow").click()
            await expect(bob.locator("#log")).to_contain_text("This customer has no paid order 101.")
            await ann.get_by_role("button", name="Allow").click()
            await expect(ann.locator("#log")).to_contain_text("assistant: Order 101 is refunded.")
            await expect(ann.locator("#approval")).to_be_hidden()
