"""Opening the store's files: privately, by one process, in a format that we know."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import apsw

from turngate.protocol.errors import StartupError
from turngate.store.base import DamagedError, FolderInUseError
from turngate.store.folder import make_data_folder, open_private, sync_file
from turngate.store.rows import refuse_newer_format
from turngate.store.sqlite.migrations import APPLICATION_ID, MIGRATIONS, agent_in_config

DATABASE_FILE = "store.db"
LOCK_FILE = "store.lock"
OLDEST_SQLITE = (3, 51, 3)
"""Older ones can lose a commit that is made during a checkpoint: https://sqlite.org/wal.html#walresetbug"""
READER_BUSY_SECONDS = 10.0
BOOT_ID_FILE = Path("/proc/sys/kernel/random/boot_id")
FAILURES = (apsw.Error, UnicodeDecodeError)

_ALL_SYNCED = b"synced"
_NOTE_BYTES = 64


class FolderLock:
    """Keeps other gateways out of the data folder until it is closed.

    Its file also holds a note that tells the next gateway whether clients were sent events that are gone.
    Writes that are not synced outlive a killed process, but not the boot of the machine that they were made
    in. So the note names that boot, or says that everything was synced.
    """

    def __init__(self, folder: Path) -> None:
        make_data_folder(folder)
        self._file = open_private(folder / LOCK_FILE, os.O_RDWR | os.O_CREAT)
        self._folder = os.open(folder, os.O_RDONLY)  # Locked too, in case the file is deleted.
        try:
            for descriptor in (self._folder, self._file):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise FolderInUseError(
                f"another gateway is using {folder}: stop it, choose another --data-dir, or set database_url"
            ) from None

    def close(self) -> None:
        os.close(self._file)
        os.close(self._folder)

    def writes_may_be_lost(self) -> bool:
        return os.pread(self._file, _NOTE_BYTES, 0).strip() not in (_ALL_SYNCED, _boot_id())

    def note_synced(self) -> None:
        self._note(_ALL_SYNCED)

    def note_unsynced(self) -> None:
        self._note(_boot_id())
        sync_file(self._file)

    def note_lost(self) -> None:
        self._note(b"lost")

    def _note(self, note: bytes) -> None:
        os.pwrite(self._file, note.ljust(_NOTE_BYTES), 0)


def _boot_id() -> bytes:
    try:
        return BOOT_ID_FILE.read_bytes().strip()
    except OSError:  # Where boots have no name, every crash has to count as a power cut.
        return secrets.token_hex().encode()


def make_private(path: Path) -> None:
    """Make the file if it is missing. SQLite gives its side files the same mode."""
    path.touch(mode=0o600)
    with suppress(PermissionError):
        path.chmod(0o600)


def connect(path: Path, busy_seconds: float, flags: int = apsw.SQLITE_OPEN_READWRITE) -> apsw.Connection:
    """`busy_seconds` is how long a statement waits for another connection that has the file locked."""
    version = apsw.sqlite_lib_version()
    if tuple(map(int, version.split("."))) < OLDEST_SQLITE:
        raise StartupError(
            f"apsw is linked to SQLite {version}, which can lose commits. Install a build that has its own"
            " SQLite: pip install --force-reinstall --only-binary apsw apsw"
        )
    connection = apsw.Connection(str(path), flags)
    connection.set_busy_timeout(round(busy_seconds * 1000))
    return connection


def connect_read_only(path: Path) -> apsw.Connection:
    """For a look at a store that a gateway may be using."""
    return connect(path, READER_BUSY_SECONDS, apsw.SQLITE_OPEN_READONLY)


@contextmanager
def explaining_failures(path: Path) -> Iterator[None]:
    """Turn whatever stops the work on a store's file into a `StartupError`."""
    try:
        yield
    except OSError as error:
        raise StartupError(f"cannot use the data folder {path.parent}: {error.strerror}") from None
    except (apsw.CorruptError, apsw.NotADBError, DamagedError, UnicodeDecodeError) as error:
        raise StartupError(f"{path} is damaged ({describe(error)}): restore a backup") from None
    except apsw.Error as error:
        raise StartupError(f"cannot open {path}: {error}") from None


def describe(error: Exception) -> str:
    return "a row does not match its checksum" if isinstance(error, DamagedError) else str(error)


def read_format(connection: apsw.Connection, path: Path) -> int:
    """The file's format, or 0 if it is empty. Raises `StartupError` if it is not ours, or is newer."""
    version: int = connection.pragma("user_version")
    tables = connection.execute("SELECT count(*) FROM sqlite_master").get
    if connection.pragma("application_id") != APPLICATION_ID and (tables or version):
        raise StartupError(f"{path} is not a Turngate store: move it away, or choose another --data-dir")
    refuse_newer_format(str(path), version, len(MIGRATIONS))
    return version


def migrate(connection: apsw.Connection, path: Path) -> int:
    """Bring the file to the current format, and return the one that it had."""
    version = read_format(connection, path)
    if connection.pragma("journal_mode", "WAL") != "wal":
        raise StartupError(f"{path} cannot use a write-ahead log: put the data folder on a local disk")
    connection.create_scalar_function("agent_in_config", agent_in_config, 2)
    with connection:
        for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
            connection.execute(
                f"{script} PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {number};"
            )
    return version
