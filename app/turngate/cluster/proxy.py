"""Passing one request or one WebSocket to another node, and its answer back, at the client's pace.

Until the client has been sent something, a failure is a `NotServedError` and the request may go elsewhere.
After that it ends the stream, and the client reconnects.
"""

import asyncio
import contextlib
import math
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import aiohttp
from aiohttp import WSMessage, WSMsgType
from starlette.types import Message, Receive, Send

from turngate.cluster.node_auth import HEADER, MISDIRECTED, Ticket
from turngate.cluster.peers import NotServedError, PeerExchange, Peers, misdirected, whole_events
from turngate.sessions.log.feed import Closing
from turngate.sessions.services import Services

_NOT_PASSED = frozenset(
    (HEADER, "connection", "date", "keep-alive", "server", "transfer-encoding", "vary", "x-request-id")
)


class Relay:
    def __init__(self, services: Services, peers: Peers) -> None:
        self._peers = peers
        self._limits = services.limits
        self._open = services.metrics.forwarded_streams

    async def http(
        self,
        url: str,
        ticket: Ticket,
        query: bytes,
        body: bytes | None,
        if_cut: bytes,
        receive: Receive,
        send: Send,
    ) -> None:
        """`if_cut` ends an event stream that broke off, for clients that would take it for a whole one."""
        link, last = None, b""
        try:
            async with self._peers.link(url) as link, self._peers.request(link, ticket, query, body) as reply:
                headers = [
                    (n.lower(), v) for n, v in reply.raw_headers if n.decode().lower() not in _NOT_PASSED
                ]
                start = {"type": "http.response.start", "status": reply.status, "headers": headers}
                if reply.content_type == "text/event-stream":
                    link.streaming = True
                    await send(start)
                    await self._until_either(_events(link, reply, send), _disconnect(receive))
                else:
                    last = await reply.read()
        except NotServedError:
            if not (link and link.streaming):
                raise
            last = if_cut
        if not link.streaming:
            await send(start)
        await self._finish(send, {"type": "http.response.body", "body": last})

    async def websocket(
        self,
        url: str,
        ticket: Ticket,
        query: bytes,
        accept: Callable[[], Awaitable[None]],
        receive: Receive,
        send: Send,
    ) -> None:
        link = None
        try:
            async with self._peers.link(url) as link, self._peers.websocket(link, ticket, query) as upstream:
                first = await upstream.receive()
                if first.type is WSMsgType.CLOSE and first.data == 4000 + MISDIRECTED:
                    raise misdirected()
                if first.type not in (WSMsgType.TEXT, WSMsgType.CLOSE):
                    raise ConnectionResetError
                link.streaming = True
                await accept()
                down = _frames(link, upstream, first, send)
                del first  # an idle socket should hold little
                await self._until_either(down, _requests(upstream, receive))
        except NotServedError as ending:
            if not (link and link.streaming):
                raise
            await self._finish(
                send, {"type": "websocket.close", "code": ending.code, "reason": ending.reason}
            )

    async def _until_either(self, *directions: Coroutine[Any, Any, None]) -> None:
        tasks = [asyncio.create_task(direction) for direction in directions]
        try:
            with self._open.track_inprogress():
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            failures = [task.exception() for task in tasks if not task.cancel() and not task.cancelled()]
        for failure in filter(None, failures):
            raise failure

    async def _finish(self, send: Send, message: Message) -> None:
        with contextlib.suppress(OSError, RuntimeError):  # the client has gone, or takes nothing
            async with asyncio.timeout(2 * self._limits.stall_timeout):
                await send(message)


async def _events(link: PeerExchange, reply: aiohttp.ClientResponse, send: Send) -> None:
    now = asyncio.get_running_loop().time
    async for events in whole_events(reply):
        link.blocked_since = now()
        await send({"type": "http.response.body", "body": events, "more_body": True})
        link.blocked_since = math.inf


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def _frames(
    link: PeerExchange, upstream: aiohttp.ClientWebSocketResponse, frame: WSMessage, send: Send
) -> None:
    now = asyncio.get_running_loop().time
    while frame.type is WSMsgType.TEXT:
        link.blocked_since = now()
        try:
            await send({"type": "websocket.send", "text": frame.data})
        except RuntimeError:  # the client has closed
            return
        link.blocked_since = math.inf
        del frame
        frame = await upstream.receive()
    if frame.type is WSMsgType.CLOSE and frame.data in list(Closing):
        raise NotServedError(frame.extra or "", untouched=False, code=Closing(frame.data))
    raise ConnectionResetError


async def _requests(upstream: aiohttp.ClientWebSocketResponse, receive: Receive) -> None:
    while (message := await receive())["type"] != "websocket.disconnect":
        with contextlib.suppress(aiohttp.ClientError, OSError):  # the other direction is about to learn why
            if message.get("text") is not None:
                await upstream.send_str(message["text"])
            elif message.get("bytes") is not None:
                await upstream.send_bytes(message["bytes"])
        del message
