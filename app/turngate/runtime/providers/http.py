"""One streamed request to a provider: the connection, its time limits, and failures put into words."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from email.utils import parsedate_to_datetime
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any

import aiohttp

from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.protocol.utils.proxies import ProxyError, proxy_for
from turngate.runtime.providers.base import Backpressure
from turngate.runtime.providers.errors import NoServerError, ProviderError, may_pass, provider_error
from turngate.runtime.providers.response_body import StreamedBody, read_rest
from turngate.runtime.providers.sse import EventReader
from turngate.version import __version__

CONNECT_TIMEOUT = 15.0
MAX_ERROR_BYTES = 64 * 1024

_HEADERS = {
    "content-type": "application/json",
    "accept": "text/event-stream",
    "accept-encoding": "identity",
    "user-agent": f"turngate/{__version__}",
}
_CHECK_ADDRESS = "; check the model's name, and the provider's base_url, which usually ends in /v1"


class HttpClient:
    """The connections of one process. It keeps no cookies, and follows no redirect with a key in hand."""

    def __init__(self) -> None:
        trace = aiohttp.TraceConfig()
        trace.on_connection_reuseconn.append(_note_reuse)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=_HEADERS,
            trace_configs=[trace],
        )
        self._proxy_for = lru_cache(maxsize=64)(proxy_for)

    async def close(self) -> None:
        await self._session.close()

    async def stream(
        self,
        url: str,
        headers: Mapping[str, str],
        body: Sequence[bytes],
        silence: float,
        reader: EventReader[Any],
        backpressure: Backpressure,
    ) -> bool:
        """Feed the response to `reader`. True if its closing event came; false if it just stopped."""
        async with await self.send(url, headers, body, silence) as response:
            if response.status != 200:
                raise (await read_refusal(response))[0]
            try:
                closed = await StreamedBody(response, reader, silence).read(backpressure)
            except TimeoutError:
                raise _silent(silence) from None
            reader.close()
            return closed

    async def fetch(
        self, url: str, headers: Mapping[str, str], silence: float, body: bytes | None = None
    ) -> tuple[int, bytes]:
        """GET, or POST a `body`. Returns the status, whatever it is, and the whole response."""
        headers = {**headers, "accept": "application/json"}
        async with await self.send(url, headers, [body] if body else (), silence) as response:
            return response.status, await read_rest(response.content, MAX_MESSAGE_BYTES)

    async def send(
        self, url: str, headers: Mapping[str, str], body: Sequence[bytes], silence: float
    ) -> aiohttp.ClientResponse:
        """A server may close a kept connection just as it is used again. Then the request is resent once."""
        timeout = aiohttp.ClientTimeout(total=None, connect=CONNECT_TIMEOUT, sock_read=silence)
        method, proxy, connection = "POST" if body else "GET", None, {"reused": False}
        if body:
            headers = {**headers, "content-length": str(sum(map(len, body)))}
        send = partial(self._session.request, method, url, headers=headers, allow_redirects=False)
        try:
            proxy = self._proxy_for(url)
            async with asyncio.timeout(CONNECT_TIMEOUT + silence):
                try:
                    return await send(
                        data=_data(body), timeout=timeout, proxy=proxy, trace_request_ctx=connection
                    )
                except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionResetError):
                    if not connection["reused"]:
                        raise
                return await send(
                    data=_data(body), timeout=timeout, proxy=proxy, trace_request_ctx=connection
                )
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise _unreachable(error, silence, proxied=proxy is not None) from None


def _data(body: Sequence[bytes]) -> bytes | AsyncIterator[bytes] | None:
    async def one_by_one() -> AsyncIterator[bytes]:
        for chunk in body:
            yield chunk
            await asyncio.sleep(0)

    return one_by_one() if len(body) > 1 else body[0] if body else None


async def _note_reuse(session: aiohttp.ClientSession, trace: SimpleNamespace, params: object) -> None:
    trace.trace_request_ctx["reused"] = True


async def read_refusal(response: aiohttp.ClientResponse) -> tuple[ProviderError, str]:
    """The error, and the body that it was read from."""
    data = b""
    with contextlib.suppress(TimeoutError):
        data = await read_rest(response.content, MAX_ERROR_BYTES)
    said = data.decode(errors="replace").strip() or response.reason or ""
    error = provider_error(said, response.status, _retry_after(response.headers))
    if response.status in (404, 405):
        error.message += _CHECK_ADDRESS
    return error, said


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds to wait, from `retry-after-ms`, or from `Retry-After` as a number or a date."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with contextlib.suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) / per_second)
    with contextlib.suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


def _unreachable(error: Exception, silence: float, *, proxied: bool) -> ProviderError:
    """Says what went wrong without the address, which may hold a password."""
    if isinstance(error, ProxyError):
        return ProviderError(str(error))
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return ProviderError(f"could not connect within {CONNECT_TIMEOUT:g} s", "transient")
    if isinstance(error, TimeoutError):
        return _silent(silence)
    if isinstance(error, aiohttp.ClientSSLError):
        cause = getattr(error.os_error, "verify_message", None) or "the handshake was refused"
        return ProviderError(f"could not connect: TLS failed ({cause})")
    if isinstance(error, ValueError | aiohttp.NonHttpUrlClientError):
        return ProviderError("its base_url, key or headers are not valid in an HTTP request")
    if isinstance(error, aiohttp.ClientHttpProxyError):
        refusal = f"the proxy refused to connect: HTTP {error.status}"
        return ProviderError(refusal, "transient" if may_pass(error.status) else "fatal")
    failed = "could not connect to the proxy" if proxied else "could not connect"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return NoServerError(f"{failed}: its host name was not found", "transient")
    if isinstance(error, aiohttp.ClientConnectorError):
        cause = os.strerror(error.errno) if error.errno else "no address answered"
        return NoServerError(f"{failed}: {cause}", "transient")
    return ProviderError("the connection ended without an HTTP answer", "transient")


def _silent(silence: float) -> ProviderError:
    return ProviderError(f"timed out: the stream was silent for {silence:g} s", "transient")
