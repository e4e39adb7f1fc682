"""The ASGI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware

from turngate.api.adapters import routes as adapters
from turngate.api.middleware.authorization import Gate
from turngate.api.middleware.origins import OriginGuard
from turngate.api.openapi import build_document
from turngate.api.problems import invalid, problem
from turngate.api.rest import events, operator, sessions, site, turns
from turngate.api.websocket.endpoint import SessionSocket
from turngate.gateway import open_gateway
from turngate.protocol.errors import TurngateError
from turngate.settings import Settings, load_settings
from turngate.version import __version__

_DESCRIPTION = (
    "Agent sessions over HTTP. Each session also has a WebSocket, `/v1/sessions/{id}/ws?after=SEQ&batch=1`, "
    "which speaks JSON-RPC 2.0 with these bodies as params and relays the session's events."
)


def create_app(settings: Settings | None = None) -> FastAPI:
    """The gateway, to be served alone or mounted. With no settings it reads the file and the environment."""
    settings = settings or load_settings()
    app = FastAPI(
        title="Turngate",
        version=__version__,
        description=_DESCRIPTION,
        lifespan=running,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={RequestValidationError: _invalid_request, HTTPException: _unroutable},
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.settings = settings
    app.user_middleware += [
        Middleware(OriginGuard, settings=settings),
        Middleware(
            CORSMiddleware,
            allow_origins=settings.auth.allowed_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["Retry-After", "X-Request-Id"],
        ),
        Middleware(Gate, state=app.state),
        Middleware(SessionSocket),
    ]
    for routes in (sessions, turns, events, adapters, operator, site):
        app.include_router(routes.router)
    app.openapi = cache(lambda: build_document(app))  # type: ignore[method-assign]
    return app


@asynccontextmanager
async def running(app: FastAPI) -> AsyncIterator[None]:
    """Run the store and the runtimes of an app from `create_app`, and drain it at the end.

    This is that app's lifespan. A mounted app's lifespan is never run, so the outer app's must enter this.
    """
    async with open_gateway(app.state.settings) as gateway:
        app.state.gateway = gateway
        yield
    app.state.gateway = None


async def _invalid_request(request: Request, error: RequestValidationError) -> Response:
    return problem(invalid(error.errors(), skip=1))


async def _unroutable(request: Request, error: HTTPException) -> Response:
    missing = error.status_code in (404, 405)
    return problem(TurngateError("not_found" if missing else "invalid_request", error.detail))
