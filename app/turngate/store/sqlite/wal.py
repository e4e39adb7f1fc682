"""How far SQLite has written in its write-ahead log.

The file's size does not tell, since a log that starts over reuses it; and shrinking the file each time
would hold up writers. The layout is described in SQLite's `wal.c`: a frame is part of the current log if it
has the header's salts.
"""

import os

_HEADER_BYTES, _PAGE_SIZE, _SALTS = 32, slice(8, 12), slice(16, 24)
_FRAME_HEADER_BYTES, _FRAME_SALTS = 24, slice(8, 16)


def is_past(path: str, size: int) -> bool:
    """Whether the current log is longer than about `size`. SQLite keeps no lock on this file to be lost."""
    try:
        with open(path, "rb", buffering=0) as wal:
            header = wal.read(_HEADER_BYTES)
            frame_bytes = _FRAME_HEADER_BYTES + int.from_bytes(header[_PAGE_SIZE])
            frame = os.pread(wal.fileno(), _FRAME_HEADER_BYTES, _HEADER_BYTES + size - size % frame_bytes)
    except OSError:
        return False
    return bool(frame) and frame[_FRAME_SALTS] == header[_SALTS]
