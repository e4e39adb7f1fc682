"""The one authorization point: finds a request's route and its caller, and applies the route's rule."""

from collections.abc import Sequence
from urllib.parse import unquote

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from turngate.access.caller import IN_PROCESS_OPERATOR, OPERATOR
from turngate.access.policy import Action, authorize, may_see
from turngate.api.context import CONTEXT, NODE_REQUEST, ROUTE, RequestContext, running_gateway
from turngate.api.middleware.base import RequestMiddleware
from turngate.api.middleware.origins import is_local
from turngate.api.responses import problem
from turngate.api.routing import WEBSOCKET, Route, route_path
from turngate.api.streaming.connection import connection_of
from turngate.protocol.errors import TurngateError
from turngate.sessions.registry import no_such_session


class AuthorizationMiddleware(RequestMiddleware):
    def __init__(self, app: ASGIApp, routes: Sequence[Route]) -> None:
        super().__init__(app)
        self._routes = routes

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, method = route_path(scope), scope["method"] if scope["type"] == "http" else WEBSOCKET
        route = next((r for r in self._routes if _takes(r, scope) and r.pattern.fullmatch(path)), None)
        if route is None:
            await self._wrong_method(scope, path)(scope, receive, send)
            return
        scope[ROUTE] = route
        if route.action is not Action.OPEN:
            scope[CONTEXT] = await _authorize(scope, route, path)
        # The server leaves out the body of a reply to HEAD.
        await self.app({**scope, "method": "GET"} if method == "HEAD" else scope, receive, send)

    def _wrong_method(self, scope: Scope, path: str) -> Response:
        """Raises `not_found` unless another method would have matched."""
        others = [route for route in self._routes if route.pattern.fullmatch(path)]
        if not others or scope["type"] == "websocket":
            advice = "; give the gateway's address without /v1" if path.startswith("/v1/v1/") else ""
            raise TurngateError("not_found", f"no such route{advice}")
        methods = ", ".join(route.method for route in others if route.method != WEBSOCKET)
        error = TurngateError("invalid_request", f"this route takes {methods or 'only a WebSocket upgrade'}")
        error.status = 405 if methods else 426
        return problem(error, {"Allow": methods} if methods else {"Upgrade": "websocket"})


def _takes(route: Route, scope: Scope) -> bool:
    if route.method == WEBSOCKET:
        return bool(scope["type"] == "websocket")
    method = scope.get("method")
    return route.method == ("GET" if method == "HEAD" and route.action is Action.OPEN else method)


async def _authorize(scope: Scope, route: Route, path: str) -> RequestContext:
    gateway = running_gateway(scope)
    if from_node := scope.get(NODE_REQUEST):
        caller = from_node.caller
    elif scope.get(IN_PROCESS_OPERATOR):
        caller = OPERATOR
    else:
        local = gateway.settings.auth.keyless and is_local(scope)
        caller = await gateway.authenticator.authenticate(_bearer_token(scope), local=local)
        await gateway.admission.wait_for_share(caller)
        await gateway.resources.quotas.count_request(caller)
    if connection := connection_of(scope):
        connection.on_authenticated()
    match = route.pattern.fullmatch(path)
    session_id = match.groupdict().get("id") if match else None
    if session_id and not may_see(caller, session_id, await gateway.registry.owner(session_id)):
        raise no_such_session()
    authorize(caller, route.action)
    return RequestContext(gateway, caller, route, session_id, from_node)


def _bearer_token(scope: Scope) -> str | None:
    """None if the request has no credentials at all."""
    for offered in scope.get("subprotocols", ()):
        if offered.startswith("bearer."):
            return unquote(offered.removeprefix("bearer."))
    if (header := Headers(scope=scope).get("authorization")) is None:
        return None
    scheme, _, token = " ".join(header.split()).partition(" ")
    return token if scheme.lower() == "bearer" else ""
