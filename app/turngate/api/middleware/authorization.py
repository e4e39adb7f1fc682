"""The one authorization point. Every request and every upgrade passes here before it meets a route."""

import contextlib
import logging
import re
import time
from collections.abc import Awaitable
from dataclasses import dataclass
from functools import partial
from urllib.parse import unquote

from starlette.datastructures import Headers, State
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from turngate.access.admission import Admission
from turngate.access.caller import OPERATOR, Caller
from turngate.access.policy import Action, authorize, may_see
from turngate.api.middleware.body_reader import taken_in
from turngate.api.middleware.forwarding import AsgiPassage, from_node
from turngate.api.middleware.origins import requested_host, route_path
from turngate.api.middleware.route_policy import SOCKET, Door, find_door
from turngate.api.problems import accept_socket, close_socket, closing_for, problem
from turngate.api.response_models import reply as json_reply
from turngate.gateway import Gateway
from turngate.logs import begin_request
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import new_id
from turngate.protocol.proxies import is_loopback
from turngate.sessions.registry import no_such_session
from turngate.sessions.session import Session
from turngate.store.base import DamagedError

logger = logging.getLogger(__name__)

VISIT = "turngate.visit"
"""The key of the `RequestContext` in an admitted request's scope."""
_TICKET = "turngate.ticket"
_USABLE_REQUEST_ID = re.compile(r"[\w-]{8,64}", re.ASCII)
_FORWARDING = ("forwarded", "via", "x-real-ip", "cf-connecting-ip", "true-client-ip", "x-client-ip")


@dataclass(slots=True)
class RequestContext:
    """An admitted caller, and the session that the path names."""

    gateway: Gateway
    caller: Caller
    named: Session | None = None
    forwarded: bool = False
    """Another node has admitted and counted it."""

    @property
    def session(self) -> Session:
        assert self.named is not None, "this route's path names no session"
        return self.named

    async def admit(self, action: Action) -> None:
        """Authorize and count one more thing done in the session, such as a WebSocket method."""
        authorize(self.caller, action, self.gateway.settings.runtimes.get(self.session.config.runtime))
        await self.gateway.services.quotas.count_request(self.caller)
        if self.gateway.cluster:  # after a freeze, even a refusal could come from a stale copy
            await self.gateway.upkeep.confirm_lease()
            self.session.check()
        self.session.mark_used()

    def reading(self) -> contextlib.AbstractAsyncContextManager[None]:
        """Read the store inside the block, and wait for nothing else there."""
        intake, session = self.gateway.services.quotas.intake, self.named
        return intake.working(self.caller, lambda: session.bytes_read if session else 0)


def running_gateway(state: State) -> Gateway:
    gateway: Gateway | None = getattr(state, "gateway", None)
    if gateway is None:
        advice = "when it is mounted, enter turngate.running(app) in the outer app's lifespan"
        raise TurngateError("unavailable", f"the gateway is not running; {advice}")
    return gateway


