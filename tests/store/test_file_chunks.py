"""Files in both stores: who can read them, and when they go."""

from contextlib import closing

import apsw
import pytest

from tests.store.samples import create
from turngate.store.base import Batch, SessionGoneError, SessionSummary

CHUNKS = [("a", b"first" * 9000), ("b", memoryview(b"\0second"))]


async def fork(store, session_id, source, ephemeral=False):
    summary = SessionSummary(session_id, "ann", 1.0, ephemeral=ephemeral)
    await store.sessions.create(Batch(session_id, 1, 1, summary=summary, files_from=source), None)


@pytest.mark.parametrize("ephemeral", [False, True])
async def test_a_file_belongs_to_its_session_and_later_forks(store, ephemeral):
    sessions = store.sessions
    await create(store, "s", ephemeral=ephemeral)
    await fork(store, "early", "s", ephemeral)
    for _ in range(2):
        await sessions.write_file("s", "f", CHUNKS)
    await fork(store, "late", "s", ephemeral)
    assert sessions.memory_bytes == (45007 if ephemeral else 0)
    await sessions.delete("s")
    found = [await sessions.read_file(name, "f", "b") for name in ("s", "early", "late")]
    assert found == [None, None, b"\0second"]
    assert await sessions.read_file("late", "f", "c") is None
    with pytest.raises(SessionGoneError):
        await sessions.write_file("s", "g", CHUNKS)
    await sessions.delete("late")
    assert sessions.memory_bytes == 0


async def test_a_file_is_stored_once_and_erased_with_its_last_session(open_store, backend, tmp_path):
    async def stored():
        if backend:
            import asyncpg

            connection = await asyncpg.connect(backend)
            rows = await connection.fetch("SELECT value FROM turngate.file_chunks")
            await connection.close()
            return [row[0] for row in rows]
        with closing(apsw.Connection(str(tmp_path / "data/store.db"))) as sql:
            query = "SELECT value FROM file_chunks UNION SELECT key FROM session_files JOIN keys USING (slot)"
            return [row[0] for row in sql.execute(query)]

    store = await open_store(backend)
    await create(store, "s")
    await store.sessions.write_file("s", "f", CHUNKS)
    await fork(store, "fork", "s")
    await store.sessions.delete("s")
    await store.close()
    traces = await stored()
    assert len(traces) == (2 if backend else 3)

    store = await open_store(backend)
    assert await store.sessions.read_file("fork", "f", "a") == CHUNKS[0][1]
    await store.sessions.delete("fork")
    await store.close()
    assert await stored() == []
    on_disk = b"".join(path.read_bytes() for path in tmp_path.glob("data/store.db*"))
    assert not any(trace[-16:] in on_disk for trace in [*traces, CHUNKS[0][1]])
