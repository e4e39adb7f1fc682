"""The connection. Statements run on the event loop; checkpoints, which wait for the disk, run in a thread."""

import asyncio
import logging
import os
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

from cryptography.exceptions import InvalidTag

from turngate.protocol.errors import StartupError
from turngate.store.base import StoreError
from turngate.store.sqlite import wal
from turngate.store.sqlite.folder import DATABASE_FILE, lock_folder, make_private, migrate
from turngate.store.sqlite.migrations import APPLICATION_ID

logger = logging.getLogger(__name__)
T = TypeVar("T")

WAL_BYTES = 16 * 1024 * 1024
"""A write-ahead log past this size is checkpointed."""
MAX_WAL_BYTES = 64 * 1024 * 1024
"""Past this size, writers wait for the checkpoint."""
CACHE_KIB = 8 * 1024
BUSY_SECONDS = 0.05
"""How long to wait for another program, such as a backup, that has the file locked."""
CHECKPOINT_WAIT = 20.0
CHECKPOINT_RETRY = 1.0
_WATCH_BYTES = 128 * 1024
"""About how much is written between two looks at the size of the write-ahead log."""
_WRITE_OVERHEAD = 8 * 1024

FAILURES = (sqlite3.Error, InvalidTag)


class Database:
    sql: sqlite3.Connection

    def __init__(self, folder: Path, *, synchronous: bool) -> None:
        self.path = folder / DATABASE_FILE
        self.failing = False
        """The last write failed."""
        self._wal = f"{self.path}-wal"
        self._synchronous = "FULL" if synchronous else "NORMAL"
        self._resources = ExitStack()
        self._writable = asyncio.Event()
        self._writable.set()
        self._checkpoint: asyncio.Task[None] | None = None
        self._copying = False
        self._unwatched = 0
        self._wipe_wanted = False

    def open(self, recover: Callable[[], None]) -> None:
        """Lock, connect and migrate, then call `recover`."""
        try:
            with ExitStack() as resources:
                resources.callback(os.close, lock_folder(self.path.parent))
                make_private(self.path)
                # Closed after the connections: closing any descriptor of a file drops the process's locks.
                self._file = os.open(self.path, os.O_RDONLY)
                resources.callback(os.close, self._file)
                self.sql = self._connect(resources)
                migrate(self.sql, self.path)
                self._side = self._connect(resources)
                self._thread = resources.enter_context(ThreadPoolExecutor(1, "checkpoint"))
                recover()
                self._resources = resources.pop_all()
        except OSError as error:
            raise StartupError(f"cannot use the data folder {self.path.parent}: {error.strerror}") from None
        except sqlite3.OperationalError as error:
            raise StartupError(f"cannot open {self.path}: {error}") from None
        except FAILURES as error:
            raise StartupError(f"{self.path} is damaged ({describe(error)}): restore a backup") from None

    def _connect(self, resources: ExitStack) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        resources.callback(connection.close)
        connection.executescript(
            f"PRAGMA synchronous = {self._synchronous}; PRAGMA secure_delete = ON;"
            f" PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = {MAX_WAL_BYTES};"
            f" PRAGMA cache_size = -{CACHE_KIB}; PRAGMA temp_store = MEMORY;"
        )
        return connection

    async def close(self) -> None:
        if self._checkpoint:
            self._checkpoint.cancel()
            await asyncio.wait([self._checkpoint])
        with self._resources, suppress(sqlite3.Error):
            await self._in_thread("TRUNCATE")

    def read(self, work: Callable[[], T]) -> T:
        try:
            return work()
        except FAILURES as error:
            raise StoreError(f"the store cannot be read: {describe(error)}") from error

    def select(self, query: str, *values: object) -> list[Any]:
        return self.read(lambda: self.sql.execute(query, values).fetchall())

    async def fetch(self, query: str, *values: object) -> list[Any]:
        return self.select(query.replace("$", "?"), *values)

    async def execute(self, query: str, *values: object) -> list[Any]:
        await self.writable()
        return self.write(lambda: self.sql.execute(query.replace("$", "?"), values).fetchall())

    async def writable(self) -> None:
        """Wait out a checkpoint's last step. `write` may be called until the caller next yields."""
        while not self._writable.is_set():
            try:
                async with asyncio.timeout(CHECKPOINT_WAIT):
                    await self._writable.wait()
            except TimeoutError:
                raise StoreError("the store's disk is not keeping up") from None

    def write(self, work: Callable[[], T], *, one_statement: bool = False, size: int = WAL_BYTES) -> T:
        """Run `work` as one transaction. `size` is about how many bytes it adds, if that is known."""
        try:
            if one_statement:
                result = work()
            else:
                with self.sql:
                    self.sql.execute("BEGIN IMMEDIATE")
                    result = work()
        except FAILURES as error:
            self.failing = True
            self.wipe_wal()  # which may free the space that is missing
            raise StoreError(f"the store cannot be written: {describe(error)}") from error
        self.failing = False
        self._unwatched += size + _WRITE_OVERHEAD
        if self._unwatched >= _WATCH_BYTES:
            self._watch_wal()
        return result

    def wipe_wal(self) -> None:
        """Soon, empty the write-ahead log, with the old versions of pages that it holds."""
        self._wipe_wanted = True
        self._start_checkpoint()

    def _watch_wal(self) -> None:
        self._unwatched = 0
        if not wal.is_past(self._wal, WAL_BYTES):
            return
        self._start_checkpoint()
        if self._copying and wal.is_past(self._wal, MAX_WAL_BYTES):
            self._writable.clear()

    def _start_checkpoint(self) -> None:
        if self._checkpoint is None or self._checkpoint.done():
            self._checkpoint = asyncio.create_task(self._run_checkpoints())

    async def _run_checkpoints(self) -> None:
        while True:
            wipe, self._wipe_wanted = self._wipe_wanted, False
            if not await self._restart_wal(wipe):
                self._wipe_wanted |= wipe
                await asyncio.sleep(CHECKPOINT_RETRY)
            if not self._wipe_wanted:
                return

    async def _restart_wal(self, wipe: bool) -> bool:
        """The log starts over only if no write comes during a checkpoint. So copy most of it beside the
        writers, and hold them back for the little that they added meanwhile."""
        self._copying = True
        try:
            await self._in_thread("PASSIVE")
            await self._in_thread("PASSIVE")
            self._writable.clear()
            return await self._in_thread("TRUNCATE" if wipe else "RESTART")
        except (sqlite3.Error, OSError) as error:
            logger.warning("a checkpoint of the store failed: %s", error)
            return False
        finally:
            self._copying = False
            self._writable.set()

    async def _in_thread(self, mode: str) -> bool:
        def checkpoint() -> bool:
            (busy, _, _) = self._side.execute(f"PRAGMA wal_checkpoint({mode})").fetchone()
            if mode == "PASSIVE":
                # SQLite syncs the file only after a checkpoint that caught up, when writers would be waiting.
                os.fsync(self._file)
            elif not busy:
                # The first write to a restarted log syncs its header: spare the event loop that wait.
                self._side.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            return not busy

        return await asyncio.get_running_loop().run_in_executor(self._thread, checkpoint)


def describe(error: Exception) -> str:
    return str(error) or "a row does not match its checksum"
