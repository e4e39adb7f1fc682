"""One request that passes the model proxy. Its answer is read on the way, for its tokens and its failure."""

import asyncio
import re
from collections.abc import Callable
from typing import Any

from turngate.protocol import events
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.protocol.models.token_estimate import estimate_tokens
from turngate.runtime.providers.base import Endpoint
from turngate.runtime.providers.errors import ProviderError
from turngate.runtime.providers.response import ResponseBuilder
from turngate.runtime.providers.sse import EventReader, EventSplitter

_IMAGE = re.compile(rb'(?:;base64,|"data": ?")[A-Za-z0-9+/]{256,}')


class ProxiedCall:
    def __init__(
        self,
        endpoint: Endpoint,
        reader: Callable[[ResponseBuilder], EventReader[Any]],
        body: bytes,
        is_step: bool,
    ) -> None:
        self.endpoint = endpoint
        self.is_step = is_step
        """Whether it looks like a round of the agent's loop, and not like a request for a title."""
        self.failure: ProviderError | None = None
        self.response = ResponseBuilder(self._count)
        self.task = asyncio.current_task()
        self._body = body
        self._reader = reader(self.response)
        self._splitter = EventSplitter()
        self._whole: bytearray | None = None
        """An answer that is not a stream."""
        self._answer_bytes = 0
        self._began = self._closed = False

    def feed(self, chunk: bytes) -> None:
        """Raises `ProviderError` if the answer is too large to read."""
        if not self._began and chunk.strip():
            self._began = True
            self._whole = bytearray() if chunk.lstrip().startswith((b"{", b"<")) else None
        if self._whole is None:
            self._read(self._splitter.feed(chunk))
            return
        self._whole += chunk
        self._answer_bytes += len(chunk)
        if len(self._whole) > MAX_MESSAGE_BYTES:
            raise ProviderError(f"the answer is longer than {MAX_MESSAGE_BYTES} bytes")

    def finish(self) -> None:
        self._read(self._splitter.finish() if self._whole is None else [bytes(self._whole)])
        self._closed |= self._whole is not None
        if not (self.failure or self._complete):
            self.failure = ProviderError("the stream ended before the answer did", "transient")

    def usage(self) -> events.ProxiedUsage:
        """As reported, or else estimated. A request that failed before any answer is free."""
        reported = self.response.usage
        if reported and reported.total_tokens and self._complete:
            return events.ProxiedUsage(reported, False)
        if self.failure and not self.response.started:
            return events.ProxiedUsage(events.TokenUsage(), False)
        text, images = _IMAGE.subn(b"", self._body)
        prompt = (reported and reported.prompt_tokens) or estimate_tokens(len(text), images)
        completion = estimate_tokens(self._answer_bytes)
        return events.ProxiedUsage(events.TokenUsage(prompt, completion, prompt + completion), True)

    @property
    def _complete(self) -> bool:
        return self._closed or self.response.finish_reason is not None

    def _read(self, found: list[bytes]) -> None:
        for data in found:
            try:
                self._closed |= self._reader.feed(data)
            except ProviderError as error:
                self.failure = self.failure or error

    def _count(self, event: events.Event) -> None:
        self._answer_bytes += len((getattr(event, "text", "") or getattr(event, "delta", "")).encode())
