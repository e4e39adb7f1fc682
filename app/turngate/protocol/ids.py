"""Unguessable ids, and digests of the keys that callers choose."""

import hashlib
import re
import secrets

_ID = re.compile(r"[a-z]+_[0-9a-f]{32}")


def new_id(prefix: str) -> str:
    """128 random bits behind a prefix that says what the id names."""
    return f"{prefix}_{secrets.token_hex(16)}"


def is_id(text: str) -> bool:
    """Whether `new_id` could have made this. Nothing else that a caller sends is looked up in a store."""
    return _ID.fullmatch(text) is not None


def digest(*parts: str) -> str:
    """A fixed-size stand-in for a secret or a long key. Different tuples give different digests."""
    state = hashlib.sha256()
    for part in parts:
        data = part.encode("utf-8", "surrogatepass")
        state.update(len(data).to_bytes(8) + data)
    return state.hexdigest()[:40]


def turn_id_in(name: str) -> str | None:
    """The ids that the adapters give to messages and calls begin with the id of their turn."""
    turn_id = name.partition("-")[0]
    return turn_id if turn_id.startswith("turn_") and is_id(turn_id) else None
