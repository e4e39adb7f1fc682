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
from starlette.types import ASGIApp, Receive, Scope, Send

from turngate.access.tokens import check_expiry
from turngate.api.middleware.authorization import VISIT, RequestContext
from turngate.api.problems import accept_socket, close_socket, invalid
from turngate.api.websocket import frames
from turngate.api.websocket.methods import METHODS, Client, Later, Result
from turngate.api.websocket.writer import CLOSED, SocketWriter
from turngate.protocol.errors import TurngateError
from turngate.protocol.limits import MAX_MESSAGE_BYTES, MAX_QUEUED_TURNS
from turngate.sessions.log.feed import Closing, FeedClosedError

logger = logging.getLogger(__name__)

MAX_WAITING_REPLIES = 2 * MAX_QUEUED_TURNS
"""Requests of one socket that wait for a turn to end. Past this it is not read until one is answered."""
REFUSAL_PAUSE = 0.02
"""How long a user's socket is not read after a refusal that `requests_per_minute` does not bound."""
_ABUSABLE = ("invalid_request", "too_large", "unauthenticated", "forbidden", "quota")


class SessionSocket:
    """The endpoint, as middleware behind the gate: Starlette's routing would wrap every write.

    An error raised before the upgrade is accepted becomes a close code in the gate.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "websocket":
            await self._app(scope, receive, send)
            return
        visit: RequestContext = scope[VISIT]
        session, query = visit.session, QueryParams(scope["query_string"])
        async with visit.gateway.streams.open(visit.caller, scope) as stream:
            after = await session.cursor(query["after"]) if query.get("after") else None
            view = await session.describe(visit.caller)
            after = view.seq if after is None else after
            at_once = getattr(scope["app"].state, "sends_at_once", False)
            writer = SocketWriter(stream, send, batch=query.get("batch") in ("1", "true"), at_once=at_once)
            connection = _Connection(Client(visit, stream), send, writer)
            with contextlib.suppress(OSError):
                await accept_socket(scope, send)
                await connection.send(frames.attached(view))
                del view, query  # an idle socket should hold little
                await connection.serve(receive, after)


class _Connection:
    __slots__ = ("_client", "_send", "_waiting", "_writer")

    def __init__(self, client: Client, send: Send, writer: SocketWriter) -> None:
        self._client = client
        self._send = send
        self._writer = writer
        self._waiting: set[asyncio.Task[None]] = set()

    async def send(self, data: bytes) -> None:
        stream = self._client.stream
        try:
            with contextlib.suppress(*CLOSED), stream.unread.writing(len(data), len(data)):
                await self._send({"type": "websocket.send", "text": data.decode()})
        except FeedClosedError as closed:
            stream.end(closed.code, closed.reason)

    async def serve(self, receive: Receive, after: int) -> None:
        writing = asyncio.create_task(self._write(after))
        try:
            while (message := await receive())["type"] != "websocket.disconnect":
                if message["type"] == "websocket.receive" and not self._client.stream.ended:
                    await self._handle(message.get("text"))
                del message
        finally:
            self._leave()
            for task in (writing, *self._waiting):
                task.cancel()

    def _leave(self) -> None:
        self._client.visit.session.release_claims(self._client)

    async def _write(self, after: int) -> None:
        session = self._client.visit.session
        with contextlib.suppress(*CLOSED):
            if ending := await self._client.stream.run(lambda: self._writer.pump(session, after)):
                self._leave()
                await close_socket(self._send, ending.code, ending.reason)

    async def _handle(self, text: str | None) -> None:
        visit = self._client.visit
        frame: Any = None
        outcome: Result | Later | TurngateError
        try:
            try:
                if text is None:
                    raise frames.bad_frame("send JSON-RPC as text messages, not binary ones")
                if len(data := text.encode()) > MAX_MESSAGE_BYTES:
                    self._client.stream.end(Closing.TOO_BIG, f"a message is over {MAX_MESSAGE_BYTES} bytes")
                    return
                frame = await visit.gateway.services.quotas.intake.parse(visit.caller, data)
                outcome = await self._call(frame)
            except TurngateError as error:
                outcome = error
            except Exception:
                logger.exception("a request failed", extra={"session_id": visit.session.id})
                outcome = TurngateError("unavailable", "the gateway could not carry out this request")
            if not frames.is_notification(frame):
                await self._answer(frames.request_id(frame), outcome)
        finally:
            self._writer.release()
        if isinstance(outcome, TurngateError) and outcome.kind in _ABUSABLE and not visit.caller.operator:
            await asyncio.sleep(REFUSAL_PAUSE)

    async def _call(self, frame: Any) -> Result | Later:
        visit = self._client.visit
        name, given = frames.unpack(frame, visit.session.id)
        if name not in METHODS:
            raise frames.unknown_method(name)
        method = METHODS[name]
        if name != "auth/refresh":
            check_expiry(visit.caller)
        await visit.admit(method.action)
        try:
            params = method.params.model_validate(given)
        except ValidationError as error:
            raise invalid(error.errors(include_input=False, include_url=False)) from None
        if name == "turn/start":
            self._writer.hold()
        return await method.run(self._client, params) or {}

    async def _answer(self, to: Any, outcome: Result | Later | TurngateError) -> None:
        if not callable(outcome):
            await self.send(frames.answer(to, outcome))
            return
        task = asyncio.create_task(self._answer_later(to, outcome))
        self._waiting.add(task)
        task.add_done_callback(self._waiting.discard)
        if len(self._waiting) >= MAX_WAITING_REPLIES:
            await asyncio.wait(self._waiting, return_when=asyncio.FIRST_COMPLETED)

    async def _answer_later(self, to: Any, later: Later) -> None:
        try:
            await self._answer(to, await later())
        except TurngateError as error:
            await self._answer(to, error)
