"""The ASGI application: its middleware, in order, and its routes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import TYPE_CHECKING

import websockets.http11
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware

from turngate.access.tokens import MAX_TOKEN_LENGTH
from turngate.api.adapters import routes as adapters
from turngate.api.middleware.authorization import AuthorizationMiddleware
from turngate.api.middleware.body_reader import BodyMiddleware
from turngate.api.middleware.dispatch import DispatchMiddleware
from turngate.api.middleware.errors import ErrorMiddleware
from turngate.api.middleware.node_signature import NodeSignatureMiddleware
from turngate.api.middleware.origins import OriginMiddleware, wildcard_pattern
from turngate.api.openapi import build_document
from turngate.api.responses import problem, validation_error
from turngate.api.rest import events, files, operator, sessions, site, tokens, turns, usage, users
from turngate.api.websocket import endpoint as websocket
from turngate.application import ApplicationCode
from turngate.gateway import open_gateway
from turngate.hooks import BeforeTool, BeforeTurn
from turngate.settings import Settings, load_settings
from turngate.settings.tracing import tracing_obstacle, wants_traces

if TYPE_CHECKING:
    from turngate.client import ServerTools

ROUTE_MODULES = (sessions, turns, files, events, websocket, adapters, operator, usage, users, tokens, site)
ROUTES = [route for module in ROUTE_MODULES for route in module.router.routes]

# A token comes in a header of the WebSocket handshake, and this library, which uvicorn parses that with,
# stops at 8 kB. The limit is the whole process's, so raising it here also reaches a server that mounts us.
websockets.http11.MAX_LINE_LENGTH = max(websockets.http11.MAX_LINE_LENGTH, 2 * MAX_TOKEN_LENGTH)


def create_app(
    settings: Settings | None = None,
    *,
    tools: "ServerTools | None" = None,
    before_turn: BeforeTurn | None = None,
    before_tool: BeforeTool | None = None,
) -> FastAPI:
    """The gateway, to be served alone or mounted. With no settings it reads the file and the environment.

    `tools` run in this process. Every message passes `before_turn`, and every tool call `before_tool`.
    """
    code = ApplicationCode(tools, before_turn, before_tool)
    settings = settings or load_settings()
    middleware = [
        # This is built at the first request, so it sees a `--host` that was applied after the import.
        Middleware(lambda inner: OriginMiddleware(inner, app.state.settings)),
        Middleware(
            CORSMiddleware,
            allow_origin_regex=wildcard_pattern(settings.auth.allowed_origins).pattern,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["Retry-After", "X-Request-Id"],
        ),
        Middleware(NodeSignatureMiddleware),
        Middleware(ErrorMiddleware),
        Middleware(AuthorizationMiddleware, routes=ROUTES),
        Middleware(BodyMiddleware),
        Middleware(DispatchMiddleware),
    ]
    if wants_traces() and not tracing_obstacle():
        from turngate.api.middleware.trace_context import TraceContextMiddleware

        middleware.insert(-1, Middleware(TraceContextMiddleware))
    app: FastAPI = FastAPI(
        lifespan=running,
        middleware=middleware,
        openapi_url=None,
        redirect_slashes=False,
        exception_handlers={RequestValidationError: _invalid_request},
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.router.routes.extend(route.api_route for route in ROUTES if route.api_route)
    app.state.settings, app.state.code, app.state.gateway = settings, code, None
    app.state.own_middleware = list(app.user_middleware)
    app.openapi = cache(lambda: build_document(ROUTES))  # type: ignore[method-assign]
    return app


@asynccontextmanager
async def running(app: FastAPI) -> AsyncIterator[None]:
    """Run the store and the runtimes of an app from `create_app`, and drain it at the end.

    This is that app's lifespan. A mounted app's lifespan is never run, so the outer app's must enter this.
    """
    try:
        async with open_gateway(app.state.settings, app.state.code) as app.state.gateway:
            yield
    finally:
        app.state.gateway = None


async def _invalid_request(request: Request, error: RequestValidationError) -> Response:
    return problem(validation_error(error.errors(), skip=1))
