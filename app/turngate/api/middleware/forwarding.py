"""An admitted request in a cluster, as ASGI has it: served here, passed on, or passed on to us."""

import contextlib
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import TYPE_CHECKING

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from turngate.access.caller import Caller
from turngate.api.adapters.sse_events import node_lost_event
from turngate.api.middleware.body_reader import WITH_BODY
from turngate.api.middleware.origins import route_path
from turngate.api.middleware.route_policy import Door
from turngate.api.problems import accept_socket
from turngate.cluster.node_auth import HEADER, MISDIRECTED, Ticket
from turngate.logs import current_request
from turngate.protocol.ids import new_id
from turngate.protocol.jsonio import parse
from turngate.sessions.session import Session

if TYPE_CHECKING:
    from turngate.cluster.cluster import Cluster

_KEY = "idempotency-key"
_PASSED_ON = ("accept", "last-event-id", _KEY)
_KEYED = ("/v1/sessions", "/v1/sessions/{id}/turns", "/v1/sessions/{id}/fork")

Serve = Callable[[Session | None, Scope, Receive, Send], Awaitable[None]]


def from_node(cluster: "Cluster", scope: Scope, send: Send) -> tuple[Ticket | None, Send]:
    """If a node sent this request: its ticket, and a `send` that adds the receipt."""
    signed, tickets = Headers(scope=scope).get(HEADER), cluster.peers.tickets
    ticket = tickets.read(signed, scope.get("method", "GET"), route_path(scope)) if signed else None
    if not signed or ticket is None:
        return None, send
    MutableHeaders(scope=scope).update(ticket.headers)
    receipt = tickets.receipt(signed)

    async def reply(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = [*message.get("headers", ()), (HEADER.encode(), receipt.encode())]
        await send(message)
        if message["type"] == "websocket.accept":
            try:
                await send({"type": "websocket.send", "text": receipt})
            except RuntimeError:  # uvicorn skips the accept, in silence, on a connection that is closing
                raise ConnectionResetError from None

    return ticket, reply


class AsgiPassage:
    def __init__(
        self,
        cluster: "Cluster",
        door: Door,
        caller: Caller,
        exchange: tuple[Scope, Receive, Send],
        serve: Serve,
        forwarded: bool,
    ) -> None:
        self.session_id = door.session_id
        self.forwarded = forwarded
        self._cluster = cluster
        self._door = door
        self._caller = caller
        self._body: bytes | None = None
        self._scope, self._receive, self._send = exchange
        self._serve = serve
        self._answered = False

    async def route(self) -> None:
        if self._scope.get("method") in WITH_BODY:
            self._body = (await self._receive())["body"]
        if self._door.path in _KEYED and not Headers(scope=self._scope).get(_KEY):
            MutableHeaders(scope=self._scope)[_KEY] = new_id("key")  # which makes it repeatable
        await self._cluster.route(self)

    @property
    def repeatable(self) -> bool:
        return not self._answered and self._idempotent

    @cached_property
    def _idempotent(self) -> bool:
        if self._scope.get("method", "GET") in ("GET", "PUT", "PATCH") or self._door.path in _KEYED:
            return True
        return "/tool-requests/" in self._door.path and bool(parse(self._body or b"{}").get("claimKey"))

    async def serve(self, session: Session | None) -> None:
        unread: list[Message] = [] if self._body is None else [{"type": "http.request", "body": self._body}]

        async def receive() -> Message:
            return unread.pop() if unread else await self._receive()

        def send(message: Message) -> Awaitable[None]:
            self._answered = True
            return self._send(message)

        await self._serve(session, dict(self._scope), receive, send)

    async def forward(self, url: str) -> None:
        scope, receive, send = self._scope, self._receive, self._send
        given = Headers(scope=scope)
        headers = {name: given[name] for name in _PASSED_ON if name in given}
        headers["x-request-id"] = current_request() or ""
        ticket = Ticket(self._caller, scope.get("method", "GET"), route_path(scope), headers)
        query = scope["query_string"]
        if scope["type"] == "http":
            await self._cluster.relay.http(
                url, ticket, query, self._body, node_lost_event(ticket.path), receive, send
            )
        else:
            await self._cluster.relay.websocket(
                url, ticket, query, lambda: accept_socket(scope, send), receive, send
            )

    async def send_back(self) -> None:
        if self._scope["type"] == "http":
            await Response(status_code=MISDIRECTED)(self._scope, self._receive, self._send)
            return
        with contextlib.suppress(OSError):  # it has given up on us, as after a freeze
            await accept_socket(self._scope, self._send)
            await self._send({"type": "websocket.close", "code": 4000 + MISDIRECTED})
