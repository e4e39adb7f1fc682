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

SYNC_WAIT = 20.0


class _FileGoneError(Exception):
    pass


class Syncer:
    def __init__(
        self,
        descriptor: int,
        opened: Mapping[Path, os.stat_result],
        thread: Executor,
        on_failure: Callable[[], None],
    ) -> None:
        self.commits = 0
        """How many have been made. The database counts them."""
        self.failed = False
        self._synced = 0
        self._failure = ""
        self._descriptor = descriptor
        self._opened = opened
        self._thread = thread
        self._on_failure = on_failure
        self._running = False
        self._waiters: dict[asyncio.Future[None], None] = {}

    async def wait(self, commits: int) -> None:
        """Wait until the first `commits` commits are on the disk."""
        while self._synced < commits:
            self.check()
            loop = asyncio.get_running_loop()
            if not self._running:
                self._thread.submit(self._sync, loop, self.commits)
                self._running = True
            waiter = loop.create_future()
            self._waiters[waiter] = None
            try:
                async with asyncio.timeout(SYNC_WAIT):
                    await waiter
            except TimeoutError:
                raise StoreError("the store's disk is not keeping up") from None
            finally:
                del self._waiters[waiter]

    def check(self) -> None:
        if self.failed:
            raise StoreError(self._failure)

    def check_files(self) -> None:
        """Like `check`, and it notices a deleted store before the next write does."""
        if not self.failed:
            try:
                self._find_files()
            except (_FileGoneError, OSError) as error:
                self.fail(error)
        self.check()

    def fail(self, error: BaseException) -> None:
        """Acknowledge nothing more until a restart, which checks the log against its checksums.

        The system may drop the pages that it could not write, and a second sync would then report success.
        """
        if isinstance(error, _FileGoneError):
            self._failure = "the store's files were deleted, moved or replaced: restart the gateway"
        else:
            self._failure = "the store's disk failed to keep a write: check it, and restart the gateway"
        logger.error("%s (%s)", self._failure, error)
        self.failed = True
        self._on_failure()

    def _find_files(self) -> None:
        for path, opened in self._opened.items():
            try:
                found = os.stat(path)
            except (FileNotFoundError, NotADirectoryError):
                raise _FileGoneError(path) from None
            if not os.path.samestat(found, opened):
                raise _FileGoneError(path)

    def _sync(self, loop: asyncio.AbstractEventLoop, commits: int) -> None:
        """All that the thread does. After each system call it must wait for a busy event loop's GIL."""
        try:
            sync_file(self._descriptor)
        except Exception as error:
            loop.call_soon_threadsafe(self._finished, commits, error)
        else:
            loop.call_soon_threadsafe(self._finished, commits, None)

    def _finished(self, commits: int, error: Exception | None) -> None:
        self._running = False
        try:
            if error:
                raise error
            self._find_files()
        except Exception as failure:
            self.fail(failure)
        else:
            self._synced = commits
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)
