"""The streamable HTTP transport of the `mcp` package, with our proxy rules and limits."""

import contextlib
import functools
import re
import ssl
from collections.abc import AsyncIterator, Mapping
from typing import Any

import anyio
import httpx
import httpx2
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client

from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import check_shape
from turngate.protocol.utils.proxies import is_loopback, proxy_for
from turngate.tools.mcp.limits import LINES_PER_REQUEST, MAX_RESPONSE_BYTES, OutputMeter

CONNECT_TIMEOUT = 10.0
MAX_REDIRECTS = 3
"""The package follows only those that keep the method and the origin, so headers never go elsewhere."""
_REFUSALS = (401, 403, 407, 429)
_EVENT_END = re.compile(rb"\n[\r\n]|\r\r")
_EVENT_DATA = re.compile(rb"(?<![^\r\n])(?:\xef\xbb\xbf)?data:([^\r\n]*)")

_ssl_context = functools.cache(httpx.create_ssl_context)


class ResponseError(httpx2.TransportError):
    """A response that cannot be used. The text is ours, so it holds no secret."""

    def __init__(self, reason: str, *, refused: bool = False, session_lost: bool = False) -> None:
        super().__init__(reason)
        self.refused = refused
        """The server did not act on the request."""
        self.session_lost = session_lost


@contextlib.asynccontextmanager
async def http_transport(url: str, headers: Mapping[str, str], meter: OutputMeter) -> AsyncIterator[Any]:
    """Each has a client of its own, so no cookie passes from one set of headers to another."""

    async def on_response(response: httpx2.Response) -> None:
        if error := _error_of(response):
            error.request = response.request
            raise error
        response.stream = _MeteredStream(response, meter)

    client = httpx2.AsyncClient(
        # A compressed body could be of any size.
        headers={**headers, "Accept-Encoding": "identity"},
        verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if _is_plain_loopback(url) else _ssl_context(),
        proxy=proxy_for(url),
        trust_env=False,
        timeout=httpx2.Timeout(None, connect=CONNECT_TIMEOUT),
        max_redirects=MAX_REDIRECTS,
        event_hooks={"response": [on_response]},
    )
    try:
        async with streamable_http_client(
            url, http_client=client, max_sse_event_size=MAX_RESPONSE_BYTES, keep_open_on_network_error=True
        ) as streams:
            yield streams
    finally:
        with anyio.CancelScope(shield=True):
            await client.aclose()


def _is_plain_loopback(url: str) -> bool:
    """Then the certificate authorities, which are slow to load, are not needed."""
    target = httpx2.URL(url)
    return target.scheme == "http" and is_loopback(target.host)


def _error_of(response: httpx2.Response) -> ResponseError | None:
    """The package reports every status alike, but the status says whether a tool may have run."""
    request, status = response.request, response.status_code
    if response.headers.get("content-encoding", "identity") != "identity":
        return ResponseError("it compressed a response, though it was asked not to")
    # A server from before `server/discover` may answer that with any error.
    if request.method != "POST" or request.headers.get("mcp-method") == "server/discover":
        return None
    if status in (400, 404) and MCP_SESSION_ID in request.headers:
        return ResponseError(f"it ended the MCP session (HTTP {status})", refused=True, session_lost=True)
    if status in _REFUSALS or status >= 500:
        return ResponseError(f"it answered HTTP {status}", refused=status < 500)
    return None


class _MeteredStream(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response, meter: OutputMeter) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        self._stream = response.stream
        self._meter = meter
        self._is_events = response.headers.get("content-type", "").lower().startswith("text/event-stream")
        # The package reopens a stream as often as the server likes, so that counts as output too.
        meter.admit(0, LINES_PER_REQUEST if response.request.method == "GET" else 1)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        """The package decodes a message on the event loop, so each is checked before its end is passed on."""
        message = bytearray()
        async for chunk in self._stream:
            lines = max(chunk.count(b"\n"), chunk.count(b"\r")) if self._is_events else 0
            if not self._meter.admit(len(chunk), lines):
                raise ResponseError("it sent too much")
            searched = max(len(message) - 1, 0)
            message += chunk
            while self._is_events and (end := _EVENT_END.search(message, searched)):
                self._check(b"".join(_EVENT_DATA.findall(message, 0, end.end())))
                del message[: end.end()]
                searched = 0
            if len(message) > MAX_RESPONSE_BYTES:
                raise ResponseError(f"it sent a message of more than {MAX_RESPONSE_BYTES} bytes")
            yield chunk
        self._check(bytes(message))

    def _check(self, message: bytes) -> None:
        try:
            check_shape(message)
        except TurngateError as error:
            raise ResponseError(f"it sent a message whose {error.detail}") from None
        if not self._meter.admit_values(message):
            raise ResponseError("it sent too much")

    async def aclose(self) -> None:
        await self._stream.aclose()
