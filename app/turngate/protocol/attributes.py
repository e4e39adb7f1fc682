"""A session's attributes: short strings, such as a tenant's id, that only the operator controls."""

import re
from collections.abc import Mapping

from turngate.protocol.errors import TurngateError

MAX_ATTRIBUTES = 32
MAX_KEY_LENGTH = 128
MAX_VALUE_LENGTH = 256

KEY = re.compile(rf"[A-Za-z0-9_.:/-]{{1,{MAX_KEY_LENGTH}}}")
"""Wide enough for the names of JWT claims, such as `custom:tenant` and `https://app.example/tenant`."""
KEY_RULE = f"1 to {MAX_KEY_LENGTH} ASCII letters, digits and `_.:/-`"
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
"""What could start a new line in a header or a prompt, or cannot be encoded."""

Attributes = dict[str, str]


def check_attributes(given: Mapping[str, object]) -> Attributes:
    """Raises `invalid_request`."""
    if len(given) > MAX_ATTRIBUTES:
        raise TurngateError("invalid_request", f"attributes: at most {MAX_ATTRIBUTES} are allowed")
    checked = {}
    for key, value in given.items():
        if not KEY.fullmatch(key):
            raise TurngateError("invalid_request", f"attributes: the key {key[:64]!r} is not {KEY_RULE}")
        if not isinstance(value, str) or len(value) > MAX_VALUE_LENGTH or not value.strip():
            problem = f"must be a string of at most {MAX_VALUE_LENGTH} characters, and not blank"
            raise TurngateError("invalid_request", f"attributes.{key}: {problem}")
        if CONTROL_CHARACTER.search(value):
            raise TurngateError("invalid_request", f"attributes.{key}: holds a control character")
        checked[key] = value
    return checked
