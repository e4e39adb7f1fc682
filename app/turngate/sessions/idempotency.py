"""Telling a repeated request from another one that was sent with the same idempotency key."""

import hashlib
from typing import Any

import msgspec

from turngate.protocol.errors import TurngateError


def request_digest(*request: Any) -> str:
    """The same for two requests that differ only in the order of their keys."""
    return hashlib.sha256(msgspec.json.encode(request, order="sorted")).hexdigest()[:40]


def key_reused() -> TurngateError:
    return TurngateError("invalid_request", "idempotency key: it was used for another request; use a new key")
