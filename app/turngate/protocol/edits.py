"""A person's edit of a call's arguments, and the large integers that a browser rounds on the way.

JavaScript reads 7301948265510034177 as a float, and writes that back as 7301948265510034000.
"""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from msgspec import Raw

from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject, decode

MAX_SAFE_INTEGER = 2**53 - 1


def edited_arguments(original: Raw, posted: JsonObject) -> JsonObject | None:
    """`posted` with the original's rounded integers made exact again, or None if it changes nothing."""
    before = decode(original)
    exact: defaultdict[Decimal, set[int]] = defaultdict(set)
    for number in unsafe_integers(before):
        exact[_as_javascript_writes(number)].add(number)
    edited: JsonObject = _restore(posted, before, exact) if exact else posted
    return None if same_arguments(edited, before) else edited


def unsafe_integers(value: Any) -> Iterator[int]:
    """The integers in a JSON value that a JavaScript number may not hold exactly."""
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from unsafe_integers(member)
    elif isinstance(value, int) and abs(value) > MAX_SAFE_INTEGER:
        yield value


def same_arguments(posted: Any, original: Any) -> bool:
    """Whether `posted` is `original`, or what a browser makes of it. Unlike in Python, `true` is not 1."""
    if isinstance(posted, dict) and isinstance(original, dict):
        return posted.keys() == original.keys() and all(
            same_arguments(posted[k], original[k]) for k in posted
        )
    if isinstance(posted, list) and isinstance(original, list):
        return len(posted) == len(original) and all(map(same_arguments, posted, original))
    if posted == original:
        return isinstance(posted, bool) == isinstance(original, bool)
    rounded = type(posted) in (int, float) and type(original) is int and abs(original) > MAX_SAFE_INTEGER
    return rounded and Decimal(str(posted)) == _as_javascript_writes(original)


def _restore(posted: Any, original: Any, exact: dict[Decimal, set[int]]) -> Any:
    """`original` is what stood in the same place, as far as that is known."""
    if isinstance(posted, dict):
        members = original if isinstance(original, dict) else {}
        return {key: _restore(value, members.get(key), exact) for key, value in posted.items()}
    if isinstance(posted, list):
        items = (
            original if isinstance(original, list) and len(original) == len(posted) else [None] * len(posted)
        )
        return [_restore(value, item, exact) for value, item in zip(posted, items, strict=True)]
    if type(posted) not in (int, float) or not (meant := exact.get(Decimal(str(posted)))):
        return posted
    if type(original) is int and original in meant:
        return original
    if len(meant) > 1:
        detail = f"args: {posted} may be a rounded {min(meant)} or {max(meant)}; send the exact integer"
        raise TurngateError("invalid_request", detail)
    return min(meant)


def _as_javascript_writes(number: int) -> Decimal:
    """Going through text turns an integer beyond a float's range into infinity, and not into an error."""
    return Decimal(repr(float(str(number))))
