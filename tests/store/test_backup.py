"""`back_up` and `restore`, between both databases, and the files that they refuse."""

import os
import shutil
import time
from contextlib import closing

import apsw
import pytest

from tests.store.released.make import FOLDER
from tests.store.samples import create, frames, queue, queued, read_all, used
from turngate.access.caller import Caller
from turngate.access.tokens import Tokens
from turngate.protocol.errors import StartupError, TurngateError
from turngate.store.backup import back_up, restore
from turngate.store.base import Batch

OWNER = "a\0\\n\tnn"


async def fill(store):
    await create(
        store,
        "s",
        log=frames(1, 400, 200),
        records={"k": b"\0\xff"},
        owner=OWNER,
        tags=("t",),
        open=True,
        due_at=1900000000.125,
    )
    await store.sessions.commit([Batch("s", 1, 401, frames(401, 2), usage=[used("t", 5, owner=OWNER)])])
    await create(store, "deleted", log=frames(1, 2))
    for session_id in ("s", "deleted"):
        await store.sessions.write_file(session_id, f"file of {session_id}", [("0", b"\0\\\xff")])
    await queue(store, "deleted", "webhook", owner=OWNER)
    await store.sessions.delete("deleted")
    await store.tokens.revoke(OWNER)


async def contents(store):
    return [
        await read_all(store, "s"),
        await store.sessions.get("s", "k"),
        (await store.sessions.read_file("s", "file of s", "0")).hex(),
        await store.index.summaries(owner=OWNER, tags=["t"], past=None, limit=9),
        await store.usage.totals(OWNER, 0),
        await store.usage.ledger(None, 0, 9),
        await store.tokens.revocations([OWNER]),
        await queued(store),
        [backlog.size for backlog in (await store.webhooks.backlogs()).values()],
    ]


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "pg_dump"])
async def test_a_live_store_comes_back_whole_with_a_new_secret(
    kind, request, open_store, tmp_path, monkeypatch
):
    postgres = None if kind == "sqlite" else request.getfixturevalue("postgres")
    url, file = postgres and postgres.new_database(), tmp_path / "backup"
    store = await open_store(url)
    await fill(store)
    if kind == "pg_dump":
        postgres.run("pg_dump", "--format=custom", "--schema=turngate", "--file=backup", url)
        shutil.copy(postgres.folder / "backup", file)
        monkeypatch.setenv("PATH", str(postgres.programs))
    else:
        assert await back_up(tmp_path / "data", url, file) == 1
        assert file.stat().st_mode & 0o777 == 0o600
    before, secret = await contents(store), await store.tokens.secret()
    await store.sessions.commit([Batch("s", 1, 403, frames(403, 1), usage=[used("lost", 1)])])
    ((lost_position, _),) = await store.usage.ledger(None, 1, 9)
    with pytest.raises(StartupError, match=r"another gateway|already holds"):
        await restore(tmp_path / "data", url, file)
    await store.close()

    url = postgres and postgres.new_database()
    sessions, replaced = await restore(tmp_path / "data", url, file)
    assert (sessions, bool(replaced and (replaced / "store.db").exists())) == (1, kind == "sqlite")
    store = await open_store(url)
    assert await contents(store) == before
    assert await store.tokens.secret() != secret
    assert (await store.sessions.snapshot("s", [])).rollbacks.restores == 1

    epoch, far = await store.sessions.acquire("s"), 2**51
    batch = Batch("s", epoch, far, frames(far, 1), usage=[used("new", 1)], after_gap=True)
    for _ in range(2):
        assert await store.sessions.commit([batch]) == set()
    assert await store.sessions.read("s", 400, 9, 9999) == frames(401, 2)
    assert await store.sessions.read("s", far - 1, 9, 9999) == frames(far, 1)
    assert [row.turn_id for _, row in await store.usage.ledger(None, 1, 9)] == ["new"]
    with pytest.raises(TurngateError, match="a restore lost that entry"):
        await store.usage.ledger(None, lost_position, 9)


async def test_a_backup_of_format_1_restores(open_store, tmp_path):
    sessions, _ = await restore(tmp_path / "data", None, FOLDER / "format-1/store.db")
    store = await open_store()
    summaries = await store.index.summaries(owner=None, tags=[], past=None, limit=9)
    assert len(summaries) == sessions >= 3
    assert all([await read_all(store, summary.id) for summary in summaries])


def change(file, statement):
    with closing(apsw.Connection(str(file))) as sql:
        sql.execute(statement)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda file: os.truncate(file, 0), "not a Turngate store"),
        (lambda file: os.truncate(file, file.stat().st_size - 4096), "damaged"),
        (lambda file: file.write_text("sessions = 3\n" * 99), "not a store"),
        (lambda file: change(file, "UPDATE records SET value = zeroblob(40)"), "session s is damaged"),
        (lambda file: change(file, "UPDATE journal SET entries = zeroblob(40)"), "damaged"),
        (lambda file: change(file, "PRAGMA user_version = 99"), "format 99"),
        (lambda file: file.unlink(), "No such file"),
    ],
    ids=["empty", "truncated", "text", "record", "journal", "newer", "missing"],
)
@pytest.mark.usefixtures("no_sweeps")
async def test_a_bad_backup_is_refused_and_the_store_is_left_alone(open_store, tmp_path, spoil, words):
    store, folder, file = await open_store(), tmp_path / "data", tmp_path / "backup"
    await fill(store)
    await back_up(folder, None, file)
    await store.close()
    spoil(file)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(StartupError, match=f"nothing was restored.*{words}"):
        await restore(folder, None, file)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


async def test_a_backup_replaces_no_file_and_a_failed_one_leaves_none(open_store, tmp_path):
    store, folder, file = await open_store(), tmp_path / "data", tmp_path / "backup"
    await fill(store)
    await store.close()
    file.write_text("good")
    with pytest.raises(StartupError, match="never replaces"):
        await back_up(folder, None, file)
    change(folder / "store.db", "UPDATE records SET value = zeroblob(40)")
    with pytest.raises(StartupError, match="session s is damaged"):
        await back_up(folder, None, tmp_path / "second")
    assert (file.read_text(), sorted(os.listdir(tmp_path))) == ("good", ["backup", "data"])


async def test_a_restore_voids_the_jwts_that_were_issued_before_it(open_store, tmp_path):
    await restore(tmp_path / "data", None, FOLDER / "format-1/store.db")
    store = await open_store()
    tokens, now = Tokens(store, await store.tokens.secret()), int(time.time())
    with pytest.raises(TurngateError, match="before the store was restored"):
        await tokens.check_current(Caller("zoe", issued_at=now - 600))
    for issued_at in (now, 0):  # A JWT with no `iat` would otherwise be refused for ever.
        await tokens.check_current(Caller("zoe", issued_at=issued_at))
