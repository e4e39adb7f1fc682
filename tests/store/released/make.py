"""Adds a store of the current format to this folder, written by the real gateway.

    .venv/bin/python -m tests.store.released.make sqlite|postgres [NAME]

Run it when a migration or a change to `sessions/machine/records.py` is released, and commit the new folder:
`test_released_stores.py` opens every one. NAME is `format-N` or `postgres-format-N` by default. An earlier
store is never made again, since it stands for the data that people already have.
"""

import asyncio
import json
import re
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.chat import TOOLS, Chat, configuration
from tests.support.gateway import KEY, Gateway
from tests.support.postgres import Postgres
from tests.support.provider import Call, Provider, Reasoning, Text, Usage
from turngate.store.postgres import migrations as postgres_migrations
from turngate.store.sqlite import migrations as sqlite_migrations

FOLDER = Path(__file__).parent
CURRENT = {
    "sqlite": f"format-{len(sqlite_migrations.MIGRATIONS)}",
    "postgres": f"postgres-format-{len(postgres_migrations.MIGRATIONS)}",
}
NO_DEADLINES = dict.fromkeys(("tool_timeout", "permission_timeout", "turn_timeout"), 30 * 365 * 86400)


async def snapshot(gateway, ids):
    """All that the API shows of the named sessions."""
    shown = {"usage": (await gateway.get("/v1/usage"))["usage"]}
    for name, session_id in ids.items():
        chat = Chat(gateway, None, session_id)
        shown[name] = {
            "session": await chat.get(),
            "messages": await chat.messages(),
            "events": await chat.events(),
        }
    return shown


async def fill(gateway, provider):
    settings = {"owner": "ann", "systemPrompt": "Be terse.", "title": "Oslo ☃", "metadata": {"team": "red"}}
    finished = Chat(gateway, provider, (await gateway.create(tools=TOOLS, **settings))["id"])
    await finished.say("Hello", Reasoning("hm"), Text("Hej", " då"), Usage(30, 4, 8), idempotencyKey="hello")
    permission = await finished.ask("pay", {"euros": 5})
    await finished.call("permission/respond", requestId=permission["requestId"], decision="allow_always")
    (request,) = await gateway.pending(finished.id)
    await finished.call("tool/respond", requestId=request["requestId"], content="paid", details={"n": 1})
    await finished.ended(request["turnId"])
    fork = await finished.fork(beforeTurnId=request["turnId"])

    waiting = Chat(gateway, provider, (await gateway.create(tools=TOOLS, owner="bob"))["id"])
    provider.reply("Clicking.", Call("click", {"x": 1}))
    await waiting.start("Click it")
    (request,) = await gateway.pending(waiting.id)
    await waiting.call("tool/claim", requestId=request["requestId"], claimKey="the-claim")
    await waiting.call("turn/steer", input="Gently")
    await waiting.queue("And then?")
    return await snapshot(gateway, {"finished": finished.id, "fork": fork.id, "waiting": waiting.id})


def on_postgres(config, database_url):
    return {**config, "database_url": database_url, "auth": {"api_keys": [KEY]}}


def fill_and_kill(folder, provider, config):
    """A kill leaves frames in SQLite's journal, and sessions held by a node in PostgreSQL."""
    with Gateway(folder, config) as gateway:
        shown = asyncio.run(fill(gateway, provider))
        gateway.kill()
    return shown


def main(kind, name=None):
    target = FOLDER / (name or CURRENT[kind])
    if target.exists():
        sys.exit(f"{target} exists, and must stay as it is; give another name")
    with TemporaryDirectory() as folder, Provider() as provider:
        config = configuration(provider, **NO_DEADLINES, lease=1)
        if kind == "sqlite":
            shown = fill_and_kill(folder, provider, config)
            target.mkdir()
            with closing(sqlite3.connect(Path(folder, "data/store.db"))) as store:
                store.execute("VACUUM INTO ?", [str(target / "store.db")])
        else:
            with Postgres() as postgres:
                shown = fill_and_kill(folder, provider, on_postgres(config, url := postgres.new_database()))
                dump = postgres.run("pg_dump", "--schema=turngate", "--no-owner", url)
            target.mkdir()
            # Older versions of psql do not know these lines.
            (target / "store.sql").write_text(re.sub(r"(?m)^\\(un)?restrict .*\n?", "", dump) + "\n")
    (target / "shown.json").write_text(json.dumps(shown, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
