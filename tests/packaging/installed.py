"""Checks for a Turngate that was installed away from the checkout."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import tomllib
from contextlib import asynccontextmanager, suppress

import httpx
import psutil

from tests.support.manual import ROOT
from tests.support.waiting import PATIENCE, until
from turngate.client import Client

SOURCE = ["pyproject.toml", "README.md", ".gitignore", "app"]
INSTALL_TIMEOUT = 900
_CLUTTER = shutil.ignore_patterns("__pycache__", "node_modules")
_DOWNLOADS = {}
"""A temporary folder for each minor version of Python, since all of its builds take the same wheels."""


def copy(names, folder):
    """Copy these files and folders of the checkout, as they are now, into `folder`."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=_CLUTTER)
        else:
            shutil.copy(ROOT / name, folder / name)
    return folder


def environment(**extra):
    """What pip needs to reach its index, and nothing that points at the checkout or configures Turngate."""
    ours = ("TURNGATE_", "OPENAI_", "ANTHROPIC_", "PYTHON", "VIRTUAL_ENV")
    return {**{name: value for name, value in os.environ.items() if not name.startswith(ours)}, **extra}


def run(*command, env=None, **options):
    done = subprocess.run(
        command, env=env or environment(), capture_output=True, text=True, timeout=INSTALL_TIMEOUT, **options
    )
    assert done.returncode == 0, f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done


def downloaded(python=sys.executable):
    """Variables with which the pip of that Python installs from a folder, which is filled once in a run.

    Reading the index's pages is most of the work of an install.
    """
    version = run(python, "-c", "import sys; print(sys.implementation.cache_tag)").stdout
    if version not in _DOWNLOADS:
        _DOWNLOADS[version] = _download(python)
    return {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": _DOWNLOADS[version].name}


def _download(python):
    """The locked versions of what builds Turngate, what it needs, and the extras of the image."""
    manifest = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = [*manifest["dependency-groups"]["build"], *manifest["project"]["dependencies"]]
    for extra in re.search(r"^ARG EXTRAS=(.*)", (ROOT / "Dockerfile").read_text(), re.M)[1].split(","):
        wanted += manifest["project"]["optional-dependencies"][extra]
    folder = tempfile.TemporaryDirectory(prefix="turngate-wheels-")
    pip = [sys.executable, "-m", "pip", "--python", python]
    run(*pip, "download", "--constraint", "requirements.lock", "--dest", folder.name, *wanted, cwd=ROOT)
    run("chmod", "-R", "a+rX", folder.name)  # The image's steps run as another user.
    return folder


def http(method, url, **options):
    """A patient request to loopback. Loading the CA bundle would cost more than the request."""
    return httpx.request(method, url, timeout=PATIENCE, verify=False, trust_env=False, **options)


def answers(url):
    """For polling, so it costs next to nothing while the port is closed."""
    address = httpx.URL(url)
    with suppress(OSError, httpx.TransportError):
        socket.create_connection((address.host, address.port)).close()
        return http("GET", url).is_success
    return False


@asynccontextmanager
async def serving(command, port, log, prefix="", exit_code=0, **options):
    """Run a command that serves on `port`, and see that SIGTERM to that very process stops it cleanly."""
    url = f"http://127.0.0.1:{port}{prefix}"

    def is_ready():
        assert process.poll() is None, log.read_text()
        return answers(f"{url}/readyz")

    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        await until(is_ready, INSTALL_TIMEOUT)
        yield url
        process.terminate()
        assert process.wait(PATIENCE) == exit_code, log.read_text()
    finally:
        if process.poll() is None:
            # An init puts its child in another process group.
            for child in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            process.kill()
            process.wait()


async def check_a_tool_turn(url, key):
    async with Client(url, key) as client:
        session = await client.create_session(tools=[{"name": "clock"}])
        text = ""
        async for event in session.stream("/call clock {}"):
            text += event.text
            if event.method == "item/tool_request":
                await session.answer(event.params["event"]["request_id"], "teatime")
    assert event.params["stopReason"] == "completed"
    assert "teatime" in text


def package_files(folder):
    """The files of the package `turngate` in `folder`, which an install must all have."""
    paths = [path.relative_to(folder) for path in (folder / "turngate").rglob("[!.]*") if path.is_file()]
    assert paths
    return {path for path in paths if not _CLUTTER(None, path.parts)}


def installed_files(venv):
    (packages,) = venv.glob("lib/*/site-packages")
    return package_files(packages)
