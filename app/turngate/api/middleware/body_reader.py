"""Reads a request's body within its route's size limit, its caller's share of memory, and a minimum pace."""

import asyncio
import io
from collections.abc import AsyncIterator

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from turngate.access.admission import REQUEST_BYTES, HeldBytes
from turngate.api.context import CONTEXT, ROUTE, RequestContext
from turngate.api.middleware.base import RequestMiddleware
from turngate.api.middleware.posted_history import HistoryTrimmer
from turngate.api.responses import HELD_BYTES
from turngate.api.routing import JSON_BODY
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import parse
from turngate.protocol.limits import MAX_JSON_VALUES, MAX_MESSAGE_BYTES

SLOWEST_UPLOAD = 4096
"""Bytes a second. A body may fall behind this pace, or pause, by no more than `stall_timeout`."""
_SCAN_BYTES = 16 * 1024
"""Of a posted history, in one pass of the event loop."""
_WITH_BODY = ("POST", "PUT", "PATCH")


class BodyMiddleware(RequestMiddleware):
    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        context: RequestContext | None = scope.get(CONTEXT)
        # A request to an open route has no user to count its bytes against. Its route's limit must be small.
        with context.gateway.admission.hold(context.caller) if context else HeldBytes() as held:
            scope[HELD_BYTES] = held
            body = await _read(scope, receive, held) if scope.get("method") in _WITH_BODY else b""
            if context is None:
                await parse_body(scope, body)
            elif context.from_node and not await context.from_node.covers(scope["query_string"], body):
                raise TurngateError(
                    "unauthenticated", "the query or body is not the one that the node signed"
                )
            else:
                context.body = body
            await self.app(scope, receive, send)


async def parse_body(scope: Scope, body: bytes) -> None:
    """If the route takes JSON, put the body where it will find it. No body at all counts as `{}`.

    The content type is ignored, because `curl -d` and `fetch` send a wrong one by default.
    """
    if not scope[ROUTE].takes_json:
        return
    context: RequestContext | None = scope.get(CONTEXT)
    if not body or body.isspace():
        value = {}
    else:
        value = await context.gateway.admission.parse(context.caller, body) if context else parse(body)
    if not isinstance(value, dict):
        raise TurngateError("invalid_request", "body: must be a JSON object")
    scope[JSON_BODY] = value
    scope["headers"] = [(b"content-type", b"application/json"), *scope["headers"]]


async def _read(scope: Scope, receive: Receive, held: HeldBytes) -> bytes:
    route, context = scope[ROUTE], scope.get(CONTEXT)
    # Another node has already trimmed the history that it forwards, and has signed what is left.
    is_trimmed = route.repeats_history and context and context.from_node
    limit = MAX_MESSAGE_BYTES if is_trimmed else route.max_body
    length = Headers(scope=scope).get("content-length", "")
    declared = int(length) if length.isdecimal() else None
    held.add(REQUEST_BYTES)
    if declared and declared > limit:
        raise _too_large(limit)
    chunks = _chunks(receive, limit, scope["app"].state.settings.limits.stall_timeout)
    if route.repeats_history and not is_trimmed and (declared is None or declared > MAX_JSON_VALUES):
        return await _read_history(chunks, held)
    # An upload gets all its memory at once, since a buffer that grows is copied.
    reserved = declared if declared and limit > MAX_MESSAGE_BYTES else 0
    held.add(reserved)
    body = io.BytesIO(bytes(reserved))
    async for chunk in chunks:
        held.add(0 if reserved else len(chunk))
        body.write(chunk)
    return body.getvalue()


async def _read_history(chunks: AsyncIterator[bytes], held: HeldBytes) -> bytes:
    trimmer, most = HistoryTrimmer(), 0
    async for chunk in chunks:
        for start in range(0, len(chunk), _SCAN_BYTES):
            trimmer.write(chunk[start : start + _SCAN_BYTES])
            await asyncio.sleep(0)
        held.add(max(trimmer.size - most, 0))
        most = max(trimmer.size, most)
    return trimmer.getvalue()


async def _chunks(receive: Receive, limit: int, stall_timeout: float) -> AsyncIterator[bytes]:
    now = asyncio.get_running_loop().time
    size, deadline = 0, now() + stall_timeout
    while True:
        try:
            async with asyncio.timeout_at(deadline):
                message = await receive()
        except TimeoutError:
            raise TurngateError("invalid_request", "the body stopped arriving, or is too slow") from None
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunk = message.get("body", b"")
        if (size := size + len(chunk)) > limit:
            raise _too_large(limit)
        yield chunk
        if not message.get("more_body"):
            return
        deadline = min(deadline + len(chunk) / SLOWEST_UPLOAD, now() + stall_timeout)


def _too_large(limit: int) -> TurngateError:
    return TurngateError("too_large", f"the body is over {limit} bytes")
