"""Backing a store up, and restoring it. A backup is one SQLite file, whichever database it came from."""

import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import apsw

from turngate.protocol.errors import StartupError
from turngate.store.base import StoreError
from turngate.store.factory import require_asyncpg
from turngate.store.folder import sync_file, sync_folder
from turngate.store.postgres import dump
from turngate.store.sqlite import copies, files
from turngate.store.sqlite.files import DATABASE_FILE
from turngate.store.sqlite.store import SqliteStore

_STORE_FILES = (DATABASE_FILE, f"{DATABASE_FILE}-wal", f"{DATABASE_FILE}-shm")
_RUNTIME_FILES = "runtimes"
_MARK_RESTORED = """
    UPDATE sessions SET restores = restores + 1;
    UPDATE settings SET value = ? WHERE name = 'secret';
    UPDATE settings SET value = ? WHERE name = 'restored_at'"""


async def back_up(data_dir: Path, database_url: str | None, target: Path) -> int:
    """Copy a store, which may be in use, and return the number of sessions. Raises `StartupError`.

    `target` appears only once it is whole, checked and on the disk.
    """
    source = data_dir / DATABASE_FILE
    if not database_url and not source.is_file():
        raise StartupError(f"there is no store in {data_dir}: name its folder with --data-dir")
    with _failing_as(f"no backup was written to {target}"):
        _refuse_existing(target)
        with TemporaryDirectory(prefix=".turngate-backup-", dir=target.parent) as folder:
            draft = Path(folder, DATABASE_FILE)
            files.make_private(draft)
            if database_url:
                require_asyncpg()
                from turngate.store.postgres.export import export

                await copies.write_rows(draft, export(database_url))
            else:
                with closing(files.connect_read_only(source)) as reader:
                    files.read_format(reader, source)
                    reader.execute("VACUUM INTO ?", (str(draft.absolute()),))
            sessions = copies.verify(draft)
            _refuse_existing(target)
            _put_in_place(draft, target)
    return sessions


async def restore(data_dir: Path, database_url: str | None, backup: Path) -> tuple[int, Path | None]:
    """Make the backup the store, or change nothing and raise `StartupError`.

    Returns the number of sessions, and the folder that holds what was replaced, if anything was. Each session
    is marked, so that the gateway that next loads it ends its open turns and leaves a gap in its log.
    """
    with (
        _failing_as(f"nothing was restored from {backup}"),
        closing(files.FolderLock(data_dir)),
        TemporaryDirectory(prefix="restoring-", dir=data_dir) as folder,
    ):
        draft = Path(folder, DATABASE_FILE)
        await _copy_backup(backup, draft)
        copies.verify(draft)
        sessions = _mark_restored(draft)
        store = SqliteStore(draft.parent, synchronous=True)
        await store.open()
        try:
            if database_url:
                require_asyncpg()
                from turngate.store.postgres.load import load

                await load(database_url, await store.export())
        finally:
            await store.close()
        # The runtimes' files know of turns that the restored log does not.
        replaced = _move_aside(data_dir, (_RUNTIME_FILES, *(() if database_url else _STORE_FILES)))
        if not database_url:
            _put_in_place(draft, data_dir / DATABASE_FILE)
    return sessions, replaced


async def _copy_backup(backup: Path, draft: Path) -> None:
    files.make_private(draft)
    if dump.is_dump(backup):
        await copies.write_rows(draft, dump.read_dump(backup))
        return
    shutil.copyfile(backup, draft)
    if (wal := Path(f"{backup}-wal")).exists():  # A copy of a data folder has its newest commits there.
        shutil.copyfile(wal, f"{draft}-wal")


def _mark_restored(draft: Path) -> int:
    with closing(files.connect(draft, 0)) as sql:
        files.migrate(sql, draft)
        sql.execute(_MARK_RESTORED, (secrets.token_bytes(32), b"%d" % (time.time_ns() // 1000)))
        return int(sql.execute("SELECT count(*) FROM sessions WHERE NOT ephemeral").get)


def _move_aside(data_dir: Path, names: tuple[str, ...]) -> Path | None:
    present = [name for name in names if (data_dir / name).exists()]
    if not present:
        return None
    replaced = Path(mkdtemp(prefix=time.strftime("replaced-%Y%m%d-"), dir=data_dir))
    for name in present:
        (data_dir / name).rename(replaced / name)
    sync_folder(replaced)
    sync_folder(data_dir)
    return replaced


def _put_in_place(draft: Path, target: Path) -> None:
    with draft.open("rb") as file:
        sync_file(file.fileno())
    draft.rename(target)
    sync_folder(target.parent)


def _refuse_existing(target: Path) -> None:
    if os.path.lexists(target):
        raise StartupError("it exists, and a backup never replaces a file: choose another name")


@contextmanager
def _failing_as(outcome: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StartupError(f"{outcome}: {error.strerror}") from None
    except (apsw.CorruptError, apsw.NotADBError, UnicodeDecodeError) as error:
        raise StartupError(f"{outcome}: the data is damaged, or is not a store ({error})") from None
    except (apsw.Error, StoreError, StartupError) as error:
        raise StartupError(f"{outcome}: {error}") from None
