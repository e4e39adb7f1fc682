"""Asks a model for one answer: picks the API, retries what may pass, and adapts to what a server refuses."""

import asyncio
import dataclasses
import random
from collections.abc import Callable, Mapping, Set
from typing import TYPE_CHECKING, Protocol

from turngate.protocol import events
from turngate.protocol.jsonio import JsonObject, encode
from turngate.runtime.agent.history import without_earlier_images
from turngate.runtime.agent.provenance import provenance
from turngate.runtime.providers import anthropic, openai
from turngate.runtime.providers.base import (
    MAX_ERROR_LENGTH,
    Endpoint,
    ModelRequest,
    Pace,
    ProviderError,
    StreamReader,
)
from turngate.runtime.providers.echo import stream_echo
from turngate.runtime.providers.reply import Reply

if TYPE_CHECKING:
    from turngate.runtime.providers.http import HttpClient

FIRST_DELAY = 0.5
MAX_DELAY = 8.0
MAX_RETRY_AFTER = 60.0
"""A provider that asks for a longer wait fails the turn at once."""


class Api(Protocol):
    """What a module provides for one wire API."""

    @property
    def QUIRKS(self) -> tuple[str, ...]: ...

    @property
    def Reader(self) -> Callable[[Reply], StreamReader]: ...

    def url(self, endpoint: Endpoint) -> str: ...

    def headers(self, endpoint: Endpoint) -> dict[str, str]: ...

    def body(self, endpoint: Endpoint, request: ModelRequest, quirks: Set[str]) -> JsonObject: ...


APIS: Mapping[str, Api] = {"openai": openai, "anthropic": anthropic}
_REFUSALS = (400, 404, 415, 422, 500)
_IMAGE_QUIRK = "image"
"""One image that a model cannot take, or cannot decode, must not fail every later turn."""
_MIN_SECRET_LENGTH = 8
"""A shorter key is a placeholder, such as `none`, and hiding it would garble the provider's words."""


class Models:
    def __init__(self) -> None:
        self._http: HttpClient | None = None
        self._quirks: dict[tuple[str, str], frozenset[str]] = {}

    def client(self) -> "HttpClient":
        """Made on first use, because aiohttp is slow to load and `demo/echo` does without it."""
        if self._http is None:
            from turngate.runtime.providers.http import HttpClient

            self._http = HttpClient()
        return self._http

    async def close(self) -> None:
        if self._http:
            await self._http.close()

    async def complete(
        self, endpoint: Endpoint, request: ModelRequest, reply: Reply, emit: events.Emit, pace: Pace
    ) -> None:
        """Stream the answer into `reply`, or raise `ProviderError` and leave there what had come."""
        emit(provenance(endpoint, request))
        try:
            if endpoint.api == "echo":
                await stream_echo(request, reply, pace)
            else:
                await self._with_retries(endpoint, request, reply, emit, pace)
        except ProviderError as error:
            error.message = _public(endpoint, error)
            raise
        if reply.usage:
            emit(events.TurnUsage(reply.usage))

    async def _with_retries(
        self, endpoint: Endpoint, request: ModelRequest, reply: Reply, emit: events.Emit, pace: Pace
    ) -> None:
        api = APIS[endpoint.api]
        headers = {"x-client-request-id": f"jan-{request.session_id}", **api.headers(endpoint)}
        headers |= {name.lower(): value for name, value in endpoint.headers.items()}
        key = endpoint.provider, endpoint.model
        quirks = self._quirks.get(key, frozenset())
        attempt = 1
        while True:
            body = _body(endpoint, request, quirks)
            reply.usage = reply.finish_reason = None
            try:
                closed = await self.client().stream(
                    api.url(endpoint), headers, body, endpoint.stream_timeout, api.Reader(reply), pace
                )
                if not closed and not reply.finish_reason:
                    raise ProviderError("the stream ended before the answer was complete", retryable=True)
            except ProviderError as error:
                if reply.begun:
                    raise
                adapted = quirks | _named_quirks(endpoint, error)
                if adapted != quirks and _body(endpoint, request, adapted) != body:
                    quirks = adapted
                    continue
                delay = _delay(attempt, error)
                if not error.retryable or attempt >= endpoint.max_attempts or delay > MAX_RETRY_AFTER:
                    raise
                reason = _public(endpoint, error)
                emit(events.Retry(attempt, endpoint.max_attempts, round(delay * 1000), reason))
                await asyncio.sleep(delay)
                attempt += 1
            else:
                # A bad image or a foreign signature is a fact about one conversation, not about the server.
                if lasting := quirks.intersection(openai.QUIRKS):
                    self._quirks[key] = lasting
                return


def _body(endpoint: Endpoint, request: ModelRequest, quirks: frozenset[str]) -> bytes:
    if _IMAGE_QUIRK in quirks:
        request = dataclasses.replace(request, messages=without_earlier_images(request.messages))
    return encode(APIS[endpoint.api].body(endpoint, request, quirks))


def _named_quirks(endpoint: Endpoint, error: ProviderError) -> set[str]:
    if error.status not in _REFUSALS or error.overflow:
        return set()
    return {quirk for quirk in (*APIS[endpoint.api].QUIRKS, _IMAGE_QUIRK) if quirk in error.message.lower()}


def _delay(attempt: int, error: ProviderError) -> float:
    if error.retry_after is not None:
        return error.retry_after
    return min(FIRST_DELAY * 2.0 ** min(attempt - 1, 10), MAX_DELAY) * random.uniform(0.75, 1)


def _public(endpoint: Endpoint, error: ProviderError) -> str:
    """The error with the provider's name, and without any key that the provider quoted back."""
    text = error.message
    for secret in (endpoint.api_key or "", *endpoint.headers.values()):
        if len(secret) >= _MIN_SECRET_LENGTH:
            text = text.replace(secret, "[hidden]")
    return f"provider '{endpoint.provider}': {text[:MAX_ERROR_LENGTH]}"
