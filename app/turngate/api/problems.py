"""Errors as each door tells them."""

import math
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from starlette.responses import Response
from starlette.types import Scope, Send

from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import encode
from turngate.sessions.log.feed import Closing
from turngate.store.base import DamagedError

PROBLEM_TYPE = "application/problem+json"
SUBPROTOCOL = "turngate.v1"
_MAX_NAMED_FAULTS = 3
_MAX_CLOSE_REASON_BYTES = 123

_CLOSINGS = {
    "unauthenticated": Closing.UNAUTHENTICATED,
    "forbidden": Closing.UNAUTHENTICATED,
    "not_found": Closing.NOT_FOUND,
    "bad_cursor": Closing.BAD_CURSOR,
    "quota": Closing.QUOTA,
}


def problem(error: TurngateError, headers: Mapping[str, str] | None = None) -> Response:
    title = HTTPStatus(error.status).phrase
    body = {"title": title, "status": error.status, "detail": error.detail}
    response = Response(
        encode(body | {"kind": error.kind, "retryable": error.retryable}), error.status, headers, PROBLEM_TYPE
    )
    if error.retry_after is not None:
        response.headers["Retry-After"] = str(max(1, math.ceil(error.retry_after)))
    if error.kind == "unauthenticated":
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def invalid(faults: Sequence[Mapping[str, Any]], skip: int = 0) -> TurngateError:
    """Pydantic's findings as one line that names the fields. It never repeats the values."""
    named = []
    for fault in faults[:_MAX_NAMED_FAULTS]:
        field = ".".join(str(part)[:64] for part in fault["loc"][skip:]) or "body"
        unknown = fault["type"] == "extra_forbidden"
        named.append(f"{field}: {'unknown field' if unknown else fault['msg'].removeprefix('Value error, ')}")
    return TurngateError("invalid_request", "; ".join(named))


def closing_for(error: TurngateError, *, draining: bool) -> Closing:
    if isinstance(error, DamagedError):
        return Closing.DAMAGED
    return _CLOSINGS.get(error.kind, Closing.RESTARTING if draining else Closing.TRY_AGAIN)


async def accept_socket(scope: Scope, send: Send) -> None:
    offered = SUBPROTOCOL in scope.get("subprotocols", ())
    await send({"type": "websocket.accept", "subprotocol": SUBPROTOCOL if offered else None})


async def close_socket(send: Send, code: Closing, reason: str) -> None:
    reason = reason.encode()[:_MAX_CLOSE_REASON_BYTES].decode(errors="ignore")
    await send({"type": "websocket.close", "code": int(code), "reason": reason})
