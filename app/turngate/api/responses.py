"""JSON replies, downloads, and errors in the forms that HTTP and WebSockets give them."""

import asyncio
import contextlib
import math
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from starlette.requests import ClientDisconnect
from starlette.responses import Response, StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from turngate.access.admission import REQUEST_BYTES
from turngate.protocol import views
from turngate.protocol.errors import KIND_OF_CLOSING, Closing, TurngateError
from turngate.protocol.jsonio import encode
from turngate.protocol.utils.give_way import LARGE_BYTES
from turngate.store.base import DamagedError

HELD_BYTES = "turngate.held_bytes"
"""The key of the request's `HeldBytes` in its scope."""
PROBLEM_TYPE = "application/problem+json"
SUBPROTOCOL = "turngate.v1"
_DOWNLOAD_BYTES = 1024 * 1024
"""What a download counts against its caller: a chunk, and the buffers that it passes through."""
_MAX_NAMED_FAULTS = 3
_MAX_CLOSE_REASON_BYTES = 123

_CLOSE_CODES = {kind: code for code, kind in KIND_OF_CLOSING.items()} | {"forbidden": Closing.UNAUTHENTICATED}


class JsonResponse(Response):
    """A view, or bytes that are JSON already. A large one counts against its caller until it is read."""

    media_type = "application/json"

    def __init__(self, content: object, status: int = 200) -> None:
        body = content if isinstance(content, bytes) else encode(content)
        super().__init__(body, status, {"Cache-Control": "no-store"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if len(self.body) <= REQUEST_BYTES:
            await super().__call__(scope, receive, send)
            return
        # Only a GET may still be refused: any other request has had its effect.
        scope[HELD_BYTES].add(len(self.body), refusable=scope["method"] == "GET")
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        for start in range(0, len(self.body), LARGE_BYTES):
            piece = self.body[start : start + LARGE_BYTES]
            await send({"type": "http.response.body", "body": piece, "more_body": True})
            await asyncio.sleep(0)
        await send({"type": "http.response.body"})  # The server waits here until its buffer has drained.


class DownloadResponse(StreamingResponse):
    """Sends one chunk at a time, and gives up on a client that takes none for `stall_timeout`."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope[HELD_BYTES].add(_DOWNLOAD_BYTES)

        async def send_in_time(message: Message) -> None:
            try:
                async with asyncio.timeout(scope["app"].state.settings.limits.stall_timeout):
                    await send(message)
            except TimeoutError:
                raise ClientDisconnect from None

        await super().__call__(scope, receive, send_in_time)


def problem(error: TurngateError, headers: Mapping[str, str] | None = None) -> Response:
    view = views.Problem(
        HTTPStatus(error.status).phrase, error.status, error.detail, error.kind, error.retryable
    )
    response = Response(encode(view), error.status, headers, PROBLEM_TYPE)
    if error.retry_after is not None:
        response.headers["Retry-After"] = str(max(1, math.ceil(error.retry_after)))
    if error.kind == "unauthenticated":
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def validation_error(faults: Sequence[Mapping[str, Any]], skip: int = 0) -> TurngateError:
    """Pydantic's findings as one line that names the fields. It never repeats the values."""
    named = []
    for fault in faults[:_MAX_NAMED_FAULTS]:
        field = ".".join(str(part)[:64] for part in fault["loc"][skip:]) or "body"
        unknown = fault["type"] == "extra_forbidden"
        named.append(f"{field}: {'unknown field' if unknown else fault['msg'].removeprefix('Value error, ')}")
    return TurngateError("invalid_request", "; ".join(named))


def close_code(error: TurngateError, *, draining: bool) -> int:
    if isinstance(error, DamagedError):
        return Closing.DAMAGED
    return _CLOSE_CODES.get(error.kind, Closing.RESTARTING if draining else Closing.TRY_AGAIN)


async def accept_socket(scope: Scope, send: Send) -> None:
    offered = SUBPROTOCOL in scope.get("subprotocols", ())
    await send({"type": "websocket.accept", "subprotocol": SUBPROTOCOL if offered else None})


async def close_socket(send: Send, code: int, reason: str = "") -> None:
    reason = reason.encode()[:_MAX_CLOSE_REASON_BYTES].decode(errors="ignore")
    await send({"type": "websocket.close", "code": int(code), "reason": reason})


async def refuse_socket(scope: Scope, send: Send, code: int, reason: str = "") -> None:
    """A browser cannot read the status of a refused upgrade, so the socket is accepted and then closed."""
    with contextlib.suppress(OSError, RuntimeError):  # It may be accepted already, or the client may be gone.
        await accept_socket(scope, send)
    with contextlib.suppress(OSError, RuntimeError):
        await close_socket(send, code, reason)
