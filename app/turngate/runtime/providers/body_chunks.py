"""Encodes a request's body in chunks. With its images it may be 100 MB, and other sessions must go on."""

from collections.abc import AsyncIterator

from turngate.protocol.json_steps import encode_in_steps
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.utils.give_way import between_steps

CHUNK_BYTES = 256 * 1024


async def body_chunks(body: JsonObject, *, sort: bool = False) -> AsyncIterator[bytes]:
    """Joined, they are `encode(body)`. With `sort`, every object's keys are in order."""
    pending, size = [], 0
    for piece in encode_in_steps(body, sort=sort, levels=2):
        pending.append(piece)
        if (size := size + len(piece)) >= CHUNK_BYTES:
            yield b"".join(pending)
            await between_steps(size)
            pending, size = [], 0
    if pending:
        yield b"".join(pending)
