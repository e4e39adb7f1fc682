"""What the README shows, run from its own text. Only the ports differ."""

import re
import shutil
import sys

import pytest
from playwright.async_api import expect

from tests.packaging.installed import INSTALL_TIMEOUT, SOURCE, copy, downloaded, environment, run, serving
from tests.support import manual
from tests.support.browser import chromium, profile, site
from tests.support.ports import free_port
from tests.support.waiting import until
from tests.web.chat_page import ChatPage
from turngate import Settings

PAGE = "README.md"
USUAL_ADDRESS = f"{Settings().host}:{Settings().port}"


def example(language, port):
    code = manual.blocks(PAGE, language)[0]
    assert USUAL_ADDRESS in code
    return code.replace(USUAL_ADDRESS, f"127.0.0.1:{port}")


@pytest.mark.timeout(2 * INSTALL_TIMEOUT)
async def test_a_fresh_clone_sets_itself_up_once_and_runs_the_python_example(tmp_path):
    clone, port = copy([*SOURCE, "requirements.lock", "scripts"], tmp_path / "a clone"), free_port()
    serve, _, comment = example("sh", port).splitlines()[0].partition("#")
    file, command = re.search(r"Save this as `(.+?)`, and run `(.+?)`", manual.read(PAGE)).groups()
    (clone / file).write_text(manual.blocks(PAGE, "python")[0])
    log = tmp_path / "log"
    env = environment(TURNGATE_PORT=str(port), **downloaded(shutil.which("python3")))

    async with serving(serve.split(), port, log, cwd=clone, env=env):
        answer, ending = run(
            *command.split(), cwd=clone, env=environment(TURNGATE_URL=f"http://127.0.0.1:{port}")
        ).stdout.splitlines()
        await until(lambda: comment.split()[-1] in log.read_text())
    assert "It is noon." in answer
    assert ending == "[completed]"
    assert "Setting up" in log.read_text()

    elsewhere = [clone / serve.strip(), "--port", str(port), "--data-dir", "some data"]
    async with serving(elsewhere, port, log, cwd=tmp_path, env=environment()):
        assert (tmp_path / "some data").is_dir()
    assert "Setting up" not in log.read_text()


async def test_the_ten_line_page_runs_its_tool_and_remembers_after_a_reload(start_gateway, tmp_path):
    variable = re.search(r"start the gateway with `(\w+)=http", manual.read(PAGE))[1]
    with site(tmp_path) as origin:
        gateway = start_gateway(env={variable: origin})
        command = re.search(r"token that `.venv/bin/(.+?)` prints", manual.read(PAGE))[1]
        where = ["--port", str(gateway.port), "--data-dir", gateway.data_dir]
        token = run(sys.executable, "-m", *command.split(), *where, cwd=gateway.folder).stdout.strip()
        html = example("html", gateway.port).replace("TOKEN", token)
        assert len(html.splitlines()) == 10
        (tmp_path / "index.html").write_text(html)
        async with chromium() as browser, profile(browser) as tabs:
            page = await tabs.new_page()
            await page.goto(origin)
            chat = await ChatPage(page).connected()
            await chat.box.press("Enter")  # an empty box sends nothing
            await chat.button("Paint the page gold").click()
            await expect(chat.answers).to_have_text(["The page is now gold."])
            await expect(chat.inputs).to_have_count(1)
            assert await page.evaluate("document.body.style.background") == "gold"

            await page.reload()
            await expect(chat.answers).to_have_text(["The page is now gold."])
            assert await page.evaluate("document.body.style.background") == ""
