"""The connection. Statements run on the event loop, and whatever waits for the disk runs in a thread."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import apsw

from turngate.store.base import Batch, StoreError
from turngate.store.folder import sync_file, sync_folder
from turngate.store.sqlite import checkpoints, files
from turngate.store.sqlite.files import FAILURES, FolderLock, describe
from turngate.store.sqlite.reserve import Reserve
from turngate.store.sqlite.syncer import Syncer

T = TypeVar("T")

CACHE_KIB = 8 * 1024
BUSY_SECONDS = 0.05
"""How long to wait for another program, such as a backup, that has the file locked."""


@contextmanager
def reading() -> Iterator[None]:
    """Turn SQLite's errors in the block into a `StoreError`."""
    try:
        yield
    except FAILURES as error:
        raise StoreError(f"the store cannot be read: {describe(error)}") from error


class Database:
    sql: apsw.Connection

    def __init__(self, folder: Path, *, synchronous: bool) -> None:
        self.path = folder / files.DATABASE_FILE
        self.synchronous = synchronous
        """Whether deltas, too, are synced before clients are sent them."""
        self.failing = False
        """Whether the last write failed."""
        self._resources = ExitStack()

    async def open(self, recover: Callable[[bool], None]) -> None:
        """Lock, connect and migrate. Then call `recover` in a transaction, with True after a power cut."""
        with files.explaining_failures(self.path), ExitStack() as resources:
            self._lock = resources.enter_context(closing(FolderLock(self.path.parent)))
            self._reserve = resources.enter_context(closing(Reserve(self.path.parent)))
            files.make_private(self.path)
            # This is closed after the connections, as closing any descriptor of a file drops its locks.
            main_file = _open(self.path, resources)
            self.sql = self._connect(resources)
            has_note = files.migrate(self.sql, self.path) >= 2  # Format 1 left none in the lock file.
            with self.sql:
                recover(has_note and self._lock.writes_may_be_lost())
            wal_file = _open(wal_path := Path(f"{self.path}-wal"), resources)
            sync_file(wal_file)
            sync_folder(self.path.parent)
            self._connections = [self.sql, self._connect(resources), self._connect(resources)]
            sync_thread = resources.enter_context(ThreadPoolExecutor(1, "sync"))
            checkpoint_thread = resources.enter_context(ThreadPoolExecutor(1, "checkpoint"))
            opened = {self.path: main_file, wal_path: wal_file}
            self.syncer = Syncer(wal_file, opened, sync_thread, self._sync_failed)
            self.checkpoints = checkpoints.Checkpointer(
                self._connections, (main_file, wal_file), checkpoint_thread, self.syncer
            )
            # After a failed sync, parts of the log may be in the cache alone. This writes them again.
            await self.checkpoints.checkpoint("RESTART")
            if self.synchronous:
                self._lock.note_synced()
            else:
                self._lock.note_unsynced()
            self._reserve.take()
            self._resources = resources.pop_all()

    def _connect(self, resources: ExitStack) -> apsw.Connection:
        connection = resources.enter_context(closing(files.connect(self.path, BUSY_SECONDS)))
        connection.execute(
            "PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;"
            f" PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = {checkpoints.MAX_WAL_BYTES};"
            f" PRAGMA cache_size = -{CACHE_KIB}; PRAGMA temp_store = MEMORY;"
        ).fetchall()
        return connection

    def _sync_failed(self) -> None:
        with suppress(OSError):
            self._lock.note_lost()

    async def close(self) -> None:
        await self.checkpoints.stop()
        with self._resources:
            with suppress(apsw.Error, OSError, StoreError):
                await self.sync()
                self._lock.note_synced()
                await self.checkpoints.checkpoint("TRUNCATE")
            # A checkpoint does not look at checksums, so it must not copy a log that may have a hole.
            for connection in self._connections:
                connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, bool(self.syncer.failure))

    @property
    def short_of_room(self) -> bool:
        return not self._reserve.held

    def check_room(self) -> None:
        try:
            self._reserve.check(self._unused_bytes)
        except OSError as error:
            raise StoreError(f"the data folder cannot be used: {error.strerror}") from None

    def check_fits(self, size: int) -> None:
        """Raise if `size` more bytes would leave no room to delete. They go to the log, and then the file."""
        with suppress(OSError):  # The write that follows names the cause.
            self._reserve.check_fits(2 * size + self._used_bytes() - self.path.stat().st_size)

    def _unused_bytes(self) -> int:
        """SQLite's files do not shrink. It uses the pages of deleted rows again."""
        return self.path.stat().st_size + os.path.getsize(f"{self.path}-wal") - self._used_bytes()

    def _used_bytes(self) -> int:
        with reading():
            pages: int = self.sql.pragma("page_count") - self.sql.pragma("freelist_count")
            return pages * int(self.sql.pragma("page_size"))

    def needs_sync(self, batch: Batch) -> bool:
        changes = batch.records or batch.summary or batch.drop or batch.usage or batch.webhooks
        return bool(changes) or self.synchronous

    async def sync(self) -> None:
        """Wait until every commit so far is on the disk."""
        await self.syncer.wait(self.syncer.commits)

    def write(self, work: Callable[[], T], *, one_statement: bool = False, size: int | None = None) -> T:
        """Run `work` as one transaction, which is not yet synced. Await `checkpoints.writable()` first.

        `one_statement` saves the `BEGIN` and `COMMIT`. `size` is about how many bytes it adds, if known.
        """
        self.syncer.check()
        try:
            result = work() if one_statement else self._in_transaction(work)
        except FAILURES as error:
            self.checkpoints.wipe_soon()  # That may free the space that is missing.
            if isinstance(error, apsw.FullError | apsw.IOError) and self._reserve.release():
                return self.write(work, one_statement=one_statement, size=size)
            self.failing = True
            raise StoreError(f"the store cannot be written: {describe(error)}") from error
        self.failing = False
        self.syncer.commits += 1
        longest = checkpoints.WAL_BYTES
        if self.short_of_room:
            longest = min(longest, self._reserve.free // 8)
        self.checkpoints.wrote(checkpoints.WAL_BYTES if size is None else size, longest)
        return result

    def _in_transaction(self, work: Callable[[], T]) -> T:
        self.sql.execute("BEGIN IMMEDIATE")
        try:
            result = work()
            self.sql.execute("COMMIT")
        finally:
            if self.sql.in_transaction:  # SQLite rolls back by itself after some errors.
                self.sql.execute("ROLLBACK")
        return result

    async def write_when_free(self, work: Callable[[], T]) -> T:
        await self.checkpoints.writable()
        return self.write(work)

    def select(self, query: str, *values: Any) -> list[Any]:
        with reading():
            return self.sql.execute(query, values).fetchall()

    # These four serve the shared queries. `Sql` says how they differ.

    async def fetch(self, query: str, *values: Any) -> list[Any]:
        return self.select(query.replace("$", "?"), *values)

    async def fetch_synced(self, query: str, *values: Any) -> list[Any]:
        found = await self.fetch(query, *values)
        await self.sync()
        return found

    async def execute(self, query: str, *values: Any) -> list[Any]:
        found = await self.execute_unsynced(query, *values)
        await self.sync()
        return found

    async def execute_unsynced(self, query: str, *values: Any) -> list[Any]:
        return await self.write_when_free(
            lambda: self.sql.execute(query.replace("$", "?"), values).fetchall()
        )


def _open(path: Path, resources: ExitStack) -> int:
    descriptor = os.open(path, os.O_RDONLY)
    resources.callback(os.close, descriptor)
    return descriptor
