"""Disk space that is set aside, because deleting a session and starting a gateway are writes too.

When a write finds the disk full, the reserve is given up. New work is then refused for as long as less than
the reserve is left, so the rest serves the turns under way and the deletes that make room.
"""

import logging
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from turngate.store.base import StoreError
from turngate.store.folder import open_private

logger = logging.getLogger(__name__)

RESERVE_BYTES = 32 * 1024 * 1024
"""Room to checkpoint a long write-ahead log. It is a file with no name, which goes with the process."""
RESERVE_FILE = "store.reserve"
START_BYTES = 512 * 1024
"""The size of `RESERVE_FILE`, which stays for the next start."""
_FULL = "the store's disk is full: delete sessions, or free some space"


class Reserve:
    def __init__(self, folder: Path) -> None:
        """Deletes `RESERVE_FILE`, so that there is room to start even on a full disk."""
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._full = False
        self.size = min(RESERVE_BYTES, shutil.disk_usage(folder).total // 8)
        self.free = self.size
        """What the disk had left at the last look."""
        (folder / RESERVE_FILE).unlink(missing_ok=True)

    @property
    def held(self) -> bool:
        return self._file is not None

    def take(self) -> None:
        """Set the space aside, if plenty is left beside it."""
        with suppress(OSError):  # Some file systems cannot, and there the gateway goes without.
            self.free = shutil.disk_usage(self._folder).free
            if self.free >= 3 * self.size:
                self._file = TemporaryFile(dir=self._folder)  # noqa: SIM115
                _allocate(self._file.fileno(), self.size)
                self._leave_room_to_start()

    def release(self) -> bool:
        """Give the space back to the disk. False if none was set aside."""
        file, self._file = self._file, None
        if file:
            file.close()
            self.free = self.size
            with suppress(OSError):
                (self._folder / RESERVE_FILE).unlink()
        return file is not None

    def close(self) -> None:
        if self._file:
            self._file.close()
        with suppress(OSError):
            self._leave_room_to_start()

    def check(self, unused_bytes: Callable[[], int]) -> None:
        """Raise unless there is room for new work. `unused_bytes` are those within the store's own files."""
        if not self.held:
            self.take()
        wanted = self.size * (1.5 if self._full else 1.25)
        full = not self.held and self.free + unused_bytes() < wanted
        if full and not self._full:
            logger.error("the disk of %s is full: delete sessions, or free some space", self._folder)
        elif self._full and not full:
            logger.info("the disk has room again")
        self._full = full
        if full:
            raise StoreError(_FULL)

    def check_fits(self, size: int) -> None:
        """Raise unless half of the reserve would be left after the files have grown by `size`."""
        if shutil.disk_usage(self._folder).free + (self.size if self.held else 0) - size < self.size // 2:
            raise StoreError(_FULL)

    def _leave_room_to_start(self) -> None:
        with open(self._folder / RESERVE_FILE, "ab", opener=open_private) as file:
            _allocate(file.fileno(), START_BYTES)


def _allocate(descriptor: int, size: int) -> None:
    if hasattr(os, "posix_fallocate"):  # macOS has none.
        os.posix_fallocate(descriptor, 0, size)
