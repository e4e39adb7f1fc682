"""JSON at the edges: whatever arrives becomes well-formed UTF-8 of bounded depth, or a named error."""

import re
from itertools import accumulate
from typing import Any

import msgspec

from turngate.protocol.errors import NotJsonError, TurngateError
from turngate.protocol.limits import MAX_JSON_DEPTH

JsonObject = dict[str, Any]

encode = msgspec.json.Encoder().encode
"""Compact UTF-8 JSON with no raw line feed, so an encoded value is always one line."""

decode = msgspec.json.Decoder().decode
"""For JSON that we wrote ourselves. Anything from outside goes through `parse`."""

_BOM = b"\xef\xbb\xbf"
_SURROGATE_HINT = re.compile(rb"\\u[dD][89a-fA-F]")
# An escaped backslash is set aside first, so that the text `\\ud83d` is not taken for an escape.
_LONE_SURROGATE = re.compile(
    rb"(?<!\\u[dD][89abAB][0-9a-fA-F]{2})\\u[dD][c-fC-F][0-9a-fA-F]{2}"
    rb"|\\u[dD][89abAB][0-9a-fA-F]{2}(?!\\u[dD][c-fC-F][0-9a-fA-F]{2})"
)
_SET_ASIDE = b"\xff"  # never part of valid UTF-8
_STRUCTURE_ONLY = bytes(byte for byte in range(256) if byte not in b'[]{}"')
_ONE_BRACKET_KIND = bytes.maketrans(b"{}", b"[]")
_STEP = bytes.maketrans(b"[]", b"\x01\xff")


def scrub(data: bytes) -> bytes:
    """Replace invalid UTF-8 and lone surrogate escapes with U+FFFD. Works on one value or on many lines."""
    if not data.isascii():
        try:
            data.decode()
        except UnicodeDecodeError:
            data = data.decode(errors="replace").encode()
    if b"\\u" in data and _SURROGATE_HINT.search(data):
        aside = data.replace(b"\\\\", _SET_ASIDE)
        data = _LONE_SURROGATE.sub(rb"\\ufffd", aside).replace(_SET_ASIDE, b"\\\\")
    return data


def too_deep(data: bytes, limit: int = MAX_JSON_DEPTH) -> bool:
    """Whether arrays and objects nest more than `limit` levels, found without building the value."""
    if len(data) <= limit or data.count(b"[") + data.count(b"{") <= limit:
        return False
    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_ONE_BRACKET_KIND, _STRUCTURE_ONLY)
    brackets = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    if b"[" * (limit + 1) in brackets:
        return True
    return max(accumulate(memoryview(brackets.translate(_STEP)).cast("b")), default=0) > limit


def parse(data: bytes) -> Any:
    """Decode JSON from outside."""
    data = scrub(data.removeprefix(_BOM))
    if too_deep(data):
        raise TurngateError("too_large", f"JSON nests deeper than {MAX_JSON_DEPTH} levels")
    try:
        return decode(data)
    except msgspec.DecodeError as error:
        raise NotJsonError(f"not valid JSON: {error}") from None
