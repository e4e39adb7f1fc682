"""The transport of `Client(app=…)`: it calls the ASGI application directly, and streams what that sends."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import httpx
from msgspec import UNSET, UnsetType
from websockets.exceptions import ConnectionClosed
from websockets.frames import Close, CloseCode

from turngate.access.caller import IN_PROCESS_OPERATOR
from turngate.client.transport import Socket, Transport
from turngate.protocol.errors import TurngateError

if TYPE_CHECKING:
    from fastapi import FastAPI

MAX_UNREAD_MESSAGES = 16
"""Past this the application waits for the reader, as it would for a socket."""


class AppTransport(Transport):
    """With `key` unset, its requests are the operator's."""

    def __init__(
        self, app: "FastAPI", key: str | UnsetType | None, *, timeout: float, retry_timeout: float
    ) -> None:
        if not hasattr(getattr(app, "state", None), "code"):
            raise TypeError("app must be what turngate.create_app() returned, and not an app that mounts it")
        self._app = app
        self._operator = key is UNSET
        self._tasks: set[asyncio.Task[None]] = set()
        super().__init__(
            httpx.URL("http://localhost"), key or None, timeout=timeout, retry_timeout=retry_timeout
        )

    @property
    def retry_timeout(self) -> float:
        """A gateway that is stopping will not be back in this process, and it waits for the caller's tool."""
        return 0 if self._stopping else self._retry_timeout

    @property
    def _stopping(self) -> bool:
        gateway = self._app.state.gateway
        return gateway is None or bool(gateway.resources.draining)

    def _connections(self) -> httpx.AsyncBaseTransport:
        return httpx.MockTransport(self._respond)

    async def _respond(self, request: httpx.Request) -> httpx.Response:
        exchange = self._begin("http", request, {"type": "http.request", "body": request.content})
        try:
            start = await exchange.next()
        except BaseException:
            await exchange.aclose()
            raise
        return httpx.Response(start["status"], headers=start["headers"], stream=exchange)

    @asynccontextmanager
    async def open_socket(self, path: str) -> AsyncIterator[Socket]:
        if self._app.state.gateway and self._stopping:
            raise TurngateError("unavailable", "the gateway is shutting down")
        exchange = self._begin(
            "websocket", self._http.build_request("GET", path), {"type": "websocket.connect"}
        )
        exchange.timeout = None  # A session may be quiet for any time.
        try:
            yield exchange
        finally:
            await exchange.aclose()

    def _begin(self, kind: str, request: httpx.Request, first: dict[str, Any]) -> "_Exchange":
        gateway = self._app.state.gateway
        if gateway is None:
            advice = "serve it, or enter turngate.running(app) in the outer app's lifespan"
            raise TurngateError("unavailable", f"the gateway is not running; {advice}")
        if gateway.loop is not asyncio.get_running_loop():
            raise RuntimeError("use Client(app=…) on the gateway's event loop, from an async def function")
        scope = {
            "type": kind,
            "asgi": {"version": "3.0"},
            "http_version": "1.1",
            "scheme": "http" if kind == "http" else "ws",
            "path": request.url.path,
            "raw_path": request.url.raw_path.partition(b"?")[0],
            "query_string": request.url.query,
            "headers": [(name.lower(), value) for name, value in request.headers.raw],
            IN_PROCESS_OPERATOR: self._operator,
        } | ({"method": request.method} if kind == "http" else {})
        exchange = _Exchange(kind, first, self.timeout)
        # As on a server, a request runs to its end even if its caller is cancelled.
        task = asyncio.create_task(exchange.run(self._app, scope))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return exchange


class _Exchange(httpx.AsyncByteStream):
    """One request or socket. `run` is the application's side, and the other methods are the client's."""

    def __init__(self, kind: str, first: dict[str, Any], timeout: float) -> None:
        self.timeout: float | None = timeout
        self._kind = kind
        self._unsent = [first]
        self._unread: asyncio.Queue[Any] = asyncio.Queue(MAX_UNREAD_MESSAGES)
        self._closed = asyncio.Event()

    async def run(self, app: "FastAPI", scope: dict[str, Any]) -> None:
        try:
            await app(scope, self._receive, self._send)
        finally:
            await self._send(None)

    async def _receive(self) -> dict[str, Any]:
        if self._unsent:
            return self._unsent.pop()
        await self._closed.wait()
        return {"type": f"{self._kind}.disconnect", "code": CloseCode.NORMAL_CLOSURE}

    async def _send(self, message: Any) -> None:
        if not self._closed.is_set():
            await self._unread.put(message)

    async def next(self) -> Any:
        try:
            async with asyncio.timeout(self.timeout):
                message = await self._unread.get()
        except TimeoutError:
            raise httpx.ReadTimeout("the gateway was silent for too long") from None
        if message is None and self._kind == "http":
            raise httpx.ReadError("the gateway cut its reply short")
        return message

    async def __aiter__(self) -> AsyncIterator[bytes]:
        more = True
        while more:
            message = await self.next()
            more = message.get("more_body", False)
            yield message.get("body", b"")

    async def recv(self, decode: bool) -> str:
        while message := await self.next():
            if message["type"] == "websocket.send":
                return str(message["text"])
            if message["type"] == "websocket.close":
                close = Close(message.get("code", CloseCode.NORMAL_CLOSURE), message.get("reason", ""))
                raise ConnectionClosed(close, None)
        raise ConnectionClosed(None, None)

    async def aclose(self) -> None:
        self._closed.set()
        while not self._unread.empty():
            self._unread.get_nowait()
