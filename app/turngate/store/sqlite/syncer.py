"""Waiting for the disk in a thread, so that the event loop never does.

A commit only writes the write-ahead log into the operating system's cache. One sync of that file then serves
every commit that was made before the sync began.
"""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Executor

from turngate.store.base import StoreError
from turngate.store.folder import sync_file

logger = logging.getLogger(__name__)

SYNC_WAIT = 20.0


class Syncer:
    def __init__(self, descriptor: int, thread: Executor, on_failure: Callable[[], None]) -> None:
        self.commits = 0
        """How many have been made. The database counts them."""
        self.failed = False
        self._synced = 0
        self._descriptor = descriptor
        self._thread = thread
        self._on_failure = on_failure
        self._running: asyncio.Future[None] | None = None

    async def wait(self, commits: int) -> None:
        """Wait until the first `commits` commits are on the disk."""
        while self._synced < commits:
            self.check()
            if self._running is None:
                self._running = self._start()
            if not (await asyncio.wait([self._running], timeout=SYNC_WAIT))[0]:
                raise StoreError("the store's disk is not keeping up")

    def check(self) -> None:
        if self.failed:
            raise StoreError("the store's disk failed to keep a write: check it, and restart the gateway")

    def fail(self, error: BaseException) -> None:
        """Acknowledge nothing more until a restart, which checks the log against its checksums.

        The system may drop the pages that it could not write, and a second sync would then report success.
        """
        logger.error("the store could not be synced (%s): check the disk, and restart the gateway", error)
        self.failed = True
        self._on_failure()

    def _start(self) -> asyncio.Future[None]:
        commits = self.commits

        def finished(sync: asyncio.Future[None]) -> None:
            self._running = None
            if error := sync.exception():
                self.fail(error)
            else:
                self._synced = commits

        sync = asyncio.get_running_loop().run_in_executor(self._thread, sync_file, self._descriptor)
        sync.add_done_callback(finished)
        return sync
