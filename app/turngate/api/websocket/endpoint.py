"""A session's WebSocket.

One task writes the log's frames. Another reads requests, and runs them one at a time in the order sent.
A `turn/start` is answered before any of that turn's events are written.
"""

import asyncio
import contextlib
import logging
from typing import Any

from pydantic import ValidationError
from starlette.datastructures import QueryParams
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from turngate.access.policy import Action
from turngate.access.tokens import check_expiry
from turngate.api.context import CONTEXT, RequestContext
from turngate.api.responses import accept_socket, close_socket, validation_error
from turngate.api.rest.common import SESSION
from turngate.api.routing import Router
from turngate.api.streaming.connection import connection_of
from turngate.api.websocket import jsonrpc
from turngate.api.websocket.methods import METHODS, DeferredResult, Result, SocketClient
from turngate.api.websocket.writer import SocketWriter
from turngate.protocol.errors import METHOD_NOT_FOUND, Closing, InternalError, TurngateError
from turngate.protocol.limits import MAX_MESSAGE_BYTES, MAX_QUEUED_TURNS
from turngate.sessions.log.feed import FeedClosedError

logger = logging.getLogger(__name__)

MAX_WAITING_REPLIES = 2 * MAX_QUEUED_TURNS
"""Requests of one socket that wait for a turn to end. Past this it is not read until one is answered."""
REFUSAL_PAUSE = 0.02
"""How long a user's socket is not read after a refusal that `requests_per_minute` does not bound."""
_PAUSED_REFUSALS = ("invalid_request", "too_large", "unauthenticated", "forbidden", "quota")


async def session_socket(scope: Scope, receive: Receive, send: Send) -> None:
    """An error raised here becomes a close code in the middleware."""
    context: RequestContext = scope[CONTEXT]
    session, query, connection = context.session, QueryParams(scope["query_string"]), connection_of(scope)
    async with context.gateway.streams.open(context.caller, scope, send) as stream:
        after = await session.cursor(query["after"]) if query.get("after") else None
        view = await session.describe(context.caller)
        after = view.seq if after is None else after
        try_send = connection.try_send if connection else None
        writer = SocketWriter(stream, try_send, batch=query.get("batch") in ("1", "true"))
        socket = _Socket(SocketClient(context, stream), writer)
        await accept_socket(scope, stream.send)
        await socket.send(jsonrpc.attached(view))
        del view, query  # An idle socket should hold little.
        await socket.serve(receive, after)


router = Router("Events")
router.websocket(SESSION + "/ws", Action.READ, session_socket)


class _Socket:
    __slots__ = ("_client", "_context", "_stream", "_waiting", "_writer")

    def __init__(self, client: SocketClient, writer: SocketWriter) -> None:
        self._client, self._context, self._stream = client, client.context, client.stream
        self._writer = writer
        self._waiting: set[asyncio.Task[None]] = set()

    async def send(self, data: bytes) -> None:
        try:
            await self._stream.write({"type": "websocket.send", "text": data.decode()}, len(data))
        except FeedClosedError as closed:
            self._stream.end(closed.code, closed.reason)
        except ClientDisconnect:
            pass  # `serve` is about to receive the disconnect.

    async def serve(self, receive: Receive, after: int) -> None:
        writing = asyncio.create_task(self._write_log(after))
        try:
            while (message := await receive())["type"] != "websocket.disconnect":
                if message["type"] == "websocket.receive" and not self._stream.ending:
                    await self._handle(message.get("text"))
                del message
        finally:
            self._context.session.socket_closed(self._client)
            for task in (writing, *self._waiting):
                task.cancel()

    async def _write_log(self, after: int) -> None:
        session = self._context.session
        if ending := await self._stream.run(lambda: self._writer.write_log(session, after)):
            session.socket_closed(self._client)
            with contextlib.suppress(ClientDisconnect):
                await close_socket(self._stream.send, ending.code, ending.reason)

    async def _handle(self, text: str | None) -> None:
        context = self._context
        frame: Any = None
        outcome: Result | DeferredResult | TurngateError
        try:
            if text is None:
                raise jsonrpc.bad_frame("send JSON-RPC as text messages, not binary ones")
            if len(data := text.encode()) > MAX_MESSAGE_BYTES:
                self._stream.end(Closing.TOO_BIG, f"a message is over {MAX_MESSAGE_BYTES} bytes")
                return
            frame = await context.gateway.admission.parse(context.caller, data)
            outcome = await self._call(frame)
        except Exception as failure:
            outcome = self._as_refusal(failure)
        if not jsonrpc.is_notification(frame):
            await self._answer(jsonrpc.request_id(frame), outcome)
        self._writer.resume()
        if isinstance(outcome, TurngateError) and outcome.kind in _PAUSED_REFUSALS and context.caller.user:
            await asyncio.sleep(REFUSAL_PAUSE)

    async def _call(self, frame: Any) -> Result | DeferredResult:
        name, given = jsonrpc.unpack(frame, self._context.session.id)
        if name not in METHODS:
            raise jsonrpc.bad_frame(f"unknown method '{name[:64]}'", METHOD_NOT_FOUND)
        method = METHODS[name]
        if name != "auth/refresh":
            check_expiry(self._context.caller)
        await self._context.admit(method.action)
        try:
            params = method.params.model_validate(given)
        except ValidationError as error:
            raise validation_error(error.errors(include_input=False, include_url=False)) from None
        if name == "turn/start":
            self._writer.pause()
        return await method.run(self._client, params) or {}

    async def _answer(self, request_id: Any, outcome: Result | DeferredResult | TurngateError) -> None:
        if not callable(outcome):
            await self.send(jsonrpc.answer(request_id, outcome))
            return
        task = asyncio.create_task(self._answer_later(request_id, outcome))
        self._waiting.add(task)
        task.add_done_callback(self._waiting.discard)
        if len(self._waiting) >= MAX_WAITING_REPLIES:
            await asyncio.wait(self._waiting, return_when=asyncio.FIRST_COMPLETED)

    async def _answer_later(self, request_id: Any, result: DeferredResult) -> None:
        try:
            await self._answer(request_id, await result())
        except Exception as failure:
            await self._answer(request_id, self._as_refusal(failure))

    def _as_refusal(self, failure: Exception) -> TurngateError:
        if isinstance(failure, TurngateError):
            return failure
        logger.error("a request failed", exc_info=failure, extra={"session_id": self._context.session.id})
        return InternalError()
