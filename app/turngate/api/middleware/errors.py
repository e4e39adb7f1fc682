"""Gives each request an id, turns what it raises into a reply or a close code, and logs it."""

import asyncio
import logging
import re
import time

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from turngate.access.policy import Action
from turngate.api.context import CONTEXT, ROUTE, find_gateway
from turngate.api.middleware.base import RequestMiddleware
from turngate.api.responses import close_code, problem, refuse_socket
from turngate.logs import begin_request
from turngate.protocol.errors import InternalError, TurngateError
from turngate.protocol.ids import new_id

logger = logging.getLogger(__name__)

_USABLE_REQUEST_ID = re.compile(r"[\w-]{8,64}", re.ASCII)
_STOPPED = "the gateway stopped before it could answer"


class ErrorMiddleware(RequestMiddleware):
    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = Headers(scope=scope).get("x-request-id", "")
        request_id = given if _USABLE_REQUEST_ID.fullmatch(given) else new_id("http")
        begin_request(request_id)
        began, is_http, outcome = time.monotonic(), scope["type"] == "http", None

        async def send_http(message: Message) -> None:
            nonlocal outcome
            if message["type"] == "http.response.start":
                outcome = message["status"]
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", request_id.encode())]
            await send(message)

        try:
            await self.app(scope, receive, send_http if is_http else send)
        except ClientDisconnect:
            if is_http:
                return
        except asyncio.CancelledError:
            # A stopping server cancels the requests that outlast its wait, and would log each as a crash.
            if not _draining(scope):
                raise
            if is_http and not outcome:
                await problem(TurngateError("unavailable", _STOPPED))(scope, receive, send_http)
        except Exception as failure:
            if outcome:
                raise  # The reply has begun, so the server must cut the connection.
            if not isinstance(failure, TurngateError):
                logger.exception("a request failed", extra=_log_fields(scope, began))
                failure = InternalError()
            if is_http:
                await problem(failure)(scope, receive, send_http)
            else:
                code = close_code(failure, draining=_draining(scope))
                await refuse_socket(scope, send, code, failure.detail)
                outcome = f"refused {code}"
        route = scope.get(ROUTE)
        logger.log(
            logging.DEBUG if route and route.action is Action.OPEN and not route.takes_json else logging.INFO,
            "%s %s %s",
            scope.get("method", "WebSocket"),
            route.path if route else "(no route)",
            outcome or "closed",
            extra=_log_fields(scope, began),
        )


def _draining(scope: Scope) -> bool:
    gateway = find_gateway(scope)
    return bool(gateway and gateway.resources.draining)


def _log_fields(scope: Scope, began: float) -> dict[str, object]:
    """The id in the path is logged only for an authorized caller. A stranger may have typed anything."""
    session_id = scope[CONTEXT].session_id if CONTEXT in scope else None
    return {"ms": round((time.monotonic() - began) * 1000, 1), "session_id": session_id}
