"""Waiting for the disk in a thread, so that the event loop never does.

A commit only writes the write-ahead log into the operating system's cache. One sync of that file then serves
every commit that was made before the sync began. A deleted file can still be written and synced, so a sync
also looks whether the store's files are where the next start will look for them.
"""

import asyncio
import logging
import os
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from pathlib import Path

from turngate.store.base import StoreError
from turngate.store.folder import sync_file

logger = logging.getLogger(__name__)

DISK_WAIT = 20.0
"""Seconds for which a caller waits for a sync or a checkpoint."""


async def wait_for_disk(done: asyncio.Event) -> None:
    try:
        async with asyncio.timeout(DISK_WAIT):
            await done.wait()
    except TimeoutError:
        raise StoreError("the store's disk is not keeping up") from None


class Syncer:
    def __init__(
        self, wal: int, opened: Mapping[Path, int], thread: Executor, on_failure: Callable[[], None]
    ) -> None:
        """`wal` is the descriptor of the write-ahead log, and `opened` has that of each file to watch."""
        self.commits = 0
        """How many have been made. The database counts them."""
        self.failure: str | None = None
        self._synced = 0
        self._wal = wal
        self._opened = {path.absolute(): os.fstat(descriptor) for path, descriptor in opened.items()}
        self._thread = thread
        self._on_failure = on_failure
        self._syncing = False
        self._sync_ended = asyncio.Event()

    async def wait(self, commits: int) -> None:
        """Wait until the first `commits` commits are on the disk."""
        while self._synced < commits:
            self.check()
            if not self._syncing:
                self._thread.submit(self._sync, asyncio.get_running_loop(), self.commits)
                self._syncing = True
            await wait_for_disk(self._sync_ended)

    def check(self) -> None:
        if self.failure:
            raise StoreError(self.failure)

    def look_for_files(self) -> None:
        """`fail` unless the files that we have open are still at their paths."""
        if self.failure:
            return
        try:
            for path, opened in self._opened.items():
                if not os.path.samestat(os.stat(path), opened):
                    raise FileNotFoundError(path)
        except OSError as error:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        """Acknowledge nothing more until a restart, which checks the log against its checksums.

        The system may drop the pages that it could not write, and a second sync would then report success.
        """
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            self.failure = "the store's files were deleted, moved or replaced: restart the gateway"
        else:
            self.failure = "the store's disk failed to keep a write: check it, and restart the gateway"
        logger.error("%s (%s)", self.failure, error)
        self._on_failure()

    def _sync(self, loop: asyncio.AbstractEventLoop, commits: int) -> None:
        """The thread makes only this one system call, since after each it must wait for the GIL."""
        try:
            sync_file(self._wal)
        except Exception as error:
            loop.call_soon_threadsafe(self._finished, commits, error)
        else:
            loop.call_soon_threadsafe(self._finished, commits, None)

    def _finished(self, commits: int, error: Exception | None) -> None:
        if error:
            self.fail(error)
        else:
            self.look_for_files()
        if not self.failure:
            self._synced = commits
        self._syncing = False
        self._sync_ended.set()  # This wakes those who wait now. Later ones wait for the next sync.
        self._sync_ended.clear()
