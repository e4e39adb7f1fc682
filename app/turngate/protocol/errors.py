"""The one error that callers see, and how each kind of it is sent over HTTP, JSON-RPC and a WebSocket."""

from enum import IntEnum
from typing import Literal, NamedTuple

ErrorKind = Literal[
    "invalid_request",
    "invalid_tools",
    "unknown_model",
    "refused",
    "unauthenticated",
    "forbidden",
    "not_found",
    "not_pending",
    "claimed",
    "no_active_turn",
    "bad_cursor",
    "turn_active",
    "too_large",
    "quota",
    "internal",
    "unsupported",
    "unavailable",
]

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
BUSY = -32001
NOT_INITIALIZED = -32002
DENIED = -32003


class _Wire(NamedTuple):
    status: int
    code: int
    retryable: bool = False


_KINDS: dict[ErrorKind, _Wire] = {
    "invalid_request": _Wire(422, INVALID_PARAMS),
    "invalid_tools": _Wire(422, INVALID_PARAMS),
    "unknown_model": _Wire(422, INVALID_PARAMS),
    "refused": _Wire(422, INVALID_PARAMS),
    "unauthenticated": _Wire(401, DENIED),
    "forbidden": _Wire(403, DENIED),
    "not_found": _Wire(404, INVALID_PARAMS),
    "not_pending": _Wire(409, INVALID_PARAMS),
    "claimed": _Wire(409, INVALID_PARAMS),
    "no_active_turn": _Wire(409, INVALID_PARAMS),
    "bad_cursor": _Wire(409, INVALID_PARAMS),
    "turn_active": _Wire(409, BUSY, retryable=True),
    "too_large": _Wire(413, INVALID_PARAMS),
    "quota": _Wire(429, BUSY, retryable=True),
    "internal": _Wire(500, INTERNAL_ERROR),
    "unsupported": _Wire(501, METHOD_NOT_FOUND),
    "unavailable": _Wire(503, BUSY, retryable=True),
}


class Closing(IntEnum):
    """Why a stream ends, as its WebSocket close code."""

    TOO_BIG = 1009
    INTERNAL = 1011
    RESTARTING = 1012
    TRY_AGAIN = 1013
    UNAUTHENTICATED = 4401
    NOT_FOUND = 4404
    BAD_CURSOR = 4409
    QUOTA = 4429
    DAMAGED = 4500


KIND_OF_CLOSING: dict[int, ErrorKind] = {
    Closing.UNAUTHENTICATED: "unauthenticated",
    Closing.NOT_FOUND: "not_found",
    Closing.BAD_CURSOR: "bad_cursor",
    Closing.QUOTA: "quota",
    Closing.INTERNAL: "internal",
}
"""Every other close code stands for `unavailable`."""


class TurngateError(Exception):
    """A refusal that is safe to show to the caller. `detail` names the field or the cause."""

    def __init__(self, kind: ErrorKind, detail: str, *, retry_after: float | None = None) -> None:
        super().__init__(detail)
        self.kind: ErrorKind = kind
        self.detail = detail
        self.retry_after = retry_after
        self.status, self.code, self.retryable = _KINDS[kind]


class NotJsonError(TurngateError):
    """Bytes that are not JSON at all: HTTP 400, or JSON-RPC's parse error."""

    def __init__(self, detail: str) -> None:
        super().__init__("invalid_request", detail)
        self.status, self.code = 400, PARSE_ERROR


class InternalError(TurngateError):
    """Stands in for an unexpected exception, whose own text is for the log and not for the caller."""

    def __init__(self) -> None:
        super().__init__("internal", "the gateway failed unexpectedly; its log has the cause")


class StartupError(Exception):
    """Something the operator must mend before a command can run. Printed as one line, with no traceback."""