class Gate:
    def __init__(self, app: ASGIApp, state: State) -> None:
        self._app = app
        self._state = state

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        gateway = getattr(self._state, "gateway", None)
        if gateway and gateway.cluster and scope["type"] != "lifespan":
            scope[_TICKET], send = from_node(gateway.cluster, scope, send)
        if scope["type"] == "http":
            await self._http(scope, receive, send)
        elif scope["type"] == "websocket":
            await self._socket(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    async def _http(self, scope: Scope, receive: Receive, send: Send) -> None:
        door, method, began = find_door(route_path(scope)), scope["method"], time.monotonic()
        request_id = _name_request(scope)
        status = 0

        async def reply(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", request_id.encode())]
            await send(message)

        action = door.actions.get(method) if door else None
        if door and method == "HEAD" and door.actions.get("GET") is Action.OPEN:
            action = Action.OPEN
        try:
            if door is None or action is None:
                await _no_such_route(door, route_path(scope))(scope, receive, reply)
            else:
                await self._enter(door, action, scope, receive, reply)
        except TurngateError as error:
            if status:
                raise
            await problem(error)(scope, receive, reply)
        except ClientDisconnect:
            return
        except Exception:
            if status:
                raise
            logger.exception("a request failed", extra=_facts(scope, door, began))
            failure = TurngateError("unavailable", "the gateway could not carry out this request")
            failure.status = 500
            await problem(failure)(scope, receive, reply)
        level = logging.DEBUG if action is Action.OPEN else logging.INFO
        logger.log(level, "%s %s %d", method, _shown(door), status, extra=_facts(scope, door, began))

    async def _socket(self, scope: Scope, receive: Receive, send: Send) -> None:
        door, began, outcome = find_door(route_path(scope)), time.monotonic(), "closed"
        _name_request(scope)
        try:
            if door is None or SOCKET not in door.actions:
                raise TurngateError("not_found", "no such route")
            await self._enter(door, door.actions[SOCKET], scope, receive, send)
        except TurngateError as error:
            gateway = getattr(self._state, "gateway", None)
            code = closing_for(error, draining=bool(gateway and gateway.services.draining))
            # A browser cannot read the status of a refused upgrade, but it can read a close code.
            with contextlib.suppress(OSError):
                await accept_socket(scope, send)
                await close_socket(send, code, error.detail)
            outcome = f"refused {code:d}"
        logger.info("WebSocket %s %s", _shown(door), outcome, extra=_facts(scope, door, began))

    async def _enter(self, door: Door, action: Action, scope: Scope, receive: Receive, send: Send) -> None:
        if action is Action.OPEN:
            async with taken_in(scope, receive, OPERATOR, Admission(), 10, 1024) as receive:
                await self._app(scope, receive, send)
            return
        gateway = running_gateway(self._state)
        if ticket := scope.get(_TICKET):
            caller = ticket.caller
        else:
            caller = await gateway.authenticator.authenticate(_token(scope), local=_is_local(scope))
            await gateway.services.quotas.count_request(caller)
        session_id = door.session_id
        if session_id is not None and not may_see(
            caller, session_id, await gateway.registry.owner(session_id)
        ):
            raise no_such_session()
        authorize(caller, action)
        intake, patience = gateway.services.quotas.intake, gateway.settings.limits.stall_timeout
        async with taken_in(scope, receive, caller, intake, patience) as receive:
            visit = scope[VISIT] = RequestContext(gateway, caller, forwarded=ticket is not None)
            serve = partial(self._serve, visit, action)
            creates = action is Action.OWN and scope["method"] == "POST"
            try:
                if gateway.cluster is None or not (session_id or creates):
                    session = await gateway.registry.open(session_id) if session_id else None
                    await serve(session, scope, receive, send)
                elif session_id and ticket and ticket.peek:
                    view = await gateway.registry.describe(session_id, caller, ask=False)
                    await json_reply(view)(scope, receive, send)
                else:
                    exchange = (scope, receive, send)
                    await AsgiPassage(gateway.cluster, door, caller, exchange, serve, visit.forwarded).route()
            except DamagedError:  # no route can be given such a session, but it must be possible to erase it
                if session_id is None or scope.get("method") != "DELETE":
                    raise
                await gateway.registry.delete_damaged(session_id)
                await Response(status_code=204)(scope, receive, send)

    def _serve(
        self,
        visit: RequestContext,
        action: Action,
        session: Session | None,
        scope: Scope,
        receive: Receive,
        send: Send,
    ) -> Awaitable[None]:
        visit.named = session
        if session is not None:
            authorize(visit.caller, action, visit.gateway.settings.runtimes.get(session.config.runtime))
        return self._app(scope, receive, send)


def _no_such_route(door: Door | None, path: str) -> ASGIApp:
    if door is None:
        advice = "; give the gateway's address without /v1" * path.startswith("/v1/v1/")
        return problem(TurngateError("not_found", f"no such route{advice}"))
    methods = ", ".join(method for method in door.actions if method != SOCKET)
    error = TurngateError("invalid_request", f"this route takes {methods or 'only a WebSocket upgrade'}")
    error.status = 405 if methods else 426
    return problem(error, {"Allow": methods} if methods else {"Upgrade": "websocket"})


def _shown(door: Door | None) -> str:
    return door.path if door else "(no route)"


def _facts(scope: Scope, door: Door | None, began: float) -> dict[str, object]:
    """Until a caller is admitted, the id in the path is only something that they typed."""
    session_id = door.session_id if door and VISIT in scope else None
    return {"ms": round((time.monotonic() - began) * 1000, 1), "session_id": session_id}


def _name_request(scope: Scope) -> str:
    given = Headers(scope=scope).get("x-request-id", "")
    request_id = given if _USABLE_REQUEST_ID.fullmatch(given) else new_id("http")
    begin_request(request_id)
    return request_id


def _token(scope: Scope) -> str | None:
    for offered in scope.get("subprotocols", ()):
        if offered.startswith("bearer."):
            return unquote(offered.removeprefix("bearer."))
    if (header := Headers(scope=scope).get("authorization")) is None:
        return None
    scheme, _, token = " ".join(header.split()).partition(" ")
    return token if scheme.lower() == "bearer" else ""


def _is_local(scope: Scope) -> bool:
    """Whether the request came from this machine, to a loopback address, with no sign of a proxy."""
    client, headers = scope.get("client"), Headers(scope=scope)
    names = headers.keys()
    forwarded = any(name in _FORWARDING or name.startswith("x-forwarded-") for name in names)
    return (
        client is not None
        and is_loopback(client[0])
        and is_loopback(requested_host(headers))
        and not forwarded
    )
