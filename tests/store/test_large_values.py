"""SQLite keeps a large frame or record in pieces. Its batch is still stored whole or not at all."""

import asyncio
import threading
from unittest.mock import AsyncMock

import pytest

from tests.store.samples import ALL, create, frames, read_all
from tests.store.test_sqlite import sql
from tests.support.waiting import until
from turngate.protocol.errors import StartupError
from turngate.store.base import Batch, DamagedError
from turngate.store.factory import inspect_store
from turngate.store.sqlite import checkpoints, copies, sweeper, syncer
from turngate.store.sqlite.large_values import PIECE_BYTES, LargeValues

LARGE, OTHER = (b'"%b"' % (letters * (PIECE_BYTES // 2)) for letters in (b"abcde", b"vwxyz"))
PIECES = 3
"""Of each."""


@pytest.fixture
async def store(monkeypatch, open_store):
    monkeypatch.setattr(sweeper, "SWEEP_INTERVAL", 0.02)
    return await open_store()


@pytest.fixture
def rows(tmp_path):
    """How many pieces and loose values there are."""
    query = "SELECT (SELECT count(*) FROM value_pieces), (SELECT count(*) FROM loose_values)"
    return lambda: sql(tmp_path / "data", query)[0]


@pytest.fixture
def halfway(store, monkeypatch):
    """Starts a commit, and holds it after its first piece until the event that it gives is set."""
    checkpointer, reached, go_on = store._database.checkpoints, asyncio.Event(), asyncio.Event()
    idle, calls = checkpointer.idle, []

    async def held():
        calls.append(None)
        if len(calls) == 2:
            reached.set()
            await go_on.wait()
        await idle()

    async def start(batch):
        monkeypatch.setattr(checkpointer, "idle", held)
        committing = asyncio.create_task(store.sessions.commit([batch]))
        await reached.wait()
        return committing, go_on

    return start


async def test_every_reader_gets_the_whole_value(store, rows, tmp_path):
    log = [*frames(1, 2), LARGE, OTHER, *frames(5, 1)]
    await create(store, "s", log=log[:1], records={"config": LARGE})
    await store.sessions.commit([Batch("s", 1, 2, log[1:2])])
    for _ in range(2):  # Repeating a commit is harmless.
        await store.sessions.commit([Batch("s", 1, 3, log[2:], records={"a/1": b"1", "a/2": OTHER})])
    await until(lambda: rows() == (4 * PIECES, 0))
    assert await read_all(store, "s") == log
    assert await store.sessions.read("s", 1, ALL, PIECE_BYTES) == log[1:3]
    assert await store.sessions.scan("s", "a/", limit=9) == [("a/1", b"1"), ("a/2", OTHER)]
    assert (await store.sessions.snapshot("s", ["config"])).records == {"config": LARGE}
    assert [found async for found in store.every_record("config")] == [("s", LARGE)]
    tables = {table.name: list(table.rows) for table in await store.export()}
    assert b"\n".join(row[3] for row in tables["log"]) == b"\n".join(log)
    assert {row[1]: row[2] for row in tables["records"]} == {"config": LARGE, "a/1": b"1", "a/2": OTHER}
    await store.close()
    assert copies.verify(tmp_path / "data" / "store.db") == 1


async def test_others_commit_meanwhile_and_nothing_shows_before_the_end(store, halfway, rows):
    for name in ("s", "other"):
        await create(store, name)
    committing, go_on = await halfway(Batch("s", 1, 1, [LARGE], records={"state": b"1"}))
    assert await store.sessions.commit([Batch("other", 1, 1, frames(1, 1))]) == set()
    await store._sweeper.sweep(0)
    assert rows() == (1, 1)
    assert (await read_all(store, "s"), await store.sessions.get("s", "state")) == ([], None)
    go_on.set()
    assert await committing == set()
    assert (await read_all(store, "s"), await store.sessions.get("s", "state")) == ([LARGE], b"1")


@pytest.mark.parametrize("mishap", ["taken", "deleted", "restarted"])
async def test_a_commit_that_never_comes_leaves_nothing(store, open_store, halfway, rows, mishap):
    await create(store, "s")
    committing, go_on = await halfway(Batch("s", 1, 1, [LARGE]))
    if mishap == "restarted":
        await store.close()
        committing.cancel()
        assert rows() == (1, 1)
        store = await open_store()
    else:
        await (store.sessions.acquire if mishap == "taken" else store.sessions.delete)("s")
        go_on.set()
        assert await committing == {"s"}
    await until(lambda: rows() == (0, 0))
    assert await read_all(store, "s") == []


async def test_pieces_go_with_their_row(store, rows):
    await create(store, "s", log=[LARGE], records=dict.fromkeys(("dropped", "replaced", "kept"), LARGE))
    await store.sessions.commit([Batch("s", 1, 2, drop=["dropped"], records={"replaced": b"1"})])
    await until(lambda: rows() == (2 * PIECES, 0))
    assert await store.sessions.get("s", "kept") == LARGE
    await store.sessions.delete("s")
    await until(lambda: rows() == (0, 0))


async def test_a_read_that_has_begun_outlasts_the_drop_of_its_record(store, rows, monkeypatch):
    await create(store, "s", records={"a": LARGE})
    read = LargeValues._read

    async def after_a_drop(*arguments):
        await store.sessions.commit([Batch("s", 1, 1, drop=["a"])])
        await store._sweeper.sweep(0)
        return await read(*arguments)

    monkeypatch.setattr(LargeValues, "_read", after_a_drop)
    assert await store.sessions.get("s", "a") == LARGE
    await until(lambda: rows() == (0, 0))


@pytest.mark.parametrize("scanner", ["gateway", "doctor"])
async def test_a_scan_finds_a_record_that_is_replaced_meanwhile(store, rows, tmp_path, scanner):
    await create(store, "a", records={"config": b"1"})
    await create(store, "b", records={"config": LARGE})
    async with inspect_store(tmp_path / "data", None) as inspection:
        records = (store if scanner == "gateway" else inspection).every_record("config")
        assert await anext(records) == ("a", b"1")
        await store.sessions.commit([Batch("b", 1, 1, records={"config": OTHER})])
        await until(lambda: rows() == (PIECES, 0))
        assert [(name, value in (LARGE, OTHER)) async for name, value in records] == [("b", True)]


async def test_a_large_commit_goes_on_beside_a_checkpoint_that_takes_too_long(store, monkeypatch):
    reached, go_on = threading.Event(), threading.Event()
    await create(store, "s")
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "sync_file", lambda descriptor: (reached.set(), go_on.wait()))
        try:
            store._database.checkpoints.wipe_soon()
            await until(reached.is_set)
            patch.setattr(syncer, "DISK_WAIT", 0.01)
            patch.setattr(checkpoints, "wait_for_disk", wait := AsyncMock(wraps=syncer.wait_for_disk))
            assert await store.sessions.commit([Batch("s", 1, 1, [LARGE])]) == set()
            assert wait.await_count == 1 < PIECES
        finally:
            go_on.set()
    assert await read_all(store, "s") == [LARGE]


async def test_a_missing_piece_is_damage(store, tmp_path):
    await create(store, "s", log=[LARGE])
    await store._database.execute("DELETE FROM value_pieces WHERE start = $1", PIECE_BYTES)
    with pytest.raises(DamagedError):
        await read_all(store, "s")
    await store.close()
    with pytest.raises(StartupError, match="session s is damaged"):
        copies.verify(tmp_path / "data" / "store.db")
