"""Where a request may come from: the Host and Origin checks, and the path prefix. WebSockets included."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from turngate.api.problems import problem
from turngate.protocol.errors import TurngateError
from turngate.protocol.proxies import is_loopback
from turngate.settings import Settings

_PROBES = ("/healthz", "/readyz")
"""An orchestrator asks for these by the container's address, which no list of hosts can know."""
_DEFAULT_PORTS = {"http": 80, "https": 443}


def route_path(scope: Scope) -> str:
    """The path without the prefix that the gateway is served under."""
    path: str = scope["path"]
    prefix: str = scope.get("root_path", "")
    return path[len(prefix) :] if _under(path, prefix) else path


def requested_host(headers: Headers) -> str:
    """The name in the Host header, or "" if it is malformed."""
    return (_address("//" + headers.get("host", "")) or ("", None))[0]


class OriginGuard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._prefix = settings.root_path
        self._origins = frozenset(settings.auth.allowed_origins)
        self._hosts = frozenset(settings.auth.allowed_hosts)
        self._any_host = not self._hosts and not is_loopback(settings.host)
        if settings.node_url and (own := _address("//" + urlsplit(settings.node_url).netloc)):
            self._hosts |= {own[0]}  # the name by which other nodes call this one

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        if self._prefix and not scope.get("root_path"):
            # A proxy may pass the prefix on or strip it.
            path = scope["path"] if _under(scope["path"], self._prefix) else self._prefix + scope["path"]
            scope = {**scope, "root_path": self._prefix, "path": path}
        path = route_path(scope)
        refusal = None if path in _PROBES else self._refusal(Headers(scope=scope), path)
        if refusal and scope["type"] == "websocket":
            await send({"type": "websocket.close"})  # before the upgrade, this is HTTP 403
        elif refusal:
            await problem(TurngateError("forbidden", refusal))(scope, receive, send)
        elif not path and scope["type"] == "http":
            await RedirectResponse(scope["path"] + "/")(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _refusal(self, headers: Headers, path: str) -> str | None:
        host, origin = _address("//" + headers.get("host", "")), headers.get("origin")
        if not self._any_host and not (host and (host[0] in self._hosts or is_loopback(host[0]))):
            return "this Host is not allowed; list it in auth.allowed_hosts"
        if origin is None or origin in self._origins or path == "/client.js":
            return None
        source = _address(origin)
        if source and host and source[0] == host[0]:
            default = _DEFAULT_PORTS.get(origin.partition(":")[0])
            if default and (source[1] or default) == (host[1] or default):
                return None
        return "this Origin is not allowed; list it in auth.allowed_origins"


def _under(path: str, prefix: str) -> bool:
    return path == prefix or path.startswith(prefix + "/")


def _address(url: str) -> tuple[str, int | None] | None:
    try:
        parts = urlsplit(url)
        plain = parts.hostname and not parts.path and "@" not in parts.netloc
        return (str(parts.hostname).rstrip("."), parts.port) if plain else None
    except ValueError:
        return None
