"""Each way to get Turngate gives a gateway that works, with the checkout out of reach."""

import re
import shutil
import sys

import httpx
import pytest

from tests.packaging import installed
from tests.packaging.installed import ROOT, SOURCE, copy, environment, run, serving
from tests.support.needs import need
from tests.support.ports import free_port
from turngate.api.rest.static_files import web_files

pytestmark = pytest.mark.timeout(2 * installed.INSTALL_TIMEOUT)


def wheel(source):
    run(sys.executable, "-m", "build", "--outdir", source.parent / "dist", source)  # By way of the sdist.
    (built,) = (source.parent / "dist").glob("*.whl")
    return built


def git_url(source):
    git = [need(shutil.which("git"), "git is not installed"), "-C", source]
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, *identity, "commit", "--message", "test")
    return f"git+{source.as_uri()}"


def check_the_web_files(url):
    page = httpx.get(f"{url}/").raise_for_status()
    linked = re.findall(r'<(?:script|link)\b[^>]*?\b(?:src|href)="(?!data:)([^"]+)"', page.text)
    assert linked
    for address in linked:
        assert httpx.get(page.url.join(address)).raise_for_status().content
    client = httpx.get(f"{url}/client.js").raise_for_status()
    assert client.text == web_files()["client.js"].text


@pytest.mark.parametrize("package", [wheel, git_url])
async def test_an_install_serves_a_turn_and_the_console(package, tmp_path):
    source, venv, port = copy(SOURCE, tmp_path / "source"), tmp_path / "venv", free_port()
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin" / "python"]
    run(*pip, "install", "--no-compile", "--constraint", "requirements.lock", package(source), cwd=ROOT)
    assert installed.installed_files(venv) == installed.package_files(source / "app")
    shutil.rmtree(source)

    command = [venv / "bin" / "turngate", "serve", "--port", str(port)]
    async with serving(command, port, tmp_path / "log", cwd=tmp_path, env=environment()) as url:
        await installed.check_a_tool_turn(url, (tmp_path / ".turngate" / "operator.key").read_text())
        check_the_web_files(url)
