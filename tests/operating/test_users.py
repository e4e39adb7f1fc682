"""Exporting and erasing a user."""

import asyncio
import base64
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime, timedelta

import apsw
import asyncpg

from tests.cluster.nodes import Nodes, waiting_turn
from tests.support.gateway import KEY
from tests.support.refusals import refused
from tests.support.waiting import until
from turngate.client import Client
from turngate.sessions.search.terms import message_terms

USER = "org/änn@example.com"
WORDS = ("xylophonist", "marzipanic", "quokkalike", "snorkelled", "tangerinish", "contextword", "fleetingly")
SAID, TITLE, COMMENT, SCHEDULED, IN_FILE, CONTEXT, EPHEMERAL = WORDS
FILE = f"{IN_FILE}\n".encode() * 60_000


async def fill(gateway, client):
    session = await client.create_session(owner=USER, title=TITLE, attributes={"tenant": "acme"})
    await session.upload(FILE, filename="notes.txt")
    turn = await session.ask(f"I am a {SAID}", context=CONTEXT)
    await session.rate(turn.turn_id, "down", comment=COMMENT)
    await session.fork()
    await session.start_turn(SCHEDULED, run_at=datetime.now(UTC) + timedelta(days=1))
    await (await client.create_session(owner=USER, ephemeral=True)).ask(EPHEMERAL)
    await waiting_turn(gateway, owner=USER)
    await (await client.create_session(owner="bob")).ask("bystander")


async def exported(client):
    records = defaultdict(list)
    async for record in client.export_user(USER):
        records[record["type"]].append(record.get(record["type"]))
    return records


def everything_stored(gateway, request):
    files = b"".join(path.read_bytes() for path in gateway.data_dir.rglob("*") if path.is_file())
    if url := gateway.config.get("database_url"):
        return files + request.getfixturevalue("postgres").run("pg_dump", url).encode()
    return files


async def test_an_export_has_everything_and_an_erasure_leaves_nothing(gateway, request):
    async with Client(gateway.url, KEY) as client:
        await fill(gateway, client)
        token = await gateway.token(USER)
        records = await exported(client)
        assert [len(records[kind]) for kind in ("user", "session", "file", "usage", "end")] == [1, 4, 2, 2, 1]
        assert b"".join(base64.b64decode(chunk["base64"]) for chunk in records["fileData"]) == FILE * 2
        assert [word for word in (*WORDS, "bystander") if word not in str(records)] == [IN_FILE, "bystander"]

        async def hits(word):
            return len([each async for each in client.sessions(q=word)])

        await until(lambda: hits(SAID))
        terms = [term for word in WORDS for term in message_terms(word)]
        await until(lambda: terms[0].encode() in everything_stored(gateway, request))
        async with gateway.socket(records["session"][0]["id"], token=token) as socket:
            await client.erase_user(USER)
            await socket.wait(lambda: socket.close_code)

        refused(await gateway.request("GET", "/v1/sessions", token=token), 401, "unauthenticated")
        assert list(await exported(client)) == ["user", "end"]
        assert (await hits(SAID), await hits("bystander")) == (0, 1)
        by_owner = await client.usage_summary("owner")
        assert [(group.key, group.turns) for group in by_owner] == [("bob", 1), (None, 3)]
        acme, _ = await client.usage_summary("attributes.tenant")
        assert acme.total_tokens == records["usage"][0]["totalTokens"]

        forms = [form for word in WORDS for form in (word.encode(), word.encode().hex().encode())]
        forms += [term.encode() for term in terms]

        async def is_clean():
            stored = await asyncio.to_thread(everything_stored, gateway, request)
            return not any(form in stored for form in forms)

        await until(is_clean)
        if "database_url" in gateway.config:
            await until(lambda: USER.encode() not in everything_stored(gateway, request))
        token = await gateway.token(USER)
        await gateway.create(token=token)
        await client.erase_user(USER)
        refused(await gateway.request("GET", "/v1/sessions", token=token), 401, "unauthenticated")


async def test_an_erasure_that_a_kill_cut_short_is_finished_at_the_next_start(start_gateway):
    gateway = start_gateway({"auth": {"api_keys": [KEY]}})
    await gateway.turn((await gateway.create(owner="ann"))["id"], "hello")
    await asyncio.gather(*(gateway.create(owner="ann") for _ in range(20)))
    gateway.stop()
    run_sql(gateway, "INSERT INTO revocations (owner, generation) VALUES ('ann', 3)")  # As format 1 has it.
    # This makes the store refuse to delete the last sessions, so the kill comes half-way on any machine.
    hold = "WHEN (SELECT count(*) FROM sessions) < 10 BEGIN SELECT RAISE(ABORT, 'held'); END"
    run_sql(gateway, f"CREATE TRIGGER hold BEFORE DELETE ON sessions {hold}")
    gateway.start()
    erasing = asyncio.create_task(gateway.request("DELETE", "/v1/users/ann"))
    await until(lambda: run_sql(gateway, "SELECT count(*) FROM sessions") == [(9,)])
    gateway.kill()
    await asyncio.gather(erasing, return_exceptions=True)
    run_sql(gateway, "DROP TRIGGER hold")
    gateway.start()

    await until(lambda: run_sql(gateway, "SELECT erasing, owner = 'ann' FROM revocations") == [(0, 0)])
    assert run_sql(gateway, "SELECT generation FROM revocations") == [(4,)]
    assert run_sql(gateway, "SELECT count(*) FROM sessions") == [(0,)]
    assert [entry["owner"] for entry in (await gateway.get("/v1/usage"))["usage"]] == [None]


async def test_a_session_that_is_stored_just_after_an_erasure_does_not_stay(start_gateway, postgres):
    url = postgres.new_database()
    gateway = start_gateway({"auth": {"api_keys": [KEY]}, "database_url": url})
    token, blocker = await gateway.token("ann"), await asyncpg.connect(url)
    await blocker.execute("BEGIN; LOCK turngate.sessions IN SHARE MODE")
    creating = asyncio.create_task(gateway.request("POST", "/v1/sessions", {"title": TITLE}, token=token))
    waiting = "SELECT 1 FROM pg_locks WHERE relation = 'turngate.sessions'::regclass AND NOT granted"
    await until(lambda: blocker.fetch(waiting))
    await gateway.ok("DELETE", "/v1/users/ann")
    await blocker.close()

    refused(await creating, 401, "unauthenticated")
    assert (await gateway.get("/v1/sessions"))["sessions"] == []
    assert postgres.sql(url, "SELECT owner FROM turngate.holdings") == ""


def run_sql(gateway, statement):
    with closing(apsw.Connection(str(gateway.data_dir / "store.db"))) as connection:
        connection.set_busy_timeout(10_000)
        return connection.execute(statement).fetchall()


async def test_one_node_exports_and_erases_what_another_holds_and_what_a_dead_one_held(tmp_path, postgres):
    with Nodes(tmp_path, postgres) as nodes:
        here, there, dying = nodes.start(), nodes.start(), nodes.start()
        async with Client(there.url, KEY) as client:
            await fill(there, client)
        await waiting_turn(dying, owner=USER)
        dying.kill()
        async with Client(here.url, KEY) as client:
            records = await exported(client)
            assert len(records["session"]) == 5
            assert EPHEMERAL in str(records["message"])
            await client.erase_user(USER)
            assert [each.owner async for each in client.sessions()] == ["bob"]
            assert {entry.owner async for entry in client.usage()} == {"bob", None}
