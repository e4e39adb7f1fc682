"""A request's JSON body, read within its limits and made clean before any route sees it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope

from turngate.access.admission import REQUEST_BYTES, Admission, Holding
from turngate.access.caller import Caller
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import encode
from turngate.protocol.limits import MAX_MESSAGE_BYTES

HOLDING = "turngate.holding"
"""The key of the `Holding` in an admitted request's scope."""
SLOWEST_UPLOAD = 4096
"""Bytes a second. A body may fall behind this pace, or pause, by no more than `stall_timeout`."""
WITH_BODY = ("POST", "PUT", "PATCH")
_BODY_HEADERS = (b"content-type", b"content-length", b"transfer-encoding")


@asynccontextmanager
async def taken_in(
    scope: Scope,
    receive: Receive,
    caller: Caller,
    intake: Admission,
    stall_timeout: float,
    limit: int = MAX_MESSAGE_BYTES,
) -> AsyncIterator[Receive]:
    """Read the body, if the method has one, and give a `receive` that repeats it. Answer inside the block.

    Whatever its content type says, it is JSON: `curl -d` and `fetch` send none that is true. No body is `{}`.
    """
    if scope["type"] != "http":
        yield receive
        return
    with intake.holding(caller) as holding:
        scope[HOLDING] = holding
        if scope["method"] not in WITH_BODY:
            yield receive
            return
        holding.add(REQUEST_BYTES)
        data = await _read(scope, receive, holding, stall_timeout, limit)
        value = await intake.parse(caller, data) if data and not data.isspace() else {}
        if not isinstance(value, dict):
            raise TurngateError("invalid_request", "body: must be a JSON object")
        unread: list[Message] = [{"type": "http.request", "body": encode(value)}]
        del data, value
        kept = [header for header in scope["headers"] if header[0] not in _BODY_HEADERS]
        scope["headers"] = [*kept, (b"content-type", b"application/json")]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        yield replay


async def _read(scope: Scope, receive: Receive, holding: Holding, stall_timeout: float, limit: int) -> bytes:
    declared = Headers(scope=scope).get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        raise _too_large(limit)
    now = asyncio.get_running_loop().time
    data, deadline = bytearray(), now() + stall_timeout
    while True:
        try:
            async with asyncio.timeout_at(deadline):
                message = await receive()
        except TimeoutError:
            raise TurngateError("invalid_request", "the body stopped arriving, or is too slow") from None
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunk = message.get("body", b"")
        if len(data) + len(chunk) > limit:
            raise _too_large(limit)
        holding.add(len(chunk))
        data += chunk
        if not message.get("more_body"):
            return bytes(data)
        deadline = min(deadline + len(chunk) / SLOWEST_UPLOAD, now() + stall_timeout)


def _too_large(limit: int) -> TurngateError:
    return TurngateError("too_large", f"the body is over {limit} bytes")
