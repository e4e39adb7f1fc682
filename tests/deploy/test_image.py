"""The Dockerfile's own steps, run by an unprivileged user in a scratch folder in place of a container."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.packaging import installed
from tests.packaging.installed import ROOT, copy, environment, run, serving
from tests.support.needs import need
from tests.support.ports import free_port

pytestmark = pytest.mark.timeout(2 * installed.INSTALL_TIMEOUT)

DOCKERFILE = (ROOT / "Dockerfile").read_text()


def instructions(pattern):
    return re.findall(rf"^{pattern} (.*)$", DOCKERFILE, re.M)


class Image:
    """The image's folders under `root`, with its user and environment."""

    def __init__(self, root):
        self.root = root
        uid, gid = map(int, instructions("USER")[-1].split(":"))
        assert uid != 0
        self.user = {"user": uid, "group": gid, "extra_groups": []} if os.geteuid() == 0 else {}
        self.env = dict(self.relocate(pair).split("=") for pair in instructions("ENV"))
        self.env |= {"HOME": str(root / "data"), "TMPDIR": str(root / "tmp")}
        self.workdir = Path(self.relocate(instructions("WORKDIR")[-1]))
        self.workdir.mkdir(parents=True)
        for name in ("data", "tmp", "opt"):
            (root / name).mkdir()
            if self.user:
                os.chown(root / name, uid, gid)

    def relocate(self, text):
        return re.sub(r"/(opt/turngate|data|etc/turngate)\b", lambda match: f"{self.root}{match[0]}", text)

    def command(self, pattern):
        (words,) = [text for text in instructions(pattern) if text.startswith("[")]
        return [self.relocate(word) for word in json.loads(words)]

    def install(self):
        sources = [line.split()[:-1] for line in instructions("COPY") if not line.startswith("--from")]
        source = copy([name for names in sources for name in names], self.root / "src")
        run("chmod", "-R", "a+rX", self.root)
        arguments = dict(pair.split("=") for pair in instructions("ARG"))
        # Root's own Python may be in a home folder that nobody else can enter.
        path = os.defpath if self.user else f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
        env = environment(**arguments, PATH=path, HOME=self.env["TMPDIR"], TMPDIR=self.env["TMPDIR"])
        env["PIP_COMPILE"] = "0"  # Most modules never run here. Those that do are compiled below.
        can_build = "import ensurepip, tomllib"
        found = subprocess.run(["python3", "-c", can_build], env=env, capture_output=True, **self.user)
        need(found.returncode == 0, "the system has no Python 3.11+ with venv for an unprivileged user")
        env |= installed.downloaded(shutil.which("python3", path=path))
        run(*self.command("RUN"), cwd=source, env=env, **self.user)
        run(
            "python",
            "-c",
            "import turngate.cli, turngate.runtime.commands, turngate.server.serve",
            **self.options(),
        )
        self.files = installed.package_files(source / "app")
        shutil.rmtree(source)
        run("chmod", "-R", "a-w", self.root / "opt", self.workdir)

    def options(self, **env):
        return {"cwd": self.workdir, "env": {**self.env, **env}, **self.user}

    def serving(self, port, **env):
        command = self.command("ENTRYPOINT") + self.command("CMD")
        return serving(command, port, self.root / "log", **self.options(TURNGATE_PORT=str(port), **env))

    def health(self, port, **env):
        options = self.options(TURNGATE_PORT=str(port), **env)
        return subprocess.run(self.command("HEALTHCHECK .* CMD"), capture_output=True, text=True, **options)


@pytest.fixture(scope="module")
def image():
    need(shutil.which("tini", path=os.defpath), "tini is not installed")
    with tempfile.TemporaryDirectory(prefix="turngate-image-") as root:
        image = Image(Path(root))
        image.install()
        yield image


def test_the_install_step_leaves_turngate_with_postgresql_and_no_build_tools(image):
    venv = image.root / "opt" / "turngate"
    assert installed.installed_files(venv) == image.files
    packages = {path.name for path in venv.glob("lib/*/site-packages/*")}
    assert {"asyncpg", "acp"} <= packages
    assert not packages & {"pip", "hatchling", "pytest"}


async def test_the_entry_point_makes_a_key_serves_a_turn_and_stops_on_sigterm(image):
    port = free_port()
    async with image.serving(port) as url:
        assert image.health(port).returncode == 0
        key_file = image.root / "data" / "operator.key"
        assert str(key_file) in (image.root / "log").read_text()
        await installed.check_a_tool_turn(url, key_file.read_text())
    stopped = image.health(port)
    assert stopped.returncode == 1
    assert stopped.stderr.startswith("not ready: ")


async def test_the_health_check_needs_no_key_host_name_or_proxy(image):
    port, secret = free_port(), image.root / "api_keys"
    secret.write_text("a-key-from-a-mounted-file\n")
    secret.chmod(0o444)
    env = {
        "TURNGATE_AUTH__API_KEYS_FILE": str(secret),
        "TURNGATE_AUTH__ALLOWED_HOSTS": "agents.example",
        "TURNGATE_ROOT_PATH": "/agents",
    }
    async with image.serving(port, **env):
        assert image.health(port, http_proxy=f"http://127.0.0.1:{free_port()}", **env).returncode == 0
