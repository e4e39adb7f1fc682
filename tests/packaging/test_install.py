"""Each way to get Turngate gives a gateway that works, with the checkout out of reach."""

import re
import shutil
import sys
import tomllib
from importlib.metadata import distributions

import pytest
from packaging.requirements import Requirement

from tests.packaging import installed
from tests.packaging.installed import ROOT, SOURCE, copy, downloaded, environment, http, run, serving
from tests.support.needs import need
from tests.support.ports import free_port
from turngate.api.rest.static_files import web_files

pytestmark = pytest.mark.timeout(2 * installed.INSTALL_TIMEOUT)

LOCK = (ROOT / "requirements.lock").as_uri()


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """The first install brings the dependencies, and the second finds them there."""
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    return folder


def pip(venv, *arguments):
    """The lock also decides what builds a package. Older versions of pip take that from PIP_CONSTRAINT."""
    env = environment(PIP_CONSTRAINT=LOCK, PIP_BUILD_CONSTRAINT=LOCK, PIP_COMPILE="0", **downloaded())
    run(sys.executable, "-m", "pip", "--python", venv / "bin" / "python", *arguments, env=env)


def wheel(source):
    """Built by way of the sdist, with the tests' own hatchling. `git_url` has pip fetch one."""
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", source.parent / "dist", source)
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
    page = http("GET", f"{url}/").raise_for_status()
    linked = re.findall(r'<(?:script|link)\b[^>]*?\b(?:src|href)="(?!data:)([^"]+)"', page.text)
    assert linked
    for address in linked:
        assert http("GET", page.url.join(address)).raise_for_status().content
    client = http("GET", f"{url}/client.js").raise_for_status()
    assert client.text == web_files()["client.js"].text


def check_the_dependencies(venv):
    (found,) = distributions(name="turngate", path=[*map(str, venv.glob("lib/*/site-packages"))])
    wanted = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {Requirement(text) for text in found.requires if "extra ==" not in text} == {
        *map(Requirement, wanted)
    }


@pytest.mark.parametrize("package", [wheel, git_url])
async def test_an_install_serves_a_turn_and_the_console(package, venv, tmp_path):
    source, port = copy(SOURCE, tmp_path / "source"), free_port()
    if (venv / "bin" / "turngate").exists():
        pip(venv, "uninstall", "--yes", "turngate")
    pip(venv, "install", package(source))
    check_the_dependencies(venv)
    assert installed.installed_files(venv) == installed.package_files(source / "app")
    shutil.rmtree(source)

    command = [venv / "bin" / "turngate", "serve", "--port", str(port)]
    async with serving(command, port, tmp_path / "log", cwd=tmp_path, env=environment()) as url:
        await installed.check_a_tool_turn(url, (tmp_path / ".turngate" / "operator.key").read_text())
        check_the_web_files(url)
