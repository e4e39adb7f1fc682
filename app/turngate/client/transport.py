"""REST calls and server-sent events, with every failure raised as a `TurngateError`."""

import json
import secrets
from collections.abc import AsyncGenerator, Mapping
from typing import Any, get_args
from urllib.parse import quote

import httpx
import msgspec

from turngate.client.retry import Backoff
from turngate.protocol.errors import ErrorKind, TurngateError
from turngate.protocol.jsonio import JsonObject, decode
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.rpc.lines import LineSplitter

MAX_FRAME_BYTES = 2 * MAX_MESSAGE_BYTES
"""The largest message that the gateway accepts, with room for what it wraps around one."""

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


def refusal(status: int, body: bytes, retry_after: str = "") -> TurngateError:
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


def _given(values: Mapping[str, Any] | None) -> JsonObject:
    return {key: value for key, value in (values or {}).items() if value is not None}


class Transport:
    def __init__(self, url: str, key: str | None, *, timeout: float, patience: float) -> None:
        self.url = httpx.URL(url.strip().rstrip("/"))
        if self.url.scheme not in ("http", "https") or not self.url.host:
            raise ValueError("the gateway's address must start with http:// or https://")
        key = (key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ValueError("the key must be one line of ASCII")
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.timeout = timeout
        self._patience = patience
        self._was_reached = False
        self._http = httpx.AsyncClient(base_url=self.url, headers=self.headers, timeout=timeout)

    @property
    def patience(self) -> float:
        """None of it is spent on an address that was never reached, which is most likely wrong."""
        return self._patience if self._was_reached else 0

    def note_contact(self) -> None:
        self._was_reached = True

    def unreachable(self, cause: Exception) -> TurngateError:
        where = self.url.netloc.decode()
        return TurngateError("unavailable", f"no answer from {where}: {str(cause) or type(cause).__name__}")

    async def call(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | None = None,
        *,
        query: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
        repeatable: bool = True,
    ) -> Any:
        """Values that are None are left out. Only a `repeatable` call is sent again after a failure."""
        headers = _given({"Idempotency-Key": idempotency_key})
        content = None
        if body is not None:
            content, headers["Content-Type"] = to_json(_given(body)), "application/json"
            if len(content) > MAX_MESSAGE_BYTES:
                raise TurngateError("too_large", f"the body is over the {MAX_MESSAGE_BYTES} byte cap")
        request = self._http.build_request(
            method, path, content=content, params=_given(query), headers=headers
        )
        backoff = None
        while True:
            try:
                return await self._send(request)
            except TurngateError as error:
                backoff = backoff or Backoff(self.patience if repeatable else 0)
                await backoff.pause_or_raise(error)

    async def _send(self, request: httpx.Request) -> Any:
        try:
            response = await self._http.send(request)
        except httpx.RequestError as error:
            if isinstance(error, httpx.ReadError | httpx.RemoteProtocolError):
                self.note_contact()  # The request may have been served, and only its reply lost.
            raise self.unreachable(error) from error
        await self._check(response)
        try:
            return decode(response.content) if response.content else None
        except ValueError:
            raise TurngateError("invalid_request", f"{request.url.path} did not answer with JSON") from None

    async def _check(self, response: httpx.Response) -> None:
        self.note_contact()
        if not response.is_success:
            raise refusal(
                response.status_code, await response.aread(), response.headers.get("retry-after", "")
            )

    async def data_lines(self, path: str) -> AsyncGenerator[bytes]:
        """Each `data:` of one event stream. httpx's own line reader would also split at U+2028."""
        splitter = LineSplitter(MAX_FRAME_BYTES)
        try:
            async with self._http.stream("GET", path, headers={"Accept": "text/event-stream"}) as response:
                await self._check(response)
                async for chunk in response.aiter_bytes():
                    for line in splitter.feed(chunk):
                        if isinstance(line, bytes) and line.startswith(b"data:"):
                            yield line.removeprefix(b"data:")
        except httpx.RequestError as error:
            raise self.unreachable(error) from error

    async def aclose(self) -> None:
        await self._http.aclose()
