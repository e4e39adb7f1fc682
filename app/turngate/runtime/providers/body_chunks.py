"""Encodes a request's body in chunks. With its images it may be 100 MB, and other sessions must go on."""

import asyncio
from collections.abc import Iterator

from turngate.protocol.jsonio import JsonObject, encode

CHUNK_BYTES = 256 * 1024


async def body_chunks(body: JsonObject) -> list[bytes]:
    """Joined, they are `encode(body)`."""
    chunks, pending, size = [], [], 0
    for piece in _pieces(body):
        pending.append(piece)
        if (size := size + len(piece)) >= CHUNK_BYTES:
            chunks.append(b"".join(pending))
            pending, size = [], 0
            await asyncio.sleep(0)
    return [*chunks, b"".join([*pending, b"}"])]


def _pieces(body: JsonObject) -> Iterator[bytes]:
    yield b"{"
    for position, (key, value) in enumerate(body.items()):
        yield b"%b%b:" % (b"," if position else b"", encode(key))
        if isinstance(value, list) and value:
            for index, item in enumerate(value):
                yield b"," if index else b"["
                yield encode(item)
            yield b"]"
        else:
            yield encode(value)
