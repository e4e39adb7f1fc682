"""The one authorization point. Every request and every upgrade passes here before it meets a route."""

import contextlib
import logging
import re
import time
from dataclasses import dataclass
from urllib.parse import unquote

from starlette.datastructures import Headers, State
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from turngate.access.caller import Caller
from turngate.access.keys import is_loopback
from turngate.access.policy import Action, authorize, may_see
from turngate.api.body import read_body
from turngate.api.doors import SOCKET, Door, find_door
from turngate.api.gateway import Gateway
from turngate.api.origins import route_path
from turngate.api.problems import accept_socket, close_socket, closing_for, problem
from turngate.logs import REQUEST_ID
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import new_id
from turngate.sessions.registry import no_such_session
from turngate.sessions.session import Session

logger = logging.getLogger(__name__)

VISIT = "turngate.visit"
"""The key of the `Visit` in an admitted request's scope."""
_USABLE_REQUEST_ID = re.compile(r"[\w-]{8,64}", re.ASCII)
_FORWARDING = ("forwarded", "via", "x-real-ip", "cf-connecting-ip", "true-client-ip", "x-client-ip")
_WITH_BODY = ("POST", "PUT", "PATCH")


@dataclass(slots=True)
class Visit:
    """An admitted caller, and the session that the path names."""

    gateway: Gateway
    caller: Caller
    named: Session | None = None

    @property
    def session(self) -> Session:
        assert self.named is not None, "this route's path names no session"
        return self.named

    async def admit(self, action: Action) -> None:
        """Authorize and count one more thing done in the session, such as a WebSocket method."""
        authorize(self.caller, action, self.gateway.settings.runtimes.get(self.session.config.runtime))
        await self.gateway.services.quotas.count_request(self.caller)
        self.session.used_at = time.monotonic()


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
                await _no_such_route(door)(scope, receive, reply)
            else:
                await self._enter(door, action, scope, receive, reply)
        except TurngateError as error:
            if status:
                raise
            await problem(error)(scope, receive, reply)
        except ClientDisconnect:
            return
        facts: dict[str, object] = {"ms": round((time.monotonic() - began) * 1000, 1)}
        if visit := scope.get(VISIT):
            facts["session_id"] = visit.named and visit.named.id
        level = logging.DEBUG if action is Action.OPEN else logging.INFO
        logger.log(level, "%s %s %d", method, door.path if door else "(no route)", status, extra=facts)

    async def _socket(self, scope: Scope, receive: Receive, send: Send) -> None:
        door = find_door(route_path(scope))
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

    async def _enter(self, door: Door, action: Action, scope: Scope, receive: Receive, send: Send) -> None:
        if action is Action.OPEN:
            await self._app(scope, receive, send)
            return
        gateway = running_gateway(self._state)
        caller = await gateway.authenticator.authenticate(_token(scope), local=_is_local(scope))
        await gateway.services.quotas.count_request(caller)
        session_id = door.session_id
        if session_id is not None and not may_see(
            caller, session_id, await gateway.registry.owner(session_id)
        ):
            raise no_such_session()
        authorize(caller, action)
        if scope.get("method") in _WITH_BODY:
            receive = await read_body(scope, receive, gateway.settings.limits.stall_timeout)
        visit = scope[VISIT] = Visit(gateway, caller)
        if session_id is not None:
            visit.named = await gateway.registry.open(session_id)
            authorize(caller, action, gateway.settings.runtimes.get(visit.named.config.runtime))
        await self._app(scope, receive, send)


def _no_such_route(door: Door | None) -> ASGIApp:
    if door is None:
        return problem(TurngateError("not_found", "no such route"))
    methods = ", ".join(method for method in door.actions if method != SOCKET)
    error = TurngateError("invalid_request", f"this route takes {methods or 'only a WebSocket upgrade'}")
    error.status = 405 if methods else 426
    return problem(error, {"Allow": methods} if methods else {"Upgrade": "websocket"})


def _name_request(scope: Scope) -> str:
    given = Headers(scope=scope).get("x-request-id", "")
    request_id = given if _USABLE_REQUEST_ID.fullmatch(given) else new_id("http")
    REQUEST_ID.set(request_id)
    return request_id


def _token(scope: Scope) -> str | None:
    for offered in scope.get("subprotocols", ()):
        if offered.startswith("bearer."):
            return unquote(offered.removeprefix("bearer."))
    scheme, _, token = " ".join(Headers(scope=scope).get("authorization", "").split()).partition(" ")
    return token if scheme.lower() == "bearer" else None


def _is_local(scope: Scope) -> bool:
    client = scope.get("client")
    names = Headers(scope=scope).keys()
    forwarded = any(name in _FORWARDING or name.startswith("x-forwarded-") for name in names)
    return client is not None and is_loopback(client[0]) and not forwarded
