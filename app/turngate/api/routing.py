"""How a route is declared. Each carries its own rule, and a request that matches none is refused."""

import functools
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, TypeVar

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.routing import compile_path
from starlette.types import ASGIApp, Scope

from turngate.access.policy import Action
from turngate.api.responses import JsonResponse
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.limits import MAX_MESSAGE_BYTES

WEBSOCKET = "WEBSOCKET"
"""Stands for the method of a WebSocket upgrade."""
JSON_BODY = "turngate.json_body"
"""The key of the parsed body in a request's scope."""

Endpoint = Callable[..., Awaitable[Any]]
_EndpointT = TypeVar("_EndpointT", bound=Endpoint)


class RetryPolicy(Enum):
    """Whether a cluster may send a request again after losing the node that may have served it."""

    NEVER = auto()
    ALWAYS = auto()
    WITH_IDEMPOTENCY_KEY = auto()
    """Always, because a request that has no `Idempotency-Key` is given one."""
    IF_CLAIM_KEY = auto()
    """If its body has a `claimKey`."""


@dataclass
class Route:
    method: str
    path: str
    """A template, so it is safe to log. `{id}` names a session, which the caller must be allowed to see."""
    action: Action
    endpoint: Endpoint
    retry: RetryPolicy
    max_body: int = MAX_MESSAGE_BYTES
    node_lost_event: bytes = b""
    """Ends a forwarded event stream that broke off, for clients that would otherwise take it as complete."""
    api_route: APIRoute | None = field(default=None, repr=False)
    """What FastAPI serves and documents. A WebSocket has none."""

    def __post_init__(self) -> None:
        self.pattern = compile_path(self.path)[0]

    @property
    def documented_path(self) -> str:
        """Without converters such as `:path`."""
        return compile_path(self.path)[1]

    @property
    def repeats_history(self) -> bool:
        """Only a chat library's JSON may be larger than one message."""
        return self.takes_json and self.max_body > MAX_MESSAGE_BYTES

    @property
    def takes_json(self) -> bool:
        """An endpoint with no body model gets the bytes unparsed, as `RequestContext.body`."""
        return bool(self.api_route and self.api_route.body_field)


class Router:
    """One module's routes. To serve them, add the module to `ROUTE_MODULES` in `turngate.api.app`."""

    def __init__(self, tag: str) -> None:
        self.routes: list[Route] = []
        self._tag = tag

    def route(
        self,
        method: str,
        path: str,
        action: Action,
        *,
        status: int = 200,
        retry: RetryPolicy | None = None,
        max_body: int = MAX_MESSAGE_BYTES,
        node_lost_event: bytes = b"",
        **openapi: Any,
    ) -> Callable[[_EndpointT], _EndpointT]:
        """The endpoint returns a `Response`, or a view, which is sent as JSON and named by its annotation."""
        retry = retry or (RetryPolicy.ALWAYS if method in ("GET", "PUT", "PATCH") else RetryPolicy.NEVER)

        def add(endpoint: _EndpointT) -> _EndpointT:
            api_route = _ParsedBodyRoute(
                path,
                _encoding_result(endpoint, status),
                methods=[method],
                status_code=status,
                response_model=None,
                response_class=Response,
                operation_id=endpoint.__name__,
                tags=[self._tag],
                **openapi,
            )
            self.routes.append(
                Route(method, path, action, endpoint, retry, max_body, node_lost_event, api_route)
            )
            return endpoint

        return add

    def websocket(self, path: str, action: Action, endpoint: ASGIApp) -> None:
        """The endpoint is called without Starlette's routing, which would wrap every write."""
        self.routes.append(Route(WEBSOCKET, path, action, endpoint, RetryPolicy.ALWAYS))


def route_path(scope: Scope) -> str:
    """The path without the prefix that the gateway is served under."""
    path: str = scope["path"]
    prefix: str = scope.get("root_path", "")
    return path.removeprefix(prefix) if is_under(path, prefix) else path


def is_under(path: str, prefix: str) -> bool:
    return path == prefix or path.startswith(prefix + "/")


def _encoding_result(endpoint: Endpoint, status: int) -> Endpoint:
    @functools.wraps(endpoint)
    async def call(**arguments: Any) -> Response:
        result = await endpoint(**arguments)
        if result is None:
            return Response(status_code=status)
        return result if isinstance(result, Response) else JsonResponse(result, status)

    return call


class _ParsedBodyRoute(APIRoute):
    """Gives FastAPI the body that has already been read and parsed within the caller's limits."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_parsed(request: Request) -> Response:
            return await handle(_ParsedRequest(request.scope, request.receive))

        return handle_parsed


class _ParsedRequest(Request):
    async def body(self) -> bytes:
        return b"{}"  # FastAPI asks for `json` only if this is not empty.

    async def json(self) -> JsonObject:
        body: JsonObject = self.scope.pop(JSON_BODY)
        return body
