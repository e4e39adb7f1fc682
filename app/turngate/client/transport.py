"""REST calls, server-sent events and sockets, with every failure raised as a `TurngateError`."""

import json
import secrets
import ssl
from collections.abc import AsyncGenerator, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, get_args
from urllib.parse import quote

import httpx
import msgspec
from websockets.asyncio.client import connect

from turngate.client.retry import Backoff
from turngate.protocol.errors import ErrorKind, TurngateError
from turngate.protocol.jsonio import JsonObject, decode
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.protocol.utils.proxies import proxy_for
from turngate.rpc.lines import LineSplitter

MAX_FRAME_BYTES = 2 * MAX_MESSAGE_BYTES
"""The largest message that the gateway accepts, with room for what it wraps around one."""

_NULL = object()
_KIND_OF_STATUS: dict[int, ErrorKind] = {
    401: "unauthenticated",
    403: "forbidden",
    404: "not_found",
    413: "too_large",
    429: "quota",
}


def new_key() -> str:
    """For one claim, or one idempotent call."""
    return secrets.token_urlsafe(18)


def segment(value: str) -> str:
    """An id as exactly one segment of a path, whatever it holds."""
    if not value:
        raise TurngateError("invalid_request", "an id is empty")
    return quote(value, safe="").replace(".", "%2E")


def to_json(value: Any) -> bytes:
    """A lone surrogate goes as an escape, for the gateway to replace."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, default=msgspec.to_builtins)
    return text.encode(errors="backslashreplace")


def error_from_response(status: int, body: bytes, retry_after: str = "") -> TurngateError:
    """The gateway's own error, or the nearest one to what a proxy answered."""
    try:
        problem = decode(body)
        kind, detail = problem["kind"], str(problem["detail"])
    except (ValueError, KeyError, TypeError):
        kind, detail = None, f"HTTP {status}, with no explanation from a Turngate gateway"
    if kind not in get_args(ErrorKind):
        kind = _KIND_OF_STATUS.get(status, "unavailable" if status >= 500 else "invalid_request")
    error = TurngateError(kind, detail, retry_after=float(retry_after) if retry_after.isdecimal() else None)
    error.status = status
    return error


def nullable(value: object) -> object:
    """For a field of a body in which null has a meaning: None is sent, and `UNSET` is left out."""
    return _NULL if value is None else None if value is msgspec.UNSET else value


def _without_none(values: Mapping[str, Any] | None) -> JsonObject:
    given = (values or {}).items()
    return {key: None if value is _NULL else value for key, value in given if value is not None}


class Socket(Protocol):
    async def recv(self, decode: bool) -> str | bytes: ...


class _ConnectWithoutRedirects(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """Following a redirect could take the key to another address."""
        return exc


class Transport:
    def __init__(self, url: httpx.URL, key: str | None, *, timeout: float, retry_timeout: float) -> None:
        self.url = url
        key = (key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ValueError("the key must be one line of ASCII")
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.timeout = timeout
        self._retry_timeout = retry_timeout
        self._was_reached = False
        self._http = httpx.AsyncClient(
            base_url=url, headers=self.headers, timeout=timeout, transport=self._connections()
        )

    def _connections(self) -> httpx.AsyncBaseTransport:
        # Given a transport, httpx reads no proxy variables of its own, but still honours SSL_CERT_FILE.
        self._proxy = proxy_for(str(self.url))
        # Loading the certificate authorities is slow, so plain HTTP gets a context that trusts none.
        verify = True if self.url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return httpx.AsyncHTTPTransport(proxy=self._proxy, verify=verify)

    def open_socket(self, path: str) -> AbstractAsyncContextManager[Socket]:
        return _ConnectWithoutRedirects(
            f"ws{str(self.url).removeprefix('http').rstrip('/')}{path}",
            additional_headers=self.headers,
            open_timeout=self.timeout,
            max_size=MAX_FRAME_BYTES,
            compression=None,
            proxy=self._proxy,
        )

    @property
    def retry_timeout(self) -> float:
        """Zero until the gateway has answered once, since the address is then most likely wrong."""
        return self._retry_timeout if self._was_reached else 0

    def mark_reached(self) -> None:
        self._was_reached = True

    def unreachable(self, cause: Exception) -> TurngateError:
        where = self.url.netloc.decode()
        return TurngateError("unavailable", f"no answer from {where}: {str(cause) or type(cause).__name__}")

    async def call(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | bytes | None = None,
        *,
        query: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
        repeatable: bool = True,
        done_if: ErrorKind | None = None,
    ) -> Any:
        """Values that are None are left out. Only a `repeatable` call is sent again after a failure.

        If a repeat fails with the kind `done_if`, an earlier attempt worked and only its reply was lost.
        """
        headers = _without_none({"Idempotency-Key": idempotency_key})
        content = None
        if isinstance(body, bytes):
            content, headers["Content-Type"] = body, "application/octet-stream"
        elif body is not None:
            content, headers["Content-Type"] = to_json(_without_none(body)), "application/json"
            if len(content) > MAX_MESSAGE_BYTES:
                raise TurngateError("too_large", f"the body is over the {MAX_MESSAGE_BYTES} byte cap")
        request = self._http.build_request(
            method, path, content=content, params=_without_none(query), headers=headers
        )
        reply = await self._send(request, repeatable=repeatable, done_if=done_if)
        try:
            return decode(reply) if reply else None
        except ValueError:
            raise TurngateError("invalid_request", f"{request.url.path} did not answer with JSON") from None

    async def download(self, path: str, query: Mapping[str, str] | None = None) -> bytes:
        return await self._send(self._http.build_request("GET", path, params=query))

    async def _send(
        self, request: httpx.Request, *, repeatable: bool = True, done_if: ErrorKind | None = None
    ) -> bytes:
        backoff = None
        while True:
            try:
                return await self._send_once(request)
            except TurngateError as error:
                if backoff and error.kind == done_if:
                    return b""
                backoff = backoff or Backoff(self.retry_timeout if repeatable else 0)
                await backoff.pause_or_raise(error)

    async def _send_once(self, request: httpx.Request) -> bytes:
        try:
            response = await self._http.send(request)
        except httpx.RequestError as error:
            if isinstance(error, httpx.ReadError | httpx.RemoteProtocolError):
                self.mark_reached()  # The request may have been served, and only its reply lost.
            raise self.unreachable(error) from error
        await self._check(response)
        return response.content

    async def _check(self, response: httpx.Response) -> None:
        self.mark_reached()
        if not response.is_success:
            raise error_from_response(
                response.status_code, await response.aread(), response.headers.get("retry-after", "")
            )

    async def lines(self, path: str, media_type: str) -> AsyncGenerator[bytes]:
        """Each line of one reply. httpx's own line reader would also split at U+2028."""
        splitter = LineSplitter(MAX_FRAME_BYTES)
        try:
            async with self._http.stream("GET", path, headers={"Accept": media_type}) as response:
                await self._check(response)
                async for chunk in response.aiter_bytes():
                    for line in splitter.feed(chunk):
                        if not isinstance(line, bytes):
                            raise TurngateError("too_large", f"a line is over {MAX_FRAME_BYTES} bytes")
                        yield line
        except httpx.RequestError as error:
            raise self.unreachable(error) from error

    async def aclose(self) -> None:
        await self._http.aclose()
