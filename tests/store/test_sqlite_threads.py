"""SQLite's own syncs, seen through a VFS that notes the thread of each."""

import asyncio
import threading
from contextlib import closing

import apsw
import pytest

from tests.store.samples import create, frames, read_all
from tests.support.waiting import until
from turngate.store.base import Batch
from turngate.store.sqlite import checkpoints, sweeper


@pytest.fixture
def syncs():
    """For each sync from now on, whether it ran on the event loop and whether it was of the log."""
    seen = []

    class File(apsw.VFSFile):
        def xSync(self, flags):
            seen.append((threading.current_thread() is threading.main_thread(), self.is_log))
            super().xSync(flags)

    class Vfs(apsw.VFS):
        def xOpen(self, name, flags):
            file = File(usual, name, flags)
            file.is_log = bool(flags[0] & apsw.SQLITE_OPEN_WAL)
            return file

    usual = apsw.vfs_names()[0]
    vfs = Vfs("noting-syncs", usual, makedefault=True)
    yield seen
    vfs.unregister()
    apsw.set_default_vfs(usual)


async def test_checkpoints_restarts_and_erasing_never_sync_on_the_event_loop(
    syncs, open_store, monkeypatch, tmp_path
):
    monkeypatch.setattr(checkpoints, "WAL_BYTES", 300_000)
    monkeypatch.setattr(checkpoints, "MAX_WAL_BYTES", 1_200_000)
    monkeypatch.setattr(checkpoints, "CHECKPOINT_RETRY", 0.01)
    monkeypatch.setattr(sweeper, "SWEEP_INTERVAL", 0.02)
    store, log = await open_store(), tmp_path / "data/store.db-wal"
    await create(store, "s")
    await create(store, "large", log=frames(1, 100, 30_000))
    syncs.clear()

    async def write(numbers):
        for seq in numbers:
            await store.sessions.commit([Batch("s", 1, seq, frames(seq, 1, 40_000))])
            await asyncio.sleep(0.002 * (seq % 3))

    await write(range(1, 100))
    with closing(apsw.Connection(str(tmp_path / "data/store.db"))) as backup, backup:
        backup.pragma("user_version")  # As during a backup, this keeps the log from starting over.
        await write(range(100, 115))
    await write(range(115, 150))
    await store.sessions.delete("large")
    await until(lambda: log.stat().st_size < 100_000)
    await write(range(150, 160))

    assert await read_all(store, "s") == frames(1, 159, 40_000)
    assert set(syncs) == {(False, True), (False, False)}
