"""The code of the guides "Inside your FastAPI app" and "Testing your assistant"."""

import os
import shlex
import subprocess
import sys
import tomllib

from tests.support.gateway import Gateway
from tests.support.manual import blocks

GUIDE = "docs/guides/fastapi.md"
MOUNTED = """
from fastapi.testclient import TestClient
from main import app

def test_mounted():
    with TestClient(app) as browser:
        headers = {"Authorization": "Bearer " + browser.post("/token").json()["token"]}
        assert browser.post("/agents/v1/sessions", headers=headers).json()["owner"] == "ann"
"""


async def test_the_app_is_served(tmp_path):
    (tmp_path / "myapp.py").write_text(blocks(GUIDE, "python")[0])
    _, _, *args = shlex.split(blocks(GUIDE, "sh")[0])
    with Gateway(tmp_path, tomllib.loads(blocks(GUIDE, "toml")[0]), args=args) as gateway:
        session_id = (await gateway.create(token=await gateway.token("ann")))["id"]
        assert (await gateway.turn(session_id, '/call refund {"sum": 5}'))["text"] == "ann got 5 back."
        await gateway.turn(session_id, '/call refund {"sum": 500}', wait=False)
        assert [request["kind"] for request in await gateway.pending(session_id)] == ["permission"]


def test_the_app_is_mounted_and_the_tests_pass(tmp_path):
    myapp, main = blocks(GUIDE, "python")
    tests = "\n\n".join([*blocks("docs/guides/testing.md", "python"), MOUNTED])
    files = {
        "myapp.py": myapp,
        "main.py": main,
        "turngate.toml": blocks(GUIDE, "toml")[0],
        "test_it.py": tests,
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    command = [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload", "-p", "asyncio"]
    env = {"PATH": os.environ["PATH"]}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
    assert "3 passed" in done.stdout, done.stdout + done.stderr
