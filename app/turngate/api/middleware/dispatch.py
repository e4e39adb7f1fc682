"""Opens the session that a request names and calls its route, or forwards it to the node that holds it."""

from collections.abc import Awaitable

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from turngate.access.policy import Action
from turngate.api.context import CONTEXT, RequestContext
from turngate.api.forwarding import forward, refuse_misdirected
from turngate.api.middleware.base import RequestMiddleware
from turngate.api.middleware.body_reader import parse_body
from turngate.api.responses import JsonResponse
from turngate.api.routing import WEBSOCKET, RetryPolicy
from turngate.protocol.ids import new_id
from turngate.sessions.session import Session
from turngate.store.base import DamagedError


class DispatchMiddleware(RequestMiddleware):
    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        context: RequestContext | None = scope.get(CONTEXT)
        if context is None:
            await self.app(scope, receive, send)
            return
        registry, cluster, session_id = context.gateway.registry, context.gateway.cluster, context.session_id
        creates_session = context.route.action is Action.OWN and context.route.method == "POST"
        try:
            if cluster is None or not (session_id or creates_session):
                session = await registry.open(session_id) if session_id else None
                await _serve(self.app, session, scope, receive, send)
            elif session_id and context.from_node and context.from_node.for_listing:
                view = await context.gateway.listing.describe(session_id, context.caller, ask=False)
                await JsonResponse(view)(scope, receive, send)
            else:
                await cluster.route(_ClusterRequest(self.app, scope, receive, send))
        except DamagedError:
            # No route can be given a session that cannot be read, but it must be possible to delete it.
            if session_id is None or context.route.method != "DELETE":
                raise
            await registry.delete_damaged(session_id)
            await Response(status_code=204)(scope, receive, send)


async def _serve(app: ASGIApp, session: Session | None, scope: Scope, receive: Receive, send: Send) -> None:
    context: RequestContext = scope[CONTEXT]
    context.opened_session = session
    if session is not None:
        context.authorize(context.route.action)
    await parse_body(scope, context.body)
    await (context.route.endpoint if context.route.method == WEBSOCKET else app)(scope, receive, send)


class _ClusterRequest:
    """An ASGI request as the cluster's `RoutableRequest`."""

    def __init__(self, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        self._app, self._scope, self._receive, self._send = app, scope, receive, send
        self._context: RequestContext = scope[CONTEXT]
        self._reply_started = False
        self.session_id = self._context.session_id
        self.from_node = self._context.from_node is not None
        needs_key = self._context.route.retry is RetryPolicy.WITH_IDEMPOTENCY_KEY
        if needs_key and not Headers(scope=scope).get("idempotency-key"):
            MutableHeaders(scope=scope)["idempotency-key"] = new_id("key")

    async def can_retry(self) -> bool:
        context = self._context
        if self._reply_started or context.route.retry is RetryPolicy.NEVER:
            return False
        if context.route.retry is not RetryPolicy.IF_CLAIM_KEY:
            return True
        body = await context.gateway.admission.parse(context.caller, context.body or b"{}")
        return isinstance(body, dict) and bool(body.get("claimKey"))

    def serve(self, session: Session | None) -> Awaitable[None]:
        def send(message: Message) -> Awaitable[None]:
            self._reply_started = True
            return self._send(message)

        return _serve(self._app, session, dict(self._scope), self._receive, send)

    def forward(self, url: str) -> Awaitable[None]:
        return forward(url, self._scope, self._receive, self._send)

    def refuse_misdirected(self) -> Awaitable[None]:
        return refuse_misdirected(self._scope, self._receive, self._send)
