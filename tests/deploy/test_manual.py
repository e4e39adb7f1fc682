"""The procedures of the guides for operators, run from their own text."""

import asyncio
import os
import re
import shlex
import signal
import sys
from pathlib import Path

import httpx
import pytest

from tests.packaging.installed import check_a_tool_turn, environment, run, serving
from tests.support import manual
from tests.support.gateway import KEY
from tests.support.ports import free_port
from tests.support.postgres import Postgres
from tests.support.waiting import PATIENCE

BACKUP_PAGE = "docs/guides/backup.md"
AUTH = {"auth": {"api_keys": [KEY]}}


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as postgres:
        yield postgres


async def shell(script, folder, **variables):
    path = os.pathsep.join(map(str, [Path(sys.executable).parent, os.defpath]))
    await asyncio.to_thread(run, "sh", "-ec", script, cwd=folder, env=environment(PATH=path, **variables))


class Conversation:
    """A user's session with one turn in it, which a copy of the store must be able to carry on."""

    async def begin(self, gateway):
        self.token = await gateway.token("ann")
        self.id = (await gateway.create(token=self.token))["id"]
        await gateway.turn(self.id, "kept")
        self.events = await gateway.events(self.id)
        return self

    async def check(self, gateway, *, restored=False):
        events = await gateway.events(self.id)
        if restored:
            assert events.pop()["method"] == "session/rolledBack"
            self.token = await gateway.token("ann")
        assert events == self.events
        await gateway.turn(self.id, "new", token=self.token)
        texts = [message["content"] for message in await gateway.messages(self.id)]
        assert texts == ["kept", "kept", "new", "new"]
        assert (await gateway.turn((await gateway.create())["id"], "other"))["text"] == "other"


async def test_a_sqlite_backup_taken_under_writes_is_restored(start_gateway):
    backup, restore = manual.blocks(BACKUP_PAGE, "sh")
    gateway = start_gateway(AUTH, args=["--data-dir", ".turngate"])
    conversation, busy = await Conversation().begin(gateway), await gateway.create()
    copying = asyncio.create_task(shell(backup, gateway.folder))
    while not copying.done():
        assert (await gateway.turn(busy["id"], "word " * 20))["stopReason"] == "completed"
    await copying
    assert (gateway.folder / backup.split()[-1]).stat().st_mode & 0o077 == 0
    await gateway.turn(conversation.id, "after the backup")
    ahead = len(await gateway.events(conversation.id))
    gateway.kill()

    await shell(restore, gateway.folder)
    gateway.start()
    async with gateway.socket(conversation.id, after=ahead) as socket:
        assert await socket.closed() == 4409
    await conversation.check(gateway, restored=True)


async def test_a_postgresql_backup_of_a_running_node_is_restored(start_gateway, postgres):
    backup, restore = manual.blocks(BACKUP_PAGE, "sh")
    old, new = postgres.new_database(), postgres.new_database()
    config = {**AUTH, "node_url": f"http://127.0.0.1:{(port := free_port())}"}
    gateway = start_gateway({**config, "database_url": old}, port=port)
    conversation = await Conversation().begin(gateway)
    await shell(backup, gateway.folder, TURNGATE_DATABASE_URL=old)
    await gateway.turn(conversation.id, "after the backup")
    gateway.stop()

    await shell(restore, gateway.folder, TURNGATE_DATABASE_URL=new)
    await conversation.check(start_gateway({**config, "database_url": new}, port=port), restored=True)


async def test_a_store_moves_to_postgresql_with_its_sessions_and_tokens(start_gateway, postgres):
    move = manual.blocks("docs/guides/cluster.md", "sh", after="## Moving from SQLite")[0]
    gateway, url = start_gateway(AUTH, args=["--data-dir", ".turngate"]), postgres.new_database()
    conversation = await Conversation().begin(gateway)
    gateway.stop()
    await shell(move, gateway.folder, TURNGATE_DATABASE_URL=url)
    await conversation.check(start_gateway({**AUTH, "database_url": url}))


async def test_the_mounted_app_serves_a_turn_and_stops_with_a_stream_open(tmp_path):
    page, heading, port = "docs/guides/fastapi.md", "## Mounting", free_port()
    (tmp_path / "myapp.py").write_text(manual.blocks(page, "python")[0])
    (tmp_path / "main.py").write_text(manual.blocks(page, "python", after=heading)[0])
    command = [sys.executable, "-m", *shlex.split(manual.blocks(page, "sh", after=heading)[0])]
    options = {"cwd": tmp_path, "env": environment(TURNGATE_AUTH__API_KEYS=KEY)}
    async with (
        httpx.AsyncClient(headers={"Authorization": f"Bearer {KEY}"}, timeout=PATIENCE) as http,
        # uvicorn ends by raising the signal that stopped it.
        serving(
            [*command, "--port", str(port)], port, tmp_path / "log", "/agents", -signal.SIGTERM, **options
        ) as url,
    ):
        await check_a_tool_turn(url, KEY)
        events = f"{url}/v1/sessions/{(await http.post(f'{url}/v1/sessions')).json()['id']}/events"
        request = http.build_request("GET", events, headers={"Accept": "text/event-stream"})
        assert (await http.send(request, stream=True)).status_code == 200
    assert "Application shutdown complete" in (tmp_path / "log").read_text()


async def test_every_metric_is_listed(gateway):
    await gateway.turn((await gateway.create())["id"], "hello")
    served = re.findall(r"^# TYPE (turngate_\w+)", (await gateway.request("GET", "/metrics")).text, re.M)
    listed = re.findall(r"^\| `(turngate_\w+)`", manual.read("docs/guides/monitoring.md"), re.M)
    assert {name for name in served if not name.endswith("_created")} == set(listed)
