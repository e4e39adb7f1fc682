"""Power cuts, failed syncs, a SQLite that loses commits, and a data folder that is shared."""

import errno
import subprocess

import apsw
import pytest

from tests.store.samples import create, frames, read_all
from turngate.protocol.errors import StartupError
from turngate.store.base import Batch, StoreError
from turngate.store.postgres.address import Address
from turngate.store.postgres.connections import connect
from turngate.store.sqlite import syncer


async def test_after_a_failed_sync_nothing_is_acknowledged_until_a_restart(open_store, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.EIO, "Input/output error")

    store = await open_store()
    await create(store, "open", log=frames(1, 1), open=True)
    await create(store, "idle")
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="restart the gateway"):
        patch.setattr(syncer, "sync_file", fail)
        await store.tokens.revoke("ann")
    for call in (store.sync, store.ping, lambda: store.sessions.commit([Batch("open", 1, 2, frames(2, 1))])):
        with pytest.raises(StoreError, match="restart the gateway"):
            await call()
    assert await read_all(store, "open") == frames(1, 1)
    await store.close()

    for _ in range(2):  # The second start follows a clean stop, which loses nothing.
        store = await open_store()
        await store.ping()
        assert [
            (await store.sessions.snapshot(name, [])).rollbacks.power_cuts for name in ("open", "idle")
        ] == [1, 0]
        await store.close()


async def test_a_sqlite_with_the_wal_reset_bug_is_refused(open_store, monkeypatch):
    monkeypatch.setattr(apsw, "sqlite_lib_version", lambda: "3.51.2")
    with pytest.raises(StartupError, match=r"SQLite 3\.51\.2, which can lose commits"):
        await open_store()


async def test_the_servers_synchronous_commit_is_raised_and_never_lowered(postgres, database_url):
    for given, wanted in {
        "off": ["local", "on"],
        "on": ["on"] * 2,
        "remote_apply": ["remote_apply"] * 2,
    }.items():
        postgres.sql(
            database_url, f"ALTER DATABASE {database_url.rpartition('/')[2]} SET synchronous_commit = {given}"
        )
        found = []
        for synchronous in (False, True):
            connection = await connect(Address(database_url), "test", synchronous=synchronous)
            found.append(await connection.fetchval("SHOW synchronous_commit"))
            await connection.close()
        assert found == wanted


@pytest.mark.parametrize(
    "theirs", [None, {"notes.txt": "mine"}, {"notes.txt": "mine", ".gitignore": "*.log"}]
)
async def test_git_sees_a_users_own_files_in_the_data_folder_and_none_of_ours(open_store, tmp_path, theirs):
    folder = tmp_path / "data"
    if theirs:
        folder.mkdir()
        folder.chmod(0o775)
        for name, text in theirs.items():
            (folder / name).write_text(text)
    await (await open_store()).close()
    ignored = (folder / ".gitignore").read_text()
    await open_store()
    (folder / "operator.key").touch()
    listing = "git init -q && git ls-files --others --exclude-standard data"
    seen = subprocess.run(
        listing, shell=True, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    assert set(seen.split()) == {f"data/{name}" for name in theirs or ()}
    assert folder.stat().st_mode & 0o777 == (0o775 if theirs else 0o700)
    assert {path.stat().st_mode & 0o777 for path in folder.glob("store.*")} == {0o600}
    assert (folder / ".gitignore").read_text() == ignored
    assert ignored.splitlines()[0] == (theirs or {}).get(".gitignore", "")
