"""Asks a model for one answer: picks the API, retries what may pass, and adapts to what a server refuses."""

import asyncio
import time
from functools import partial
from typing import TYPE_CHECKING

from turngate.protocol import events
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.models.profiles import is_hosted
from turngate.protocol.utils.backoff import backoff
from turngate.protocol.utils.redact import secrets_of
from turngate.runtime.providers import adaptations
from turngate.runtime.providers.apis.echo import stream_echo
from turngate.runtime.providers.apis.signed_reasoning import origin
from turngate.runtime.providers.base import ECHO_API, Backpressure, CompletionRequest, Endpoint, api_module
from turngate.runtime.providers.bodies import is_prefilled, request_body
from turngate.runtime.providers.body_chunks import body_chunks
from turngate.runtime.providers.context_window import ask_context_window
from turngate.runtime.providers.continuation import ContinuedResponse, OverlapTrimmer
from turngate.runtime.providers.errors import NoServerError, ProviderError
from turngate.runtime.providers.media import hash_media
from turngate.runtime.providers.provenance import provenance
from turngate.runtime.providers.response import ResponseBuilder

if TYPE_CHECKING:
    from turngate.runtime.providers.http import HttpClient

FIRST_DELAY = 0.5
MAX_DELAY = 15.0
MAX_RETRY_AFTER = 60.0
"""A provider that asks for a longer wait fails the turn at once."""
TRUSTED_RETRY_AFTERS = 3
"""After this many, a short `Retry-After` no longer shortens the wait, or it would use up every attempt."""
MAX_RETRY_SECONDS = 300.0
"""No attempt follows once this long has passed since the first, as it has after a few timeouts."""
MAX_ATTEMPTS_WITH_NO_SERVER = 4
CONTEXT_WINDOW_SECONDS = 300.0
"""How long a reported context window is cached. The server may be restarted with another size."""
MAX_ERROR_LENGTH = 2000

_MIN_SECRET_LENGTH = 8
"""A shorter key is a placeholder, such as `none`, and hiding it would garble the provider's words."""


class ModelClient:
    def __init__(self) -> None:
        self._http: HttpClient | None = None
        self._adaptations: dict[tuple[str, str], tuple[str, ...]] = {}
        self._windows: dict[tuple[str, str], tuple[float, asyncio.Task[int | None]]] = {}

    def http(self) -> "HttpClient":
        """Made on first use, because aiohttp is slow to load and `demo/echo` does without it."""
        if self._http is None:
            from turngate.runtime.providers.http import HttpClient

            self._http = HttpClient()
        return self._http

    async def close(self) -> None:
        for _, asking in self._windows.values():
            asking.cancel()
        if self._http:
            await self._http.close()

    async def context_window(self, endpoint: Endpoint) -> int | None:
        """The configured window, or else the one that a self-hosted server reports."""
        if endpoint.context_window or endpoint.api == ECHO_API or is_hosted(endpoint.base_url):
            return endpoint.context_window
        key, now = (endpoint.provider, endpoint.model), time.monotonic()
        self._windows = {each: entry for each, entry in self._windows.items() if entry[0] > now}
        if key not in self._windows:
            self._windows[key] = now + CONTEXT_WINDOW_SECONDS, asyncio.create_task(self._ask_window(endpoint))
        return await asyncio.shield(self._windows[key][1])

    async def _ask_window(self, endpoint: Endpoint) -> int | None:
        try:
            return await ask_context_window(self.http(), endpoint)
        except ProviderError:
            self._windows.pop((endpoint.provider, endpoint.model), None)
            return None  # The request that follows reports the cause.

    async def complete(
        self,
        endpoint: Endpoint,
        request: CompletionRequest,
        response: ResponseBuilder,
        emit: events.Emit,
        backpressure: Backpressure,
    ) -> None:
        """Stream the answer into `response`, or raise `ProviderError` and leave there what had come."""
        await hash_media(request.messages)
        emit(await provenance(endpoint, request))
        response.tool_names = {tool["function"]["name"] for tool in request.tools}
        try:
            if endpoint.api == ECHO_API:
                await stream_echo(request, response, backpressure)
            else:
                await self._with_retries(endpoint, request, response, emit, backpressure)
        except ProviderError as error:
            error.message = _safe_message(endpoint, error)
            raise
        if isinstance(response, ContinuedResponse):
            response.flush()
        response.mark_signed_reasoning(partial(origin, endpoint, request))
        if response.usage:
            emit(events.TurnUsage(response.usage))

    async def _with_retries(
        self,
        endpoint: Endpoint,
        request: CompletionRequest,
        response: ResponseBuilder,
        emit: events.Emit,
        backpressure: Backpressure,
    ) -> None:
        url, reader = endpoint.url(), api_module(endpoint.api).Reader
        headers = {"x-client-request-id": f"jan-{request.session_id}", **endpoint.request_headers()}
        key = endpoint.provider, endpoint.model
        applied = self._adaptations.get(key, ())
        body = request_body(endpoint, request, applied)
        attempt, deadline = 1, time.monotonic() + MAX_RETRY_SECONDS
        while True:
            response.reset()
            response.request_body = body
            chunks = [chunk async for chunk in body_chunks(body)]
            if request.cut_answer and isinstance(response, ContinuedResponse):
                prefilled = is_prefilled(request, adaptations.adapted(endpoint.profile, applied))
                response.trimmer = OverlapTrimmer(request.cut_answer, prefilled=prefilled)
            try:
                closed = await self.http().stream(
                    url, headers, chunks, endpoint.stream_timeout, reader(response), backpressure
                )
                if not closed and not response.finish_reason:
                    raise ProviderError("the stream ended before the answer was complete", "transient")
            except ProviderError as error:
                if response.started:
                    raise
                if adapted := _adapt(endpoint, request, applied, body, error):
                    applied, body = adapted
                    continue
                delay, most = _delay(attempt, error), endpoint.max_attempts
                if isinstance(error, NoServerError):
                    most = min(most, MAX_ATTEMPTS_WITH_NO_SERVER)
                too_late = delay > MAX_RETRY_AFTER or time.monotonic() > deadline
                if not error.retryable or attempt >= most or too_late:
                    raise
                emit(events.Retry(attempt, most, round(delay * 1000), _safe_message(endpoint, error)))
                await asyncio.sleep(delay)
                attempt += 1
            else:
                if lasting := adaptations.lasting(applied):
                    self._adaptations[key] = lasting
                return


def _adapt(
    endpoint: Endpoint,
    request: CompletionRequest,
    applied: tuple[str, ...],
    refused: JsonObject,
    error: ProviderError,
) -> tuple[tuple[str, ...], JsonObject] | None:
    """Add the first adaptation that may answer the error and makes a difference. Also gives the new body."""
    for name in adaptations.candidates(error):
        if name not in applied:
            body = request_body(endpoint, request, (*applied, name))
            if body != refused:
                return (*applied, name), body
    return None


def _delay(attempt: int, error: ProviderError) -> float:
    if error.retry_after is not None and attempt <= TRUSTED_RETRY_AFTERS:
        return error.retry_after
    return max(error.retry_after or 0, backoff(attempt, first=FIRST_DELAY, longest=MAX_DELAY))


def _safe_message(endpoint: Endpoint, error: ProviderError) -> str:
    """The error with the provider's name, and without any key that the provider quoted back."""
    text = error.message
    for secret in secrets_of(endpoint.api_key, endpoint.headers.values()):
        if len(secret) >= _MIN_SECRET_LENGTH:
            text = text.replace(secret, "[hidden]")
    return f"provider '{endpoint.provider}': {text[:MAX_ERROR_LENGTH]}"
