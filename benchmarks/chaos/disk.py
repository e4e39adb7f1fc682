"""A power cut for SQLite, which takes back every commit that had not been synced.

The gateway notes how far its write-ahead log went when each sync began, and the cut shortens the log to that.
The offsets are those of the log's index: https://sqlite.org/walformat.html
"""

import functools
import os
import sys
import time
from pathlib import Path

from turngate.store.folder import sync_file
from turngate.store.sqlite import syncer
from turngate.store.sqlite.files import DATABASE_FILE, LOCK_FILE

SYNC_SECONDS = 0.02
"""As on a slow disk, so that there is mostly something to lose."""

_INDEX, _NOTE = f"{DATABASE_FILE}-shm", "last-sync"
_INDEX_BYTES = 136
_PAGE_SIZE, _FRAMES, _SALTS, _CHECKPOINTED = slice(14, 16), slice(16, 20), slice(32, 40), slice(128, 132)
_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24


def note_syncs(data_dir: Path) -> None:
    """Call this in the gateway's process."""

    @functools.cache  # Closing a descriptor of the index would drop SQLite's locks.
    def opened(name: str) -> int:
        return os.open(data_dir / name, os.O_RDWR | os.O_CREAT)

    def sync(descriptor: int) -> None:
        index = os.pread(opened(_INDEX), _INDEX_BYTES, 0)
        time.sleep(SYNC_SECONDS)
        sync_file(descriptor)
        os.pwrite(opened(_NOTE), index, 0)

    syncer.sync_file = sync  # type: ignore[attr-defined]


def discard_unsynced(data_dir: Path) -> int:
    """Call this once the gateway is dead. Returns how many written pages it has taken back."""
    index, note = (data_dir / _INDEX).read_bytes(), data_dir / _NOTE
    noted = note.read_bytes() if note.exists() else b""
    # The log gets new salts when it starts over. A checkpoint syncs it too, as far as it copies it.
    synced = max(_number(noted[_FRAMES]) * (noted[_SALTS] == index[_SALTS]), _number(index[_CHECKPOINTED]))
    frame_bytes = _FRAME_HEADER_BYTES + _number(index[_PAGE_SIZE])
    os.truncate(data_dir / f"{DATABASE_FILE}-wal", _HEADER_BYTES + synced * frame_bytes)
    (data_dir / _INDEX).unlink()
    (data_dir / LOCK_FILE).write_text("the id of an earlier boot")
    return max(_number(index[_FRAMES]) - synced, 0)


def _number(field: bytes) -> int:
    return int.from_bytes(field, sys.byteorder)
