"""Moving a SQLite store into PostgreSQL."""

from contextlib import closing

import apsw
import pytest

from tests.store.samples import create, frames, queue, queued, read_all, used
from turngate.protocol.errors import StartupError
from turngate.store.base import Batch, FolderInUseError
from turngate.store.move import move_to_postgres

OWNER = "a\0nn"


@pytest.fixture
async def source(open_store):
    store = await open_store()
    for name in ("a", "deleted", "b"):
        records = {f"m/{n}": bytes([n % 256]) for n in range(1100)}
        await create(
            store,
            name,
            key=name,
            log=frames(1, 500, 200),
            records=records,
            owner=OWNER,
            tags=(name,),
            open=name == "a",
            due_at=None if name == "a" else 1900000000.125,
        )
        await store.sessions.commit([Batch(name, 1, 501, frames(501, 1), usage=[used(name, 5, owner=OWNER)])])
        await store.sessions.write_file(name, f"file of {name}", [("0", b"\0\xff")])
        await queue(store, name, f"webhook of {name}", owner=OWNER)
    await store.sessions.delete("deleted")
    await store.tokens.revoke(OWNER)
    return store


async def everything(store):
    return [
        [
            (await read_all(store, name), await store.sessions.scan(name, "", limit=9999))
            for name in ("a", "deleted", "b")
        ],
        [await store.index.summaries(owner=OWNER, tags=tags, past=None, limit=9) for tags in ([], ["b"])],
        (await store.sessions.read_file("b", "file of b", "0")).hex(),
        await store.index.created_with("b"),
        await store.index.orphans("", 9),
        await store.index.due(2e9, (0, ""), 9),
        await store.usage.totals(OWNER, 0),
        await store.usage.ledger(None, 0, 9),
        await store.tokens.secret(),
        await queued(store),
        await store.tokens.revocations([OWNER]),
    ]


async def test_everything_moves_once_and_carries_on(source, open_store, database_url, tmp_path):
    before = await everything(source)
    await source.close()
    assert await move_to_postgres(tmp_path / "data", database_url) == 2
    with pytest.raises(StartupError, match="already holds"):
        await move_to_postgres(tmp_path / "data", database_url)
    moved = await open_store(database_url)
    assert await everything(moved) == await everything(await open_store()) == before
    batch = Batch("a", await moved.sessions.acquire("a"), 502, frames(502, 1), usage=[used("later", 1)])
    assert await moved.sessions.commit([batch]) == set()
    assert [(position, row.turn_id) for position, row in await moved.usage.ledger(None, 3, 9)] == [
        (4, "later")
    ]
    await create(moved, "new")
    assert await read_all(moved, "new") == []


async def test_a_damaged_source_moves_nothing(source, open_store, database_url, tmp_path):
    secret = await source.tokens.secret()
    await source.close()
    with closing(apsw.Connection(str(tmp_path / "data/store.db"))) as connection, connection:
        connection.execute("UPDATE records SET value = zeroblob(40) WHERE key = 'm/999'")
    with pytest.raises(StartupError, match="nothing was moved"):
        await move_to_postgres(tmp_path / "data", database_url)
    target = await open_store(database_url)
    assert await target.index.summaries(owner=None, tags=[], past=None, limit=9) == []
    assert await target.tokens.secret() != secret


async def test_a_store_in_use_at_either_end_or_a_missing_one_is_refused(
    source, open_store, database_url, tmp_path
):
    with pytest.raises(StartupError, match="no store in"):
        await move_to_postgres(tmp_path / "typo", database_url)
    with pytest.raises(FolderInUseError):
        await move_to_postgres(tmp_path / "data", database_url)
    await source.close()
    await open_store(database_url)
    with pytest.raises(StartupError, match="stop it first"):
        await move_to_postgres(tmp_path / "data", database_url)
