"""Pictures to send, and a search for what is left of them on disk."""

import base64
import os
import random
import struct
import zlib
from pathlib import Path


def png(seed, side=16):
    """A real PNG of noise, different for each seed."""
    noise = random.Random(seed)
    rows = b"".join(b"\0" + noise.randbytes(3 * side) for _ in range(side))
    chunks = [
        (b"IHDR", struct.pack(">2I5B", side, side, 8, 2, 0, 0, 0)),
        (b"IDAT", zlib.compress(rows)),
        (b"IEND", b""),
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks
    )


def image_part(data, media_type="image/png"):
    return {
        "type": "image_url",
        "image_url": {"url": f"data:{media_type};base64,{base64.b64encode(data).decode()}"},
    }


def _contents(folder):
    # `rglob` fails on a folder that is being deleted.
    for parent, folders, names in os.walk(folder):
        if ".cache" in folders:  # Oda unpacks its own libraries there, with their icons.
            folders.remove(".cache")
        for path in (Path(parent, name) for name in names):
            try:
                yield path, path.read_bytes()
            except FileNotFoundError:
                continue


def files_with(folder, text):
    return [path for path, data in _contents(folder) if text.encode() in data]


def image_files(folder):
    return {
        path for path, data in _contents(folder) if data.startswith((b"\x89PNG", b"\xff\xd8\xff", b"RIFF"))
    }
