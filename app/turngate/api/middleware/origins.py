"""Where a request may come from: the Host and Origin checks, and the path prefix. WebSockets included."""

import logging
import re
from collections.abc import Awaitable, Iterable
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from turngate.api.middleware.base import RequestMiddleware
from turngate.api.responses import problem
from turngate.api.routing import is_under, route_path
from turngate.protocol.errors import TurngateError
from turngate.protocol.utils.proxies import is_loopback
from turngate.settings import Settings
from turngate.settings.addresses import DEFAULT_PORTS

logger = logging.getLogger(__name__)

MAX_REPORTED_ORIGINS = 256
_MAX_LOGGED_LENGTH = 200
_PROBES = ("/healthz", "/readyz")
"""An orchestrator asks for these by the container's address, which no list of hosts can know."""
_PROXY_HEADERS = ("forwarded", "via", "x-real-ip", "cf-connecting-ip", "true-client-ip", "x-client-ip")


class OriginMiddleware(RequestMiddleware):
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        super().__init__(app)
        self._settings = settings
        hosts = list(settings.auth.allowed_hosts)
        if settings.node_url:  # Other nodes call this one by that name.
            hosts.append(_host_and_port("//" + urlsplit(settings.node_url).netloc)[0])
        self._hosts = wildcard_pattern(hosts)
        self._origins = wildcard_pattern(settings.auth.allowed_origins)
        self._reported: set[str] = set()

    def handle(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if (prefix := self._settings.root_path) and not scope.get("root_path"):
            # A proxy may pass the prefix on or strip it.
            path = scope["path"] if is_under(scope["path"], prefix) else prefix + scope["path"]
            scope = {**scope, "root_path": prefix, "path": path}
        path = route_path(scope)
        refusal = None if path in _PROBES else self._refusal(scope, path)
        if refusal and scope["type"] == "websocket":
            return send({"type": "websocket.close"})  # Before the upgrade, this is sent as HTTP 403.
        if refusal:
            return problem(TurngateError("forbidden", refusal))(scope, receive, send)
        if not path and scope["type"] == "http":
            return RedirectResponse(scope["path"] + "/")(scope, receive, send)
        return self.app(scope, receive, send)

    def _refusal(self, scope: Scope, path: str) -> str | None:
        headers = Headers(scope=scope)
        (host, port), origin = _host_and_port("//" + headers.get("host", "")), headers.get("origin")
        if self._checks_host(scope) and not (self._hosts.fullmatch(host) or is_loopback(host)):
            return "this Host is not allowed; list it in auth.allowed_hosts"
        if origin is None or self._origins.fullmatch(origin) or path in ("/client.js", "/chat.js"):
            return None
        origin_host, origin_port = _host_and_port(origin)
        default = DEFAULT_PORTS.get(origin.partition(":")[0])
        if host and default and (origin_host, origin_port or default) == (host, port or default):
            return None
        if "authorization" not in headers:  # A refused page never gets past the preflight to send one.
            self._report_origin(origin[:_MAX_LOGGED_LENGTH])
        return "this Origin is not allowed; list it in auth.allowed_origins"

    def _report_origin(self, origin: str) -> None:
        """A browser hides the refusal from the page, so the log has to say it: once for each origin."""
        if origin not in self._reported and len(self._reported) < MAX_REPORTED_ORIGINS:
            self._reported.add(origin)
            logger.warning("refused a page at %r; to allow it, list it in auth.allowed_origins", origin)

    def _checks_host(self, scope: Scope) -> bool:
        """With no `allowed_hosts`, only a gateway on loopback knows its names.

        A mounted gateway does not listen on `settings.host`, so the connection's own address counts too.
        """
        local_address = (scope.get("server") or ("",))[0]
        on_loopback = is_loopback(self._settings.host) and is_loopback(local_address)
        return on_loopback or bool(self._settings.auth.allowed_hosts)


def wildcard_pattern(allowed: Iterable[str]) -> re.Pattern[str]:
    """For `fullmatch` on a host or an origin. A `*` stands for one or more whole labels of a host name."""
    labels = r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*"
    return re.compile("|".join(re.escape(name).replace(r"\*", labels) for name in allowed) or "(?!)")


def is_local(scope: Scope) -> bool:
    """Whether the request came from this machine, to a loopback name, with no sign of a proxy."""
    headers = Headers(scope=scope)
    client, host = (scope.get("client") or ("",))[0], _host_and_port("//" + headers.get("host", ""))[0]
    proxied = any(name in _PROXY_HEADERS or name.startswith("x-forwarded-") for name in headers)
    return is_loopback(client) and is_loopback(host) and not proxied


def _host_and_port(url: str) -> tuple[str, int | None]:
    """The host is "" if the URL is malformed, or has more than a scheme, a host and a port."""
    try:
        parts = urlsplit(url)
        plain = not parts.path and "@" not in parts.netloc
        return ((parts.hostname or "").rstrip("."), parts.port) if plain else ("", None)
    except ValueError:
        return "", None
