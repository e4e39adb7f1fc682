"""Opening the store's file: privately, by one process, in a format that we know."""

import fcntl
import os
import sqlite3
from contextlib import suppress
from pathlib import Path

from turngate.protocol.errors import StartupError
from turngate.store.base import FolderInUseError
from turngate.store.rows import refuse_newer_format
from turngate.store.sqlite.migrations import APPLICATION_ID, MIGRATIONS

DATABASE_FILE = "store.db"
LOCK_FILE = "store.lock"


def lock_folder(folder: Path) -> int:
    """Make the folder and return a descriptor that keeps other gateways out until it is closed."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(PermissionError):  # a mounted volume may belong to someone else
        folder.chmod(0o700)
    lock = os.open(folder / LOCK_FILE, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        raise FolderInUseError(
            f"another gateway is using {folder}: stop it, choose another --data-dir, or set database_url"
        ) from None
    return lock


def make_private(path: Path) -> None:
    """SQLite gives its side files the mode of the main one."""
    path.touch(mode=0o600)
    with suppress(PermissionError):
        path.chmod(0o600)


def migrate(connection: sqlite3.Connection, path: Path) -> None:
    """Bring the file to the current format. One that is not ours, or is newer, is left untouched."""
    (application,) = connection.execute("PRAGMA application_id").fetchone()
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    (tables,) = connection.execute("SELECT count(*) FROM sqlite_master").fetchone()
    if application != APPLICATION_ID and (tables or version):
        raise StartupError(f"{path} is not a Turngate store: move it away, or choose another --data-dir")
    refuse_newer_format(str(path), version, len(MIGRATIONS))
    if connection.execute("PRAGMA journal_mode = WAL").fetchone() != ("wal",):
        raise StartupError(f"{path} cannot use a write-ahead log: put the data folder on a local disk")
    for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
        connection.executescript(
            f"BEGIN IMMEDIATE; {script}"
            f" PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {number}; COMMIT;"
        )
