"""The HTTP server through which one runtime process reaches its model and its tools, and nothing else."""

import asyncio
import hmac
import io
import logging
import socket
from collections.abc import Awaitable, Callable

from aiohttp import web

MAX_CONNECTIONS = 64
MAX_BODY_BYTES = 64 * 1024 * 1024
"""Of all of one process's open requests together, since the gateway holds them in its own memory."""

RouteHandler = Callable[[web.BaseRequest, bytes], Awaitable[web.StreamResponse]]

logger = logging.getLogger(__name__)
# An agent's shell can send anything, and aiohttp would quote each malformed request in the log.
_SILENT = logging.Logger("silent", logging.CRITICAL + 1)


class LocalServer:
    def __init__(self, routes: dict[str, RouteHandler]) -> None:
        """`routes` has a handler for each first part of a path."""
        self._routes = routes
        self._http = web.Server(self._handle, handler_cancellation=True, access_log=None, logger=_SILENT)
        self._listening: asyncio.AbstractServer | None = None
        self._closed = False
        self._held_bytes = 0

    async def serve(self, listener: socket.socket) -> None:
        self._listening = await asyncio.get_running_loop().create_server(self._accept, sock=listener)
        if self._closed:
            self._listening.close()

    def close(self) -> None:
        self._closed = True
        if self._listening:
            self._listening.close()
        for connection in self._http.connections:
            if connection.transport:
                connection.transport.abort()

    def _accept(self) -> asyncio.BaseProtocol:
        return self._http() if len(self._http.connections) < MAX_CONNECTIONS else _Refusal()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        handler = self._routes.get(request.path.lstrip("/").partition("/")[0])
        if handler is None:
            return refusal(404, "nothing is served here")
        body = io.BytesIO()
        try:
            async for chunk in request.content.iter_any():
                self._held_bytes += body.write(chunk)
                if self._held_bytes > MAX_BODY_BYTES:
                    status = 413 if body.tell() > MAX_BODY_BYTES else 429
                    return refusal(status, f"the open requests are over {MAX_BODY_BYTES} bytes together")
            return await handler(request, body.getvalue())
        except (web.HTTPException, web.RequestPayloadError, ConnectionError):
            raise
        except Exception:
            logger.exception("could not serve a request of a runtime's process")
            raise
        finally:
            self._held_bytes -= body.tell()


class _Refusal(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()


def has_key(request: web.BaseRequest, key: str) -> bool:
    """Whether it carries `key` in any of the headers that providers take a key from."""
    given = (
        request.headers.get(name, "") for name in ("authorization", "x-api-key", "api-key", "x-goog-api-key")
    )
    return any(
        hmac.compare_digest(it.removeprefix("Bearer ").encode(errors="replace"), key.encode()) for it in given
    )


def refusal(status: int, message: str) -> web.Response:
    """An error in a shape that the clients of every provider API can read."""
    error = {"type": "invalid_request_error" if status < 500 else "api_error", "message": message}
    return web.json_response({"type": "error", "error": error}, status=status)
