"""JSON at the edges: whatever arrives becomes well-formed UTF-8 of bounded depth, or a named error."""

import re
from itertools import accumulate
from typing import Any

import msgspec

from turngate.protocol.errors import NotJsonError, TurngateError
from turngate.protocol.limits import MAX_JSON_DEPTH, MAX_JSON_VALUES

JsonObject = dict[str, Any]

_encoder = msgspec.json.Encoder()
encode = _encoder.encode
"""Compact UTF-8 JSON with no raw line feed, so an encoded value is always one line."""

encode_sorted = msgspec.json.Encoder(order="sorted").encode
"""With every object's keys in order, so that equal values have equal hashes."""

decode = msgspec.json.Decoder().decode
"""For JSON that we wrote ourselves. Anything from outside goes through `parse`."""

STEP_BYTES = 128 * 1024
"""How much of a long text is worked on in one pass of the event loop."""

BOM = b"\xef\xbb\xbf"
_SURROGATE_HINT = re.compile(rb"\\u[dD][89a-fA-F]")
# An escaped backslash is set aside first, so that the text `\\ud83d` is not taken for an escape.
_LONE_SURROGATE = re.compile(
    rb"(?<!\\u[dD][89abAB][0-9a-fA-F]{2})\\u[dD][c-fC-F][0-9a-fA-F]{2}"
    rb"|\\u[dD][89abAB][0-9a-fA-F]{2}(?!\\u[dD][c-fC-F][0-9a-fA-F]{2})"
)
_UNFINISHED = re.compile(
    rb"(?:\\u[dD][89abAB][0-9a-fA-F]{2})?(?:\\(?:u[0-9a-fA-F]{0,3})?)?\Z|[\xc0-\xff][\x80-\xbf]{0,2}\Z"
)
_SET_ASIDE = b"\xff"  # never part of valid UTF-8
# Depth and size are measured on a text's "marks", which `marks_of` picks out, without decoding it.
_ALL_BUT_MARKS = bytes(byte for byte in range(256) if byte not in b'[]{}",:')
_ONE_KIND_OF_EACH = bytes.maketrans(b"{}:", b"[],")
_DEPTH_CHANGE = bytes.maketrans(b"[]", b"\x01\xff")


def encode_line(value: Any) -> bytes:
    """With its line feed, and without the copy that adding one would make."""
    return _encoder.encode_lines((value,))


def scrub(data: bytes) -> bytes:
    """Replace invalid UTF-8 and lone surrogate escapes with U+FFFD. Works on one value or on many lines."""
    if not data.isascii():
        try:
            data.decode()
        except UnicodeDecodeError:
            data = data.decode(errors="replace").encode()
    if b"\\" in data and _SURROGATE_HINT.search(data):
        aside = data.replace(b"\\\\", _SET_ASIDE)
        data = _LONE_SURROGATE.sub(rb"\\ufffd", aside).replace(_SET_ASIDE, b"\\\\")
    return data


def whole_part(start: bytes) -> bytes:
    """The start of a text, without a character, an escape or a surrogate pair that its end may have cut."""
    found = _UNFINISHED.search(start.replace(b"\\\\", b"__")[-12:])
    return start[: len(start) - len(found[0])] if found else start


def too_deep(data: bytes, limit: int = MAX_JSON_DEPTH) -> bool:
    """Whether arrays and objects nest more than `limit` levels, found without building the value."""
    if len(data) <= limit or _count(data, b"[", limit) + _count(data, b"{", limit) <= limit:
        return False
    return _deeper(_outside_strings(marks_of(data)), limit)


def parse(data: bytes) -> Any:
    """Decode JSON from outside."""
    data = data.removeprefix(BOM)
    check_shape(data)
    try:
        return decode(scrub(data))
    except msgspec.DecodeError as error:
        raise NotJsonError(f"not valid JSON: {error}") from None


def check_shape(data: bytes) -> None:
    """Raise `too_large` if the JSON nests too deeply or has too many values to be decoded."""
    if len(data) > MAX_JSON_VALUES:
        check_marks(marks_of(data))
    elif too_deep(data):
        raise _depth_error()


def _count(data: bytes, mark: bytes, limit: int) -> int:
    """It stops once it is past `limit`. On a long text, `find` is many times faster than `count`."""
    count = end = 0
    while count <= limit and (end := data.find(mark, end) + 1):
        count += 1
    return count


def check_marks(marks: bytes) -> None:
    """As `check_shape`. The cheap checks come first, so no text costs more than a few passes over it."""
    if marks.count(b'"') <= 2 * MAX_JSON_VALUES:
        marks = _outside_strings(marks)
        if _deeper(marks[: 2 * MAX_JSON_VALUES], MAX_JSON_DEPTH):
            raise _depth_error()
        # Every value or key but the first follows a comma, a colon or an opening bracket.
        if len(marks) <= 2 * MAX_JSON_VALUES and len(marks) - marks.count(b"]") < MAX_JSON_VALUES:
            return
    raise TurngateError("too_large", f"JSON has more than {MAX_JSON_VALUES} values")


def count_values(data: bytes) -> int:
    """About how much this JSON adds to `MAX_JSON_VALUES`."""
    marks = marks_of(data)
    quotes = marks.count(b'"')
    return quotes // 2 if quotes > 2 * MAX_JSON_VALUES else len(_outside_strings(marks))


def marks_of(data: bytes) -> bytes:
    """Only the brackets, separators and unescaped quotes."""
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in data else data
    return unescaped.translate(_ONE_KIND_OF_EACH, _ALL_BUT_MARKS)


def _outside_strings(marks: bytes) -> bytes:
    return b"".join(marks.replace(b'""', b"").split(b'"')[::2])


def _deeper(marks: bytes, limit: int) -> bool:
    steps = marks.translate(_DEPTH_CHANGE, b",")
    return b"\x01" * (limit + 1) in steps or max(accumulate(memoryview(steps).cast("b")), default=0) > limit


def _depth_error() -> TurngateError:
    return TurngateError("too_large", f"JSON nests deeper than {MAX_JSON_DEPTH} levels")
