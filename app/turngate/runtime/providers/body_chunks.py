"""Encodes a request's body in chunks. With its images it may be 100 MB, and other sessions must go on."""

from collections.abc import AsyncIterator, Iterator

from turngate.protocol.json_steps import encode_in_steps
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.utils.give_way import between_steps

CHUNK_BYTES = 256 * 1024


async def body_chunks(body: JsonObject, *, sort: bool = False) -> AsyncIterator[bytes]:
    """Joined, they are `encode(body)`. With `sort`, every object's keys are in order."""
    pending, size = [], 0
    for piece in _pieces(body, sort):
        pending.append(piece)
        if (size := size + len(piece)) >= CHUNK_BYTES:
            yield b"".join(pending)
            await between_steps(size)
            pending, size = [], 0
    yield b"".join([*pending, b"}"])


def _pieces(body: JsonObject, sort: bool) -> Iterator[bytes]:
    yield b"{"
    for position, key in enumerate(sorted(body) if sort else body):
        yield b"%b%b:" % (b"," if position else b"", encode(key))
        if isinstance(value := body[key], list) and value:
            for index, item in enumerate(value):
                yield b"," if index else b"["
                yield from encode_in_steps(item, sort=sort)
            yield b"]"
        else:
            yield from encode_in_steps(value, sort=sort)
