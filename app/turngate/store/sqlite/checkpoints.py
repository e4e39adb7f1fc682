"""Keeping the write-ahead log short. A checkpoint waits for the disk, so it runs in a thread."""

import asyncio
import logging
import os
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import suppress

import apsw

from turngate.store.base import StoreError
from turngate.store.folder import sync_file
from turngate.store.sqlite.migrations import APPLICATION_ID
from turngate.store.sqlite.syncer import Syncer, wait_for_disk

logger = logging.getLogger(__name__)

WAL_BYTES = 16 * 1024 * 1024
"""A write-ahead log past this size is checkpointed."""
MAX_WAL_BYTES = 64 * 1024 * 1024
"""Past this size, writers wait for the checkpoint."""
CHECKPOINT_RETRY = 1.0
_WATCH_BYTES = 128 * 1024
"""About how much is written between two looks at the size of the write-ahead log."""
_WRITE_OVERHEAD = 8 * 1024
_EMPTY_WRITE = f"PRAGMA application_id = {APPLICATION_ID}"
"""Adds one page to the log, and changes nothing."""

_HEADER_BYTES, _PAGE_SIZE, _SALTS = 32, slice(8, 12), slice(16, 24)
_FRAME_HEADER_BYTES, _FRAME_SALTS = 24, slice(8, 16)


def wal_is_past(wal: int, size: int) -> bool:
    """Whether the log in the open file `wal` is longer than about `size`.

    The file's size does not tell, since a log that starts over reuses the file. As SQLite's `wal.c`
    describes, a frame is part of the current log if it has the header's salts.
    """
    header = os.pread(wal, _HEADER_BYTES, 0)
    frame_bytes = _FRAME_HEADER_BYTES + int.from_bytes(header[_PAGE_SIZE])
    frame = os.pread(wal, _FRAME_HEADER_BYTES, _HEADER_BYTES + size - size % frame_bytes)
    return bool(frame) and frame[_FRAME_SALTS] == header[_SALTS]


class Checkpointer:
    def __init__(
        self,
        connections: Sequence[apsw.Connection],
        descriptors: tuple[int, int],
        thread: Executor,
        syncer: Syncer,
    ) -> None:
        """`connections` are the store's own, and two more that only checkpoints use.

        `descriptors` are those of the database and of its write-ahead log.
        """
        self._writer, self._reader, self._copier = connections
        self._file, self._wal = descriptors
        self._thread = thread
        self._syncer = syncer
        self._writable = asyncio.Event()
        self._writable.set()
        self._task: asyncio.Task[None] | None = None
        self._idle = asyncio.Event()
        self._idle.set()
        self._overdue = False
        """A large write has given up waiting for the checkpoint that is running."""
        self._unwatched = 0
        self._wipe_wanted = False

    async def writable(self) -> None:
        """Wait out a checkpoint's last step. The caller may then write until it next yields."""
        while not self._writable.is_set():
            await wait_for_disk(self._writable)

    async def idle(self) -> None:
        """Like `writable`, for a large write, which would lengthen the last step that all must wait for.

        So it first waits for the whole checkpoint, but goes on beside one that takes too long.
        """
        if not self._overdue:
            try:
                await wait_for_disk(self._idle)
            except StoreError:
                self._overdue = True
        await self.writable()

    def wrote(self, size: int, longest: int) -> None:
        """Count a commit of about `size` bytes, and start a checkpoint if the log is past `longest`."""
        self._unwatched += size + _WRITE_OVERHEAD
        if self._unwatched < _WATCH_BYTES:
            return
        self._unwatched = 0
        with suppress(OSError):
            if wal_is_past(self._wal, longest):
                self._start()
                if not self._idle.is_set() and wal_is_past(self._wal, longest * MAX_WAL_BYTES // WAL_BYTES):
                    self._writable.clear()

    def wipe_soon(self) -> None:
        """Have the log emptied, with the old versions of pages that it holds."""
        self._wipe_wanted = True
        self._start()

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    def _start(self) -> None:
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        while not self._syncer.failure:
            wipe, self._wipe_wanted = self._wipe_wanted, False
            if not await self._restart_wal(wipe):
                self._wipe_wanted |= wipe
                await asyncio.sleep(CHECKPOINT_RETRY)
            if not self._wipe_wanted:
                return

    async def _restart_wal(self, wipe: bool) -> bool:
        """The log starts over only if no write comes during a checkpoint.

        So most of it is copied beside the writers, who then wait for the little that they added meanwhile.
        """
        self._idle.clear()
        self._overdue = False
        try:
            await self._copy_beside_writers()
            await self._copy_beside_writers()
            self._writable.clear()
            return await self.checkpoint("TRUNCATE" if wipe else "RESTART")
        except (apsw.Error, OSError, StoreError) as error:
            logger.warning("a checkpoint of the store failed: %s", error)
            return False
        finally:
            self._idle.set()
            self._writable.set()

    async def _copy_beside_writers(self) -> None:
        """Copy all of the log but its last page, which an open read holds back.

        If all of it were copied, the next commit would restart the log and sync it on the event loop.
        """
        with self._reader:
            self._reader.pragma("user_version")
            with suppress(apsw.Error):  # On a full disk, the checkpoint is needed all the more.
                self._writer.execute(_EMPTY_WRITE)
            await self.checkpoint("PASSIVE")

    async def checkpoint(self, mode: str) -> bool:
        """False if another program, such as a backup, kept it from finishing."""

        def run() -> bool:
            ((busy, _, _),) = self._copier.execute(f"PRAGMA wal_checkpoint({mode})")
            if mode == "PASSIVE":
                # SQLite would put this off until the last step, for which writers wait.
                sync_file(self._file)
            else:
                # The first write to a restarted log syncs its header, so it is made in this thread.
                self._copier.execute(_EMPTY_WRITE)
            return not busy

        self._syncer.check()
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, run)
        except (OSError, apsw.IOError) as error:
            if isinstance(error, OSError) or getattr(error, "extendedresult", 0) == apsw.SQLITE_IOERR_FSYNC:
                self._syncer.fail(error)
            raise
