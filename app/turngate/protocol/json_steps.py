"""JSON with very long texts, decoded or encoded a slice at a time, so that other work can run between."""

import io
from collections.abc import Generator, Iterator
from typing import Any

import msgspec

from turngate.protocol.errors import NotJsonError, TurngateError
from turngate.protocol.jsonio import (
    BOM,
    STEP_BYTES,
    check_marks,
    decode,
    encode,
    encode_sorted,
    marks_of,
    scrub,
    whole_part,
)
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.protocol.utils.give_way import between_steps

Steps = Generator[int, None, Any]
"""It yields about how many bytes its next step works on, and returns the value."""

LONG_BYTES = 4 * 1024 * 1024
"""Anything shorter takes one step."""
_DEPTH = 6
_WIDTH = 256
"""A long text is looked for no deeper than `_DEPTH`, and only among this many values at each level."""

_decode_one_level = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw]).decode


def parse_in_steps(data: bytes) -> Steps:
    """As `parse`."""
    scrubbed, marks, room = io.BytesIO(), [], max(len(data) + STEP_BYTES, MAX_MESSAGE_BYTES)
    for piece in _slices(memoryview(data.removeprefix(BOM))):
        scrubbed.write(scrub(piece))
        marks.append(marks_of(piece))
        if scrubbed.tell() > room:
            raise TurngateError("too_large", "the JSON is too large once its invalid UTF-8 is replaced")
        yield STEP_BYTES
    check_marks(b"".join(marks))
    yield len(data)
    try:
        return (yield from decode_in_steps(scrubbed.getvalue()))
    except msgspec.DecodeError as error:
        raise NotJsonError(f"not valid JSON: {error}") from None


def decode_in_steps(data: bytes | msgspec.Raw, depth: int = _DEPTH) -> Steps:
    """As `decode`."""
    if len(data) < LONG_BYTES:
        return decode(data)
    view = memoryview(data)
    first = bytes(view[:1])
    if first == b'"' and isinstance(data, msgspec.Raw):  # Only then is it known to be one whole text.
        text = ""  # CPython grows it in place, so that no step has to fill all of its memory.
        for piece in _slices(view[1:-1]):
            text += decode(b'"%b"' % piece)
            yield STEP_BYTES
        return text
    level: Any = _decode_one_level(data) if depth and first in (b"{", b"[") else None
    if level is None or len(level) > _WIDTH:
        yield len(data)
        return decode(data)
    for key in level.keys() if isinstance(level, dict) else range(len(level)):
        yield len(level[key])
        level[key] = yield from decode_in_steps(level[key], depth - 1)
    return level


def encode_in_steps(value: Any, *, sort: bool = False, levels: int = 0) -> Iterator[bytes]:
    """Joined, they are `encode(value)`. With `sort`, every object's keys are in order.

    The outer `levels` of objects and arrays are encoded item by item, even if they hold no long text.
    """
    by_item = levels > 0 and isinstance(value, dict | list) and len(value) > 0
    if not by_item and not _has_long_text(value, _DEPTH):
        yield encode_sorted(value) if sort else encode(value)
    elif isinstance(value, str):
        yield b'"'
        yield from (encode(value[at : at + STEP_BYTES])[1:-1] for at in range(0, len(value), STEP_BYTES))
        yield b'"'
    elif isinstance(value, dict):
        for index, key in enumerate(sorted(value) if sort else value):
            yield b"%b%b:" % (b"," if index else b"{", encode(key))
            yield from encode_in_steps(value[key], sort=sort, levels=levels - 1)
        yield b"}"
    else:
        for index, item in enumerate(value):
            yield b"," if index else b"["
            yield from encode_in_steps(item, sort=sort, levels=levels - 1)
        yield b"]"


async def json_size(value: Any) -> int:
    size = 0
    for piece in encode_in_steps(value):
        size += len(piece)
        if len(piece) >= STEP_BYTES:
            await between_steps(len(piece))
    return size


def _has_long_text(value: Any, depth: int) -> bool:
    if isinstance(value, str):
        return len(value) >= LONG_BYTES
    if depth and isinstance(value, dict | list) and len(value) <= _WIDTH:
        for item in value.values() if isinstance(value, dict) else value:
            if _has_long_text(item, depth - 1):
                return True
    return False


def _slices(data: memoryview) -> Iterator[bytes]:
    start = 0
    while start < len(data):
        piece = bytes(data[start : start + STEP_BYTES])
        if start + STEP_BYTES < len(data):
            piece = whole_part(piece)
        yield piece
        start += len(piece)
