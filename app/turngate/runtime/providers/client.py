"""Asks a model for one answer: picks the API, retries what may pass, and adapts to what a server refuses."""

import asyncio
import dataclasses
from collections.abc import Callable, Set
from importlib import import_module
from typing import TYPE_CHECKING, Protocol, cast

from turngate.protocol import events
from turngate.protocol.backoff import backoff
from turngate.protocol.jsonio import JsonObject, encode
from turngate.runtime.providers.base import ECHO_API, Backpressure, Endpoint, ModelRequest, StreamReader
from turngate.runtime.providers.echo import stream_echo
from turngate.runtime.providers.errors import ProviderError
from turngate.runtime.providers.provenance import provenance
from turngate.runtime.providers.response import ResponseBuilder
from turngate.runtime.providers.sanitize import without_earlier_images

if TYPE_CHECKING:
    from turngate.runtime.providers.http import HttpClient

FIRST_DELAY = 0.5
MAX_DELAY = 8.0
MAX_RETRY_AFTER = 60.0
"""A provider that asks for a longer wait fails the turn at once."""
MAX_ERROR_LENGTH = 2000


class ApiModule(Protocol):
    """What the module of a provider API defines."""

    QUIRKS: tuple[str, ...]
    """Words that a refusal may hold. `body` is given those that were seen, and adapts the request."""
    LASTING_QUIRKS: tuple[str, ...]
    """The quirks that describe the server rather than one conversation, and so are remembered."""
    Reader: Callable[[ResponseBuilder], StreamReader]

    def url(self, endpoint: Endpoint) -> str: ...

    def headers(self, endpoint: Endpoint) -> dict[str, str]: ...

    def body(self, endpoint: Endpoint, request: ModelRequest, quirks: Set[str]) -> JsonObject: ...


def api_module(name: str) -> ApiModule:
    """The module for a name in `PROVIDER_APIS`."""
    return cast("ApiModule", import_module(f"turngate.runtime.providers.{name}"))


_REFUSALS = (400, 404, 415, 422, 500)
_IMAGE_QUIRK = "image"
"""One image that a model cannot take, or cannot decode, must not fail every later turn."""
_MIN_SECRET_LENGTH = 8
"""A shorter key is a placeholder, such as `none`, and hiding it would garble the provider's words."""


class ModelClient:
    def __init__(self) -> None:
        self._http: HttpClient | None = None
        self._quirks: dict[tuple[str, str], frozenset[str]] = {}

    def http(self) -> "HttpClient":
        """Made on first use, because aiohttp is slow to load and `demo/echo` does without it."""
        if self._http is None:
            from turngate.runtime.providers.http import HttpClient

            self._http = HttpClient()
        return self._http

    async def close(self) -> None:
        if self._http:
            await self._http.close()

    async def complete(
        self,
        endpoint: Endpoint,
        request: ModelRequest,
        response: ResponseBuilder,
        emit: events.Emit,
        backpressure: Backpressure,
    ) -> None:
        """Stream the answer into `response`, or raise `ProviderError` and leave there what had come."""
        emit(provenance(endpoint, request))
        try:
            if endpoint.api == ECHO_API:
                await stream_echo(request, response, backpressure)
            else:
                await self._with_retries(endpoint, request, response, emit, backpressure)
        except ProviderError as error:
            error.message = _safe_message(endpoint, error)
            raise
        if response.usage:
            emit(events.TurnUsage(response.usage))

    async def _with_retries(
        self,
        endpoint: Endpoint,
        request: ModelRequest,
        response: ResponseBuilder,
        emit: events.Emit,
        backpressure: Backpressure,
    ) -> None:
        api = api_module(endpoint.api)
        headers = {"x-client-request-id": f"jan-{request.session_id}", **api.headers(endpoint)}
        headers |= {name.lower(): value for name, value in endpoint.headers.items()}
        key = endpoint.provider, endpoint.model
        quirks = self._quirks.get(key, frozenset())
        attempt = 1
        while True:
            body = _body(endpoint, request, quirks)
            response.reset()
            response.adaptations = tuple(sorted(quirks))
            try:
                closed = await self.http().stream(
                    api.url(endpoint),
                    headers,
                    body,
                    endpoint.stream_timeout,
                    api.Reader(response),
                    backpressure,
                )
                if not closed and not response.finish_reason:
                    raise ProviderError("the stream ended before the answer was complete", "transient")
            except ProviderError as error:
                if response.started:
                    raise
                adapted = quirks | _named_quirks(endpoint, error)
                if adapted != quirks and _body(endpoint, request, adapted) != body:
                    quirks = adapted
                    continue
                delay = _delay(attempt, error)
                if not error.retryable or attempt >= endpoint.max_attempts or delay > MAX_RETRY_AFTER:
                    raise
                reason = _safe_message(endpoint, error)
                emit(events.Retry(attempt, endpoint.max_attempts, round(delay * 1000), reason))
                await asyncio.sleep(delay)
                attempt += 1
            else:
                if lasting := quirks.intersection(api.LASTING_QUIRKS):
                    self._quirks[key] = lasting
                return


def _body(endpoint: Endpoint, request: ModelRequest, quirks: frozenset[str]) -> bytes:
    if _IMAGE_QUIRK in quirks:
        request = dataclasses.replace(request, messages=without_earlier_images(request.messages))
    return encode(api_module(endpoint.api).body(endpoint, request, quirks))


def _named_quirks(endpoint: Endpoint, error: ProviderError) -> set[str]:
    if error.status not in _REFUSALS or error.overflow:
        return set()
    return {
        quirk for quirk in (*api_module(endpoint.api).QUIRKS, _IMAGE_QUIRK) if quirk in error.message.lower()
    }


def _delay(attempt: int, error: ProviderError) -> float:
    if error.retry_after is not None:
        return error.retry_after
    return backoff(attempt, first=FIRST_DELAY, longest=MAX_DELAY)


def _safe_message(endpoint: Endpoint, error: ProviderError) -> str:
    """The error with the provider's name, and without any key that the provider quoted back."""
    text = error.message
    for secret in (endpoint.api_key or "", *endpoint.headers.values()):
        if len(secret) >= _MIN_SECRET_LENGTH:
            text = text.replace(secret, "[hidden]")
    return f"provider '{endpoint.provider}': {text[:MAX_ERROR_LENGTH]}"
