"""Gemini's own API, as far as the model proxy must know it. Gemini's agent speaks no other."""

import re
from urllib.parse import quote

import msgspec

from turngate.protocol.events import TokenUsage
from turngate.protocol.jsonio import JsonObject, encode
from turngate.runtime.providers.base import Endpoint, count
from turngate.runtime.providers.errors import provider_error
from turngate.runtime.providers.sse import EventReader

PATH = re.compile(r"/models/(?P<model>.+):(?P<method>generateContent|streamGenerateContent)$")

_VERSION = re.compile(r"/v1\w*(/openai)?$")


def url(endpoint: Endpoint, method: str) -> str:
    """A provider's `base_url` is that of its chat completions, which lie under the same root."""
    root, query = _VERSION.sub("", endpoint.base_url), "?alt=sse" if method.startswith("stream") else ""
    return f"{root}/v1beta/models/{quote(endpoint.model)}:{method}{query}"


def headers(endpoint: Endpoint) -> dict[str, str]:
    return ({"x-goog-api-key": endpoint.api_key} if endpoint.api_key else {}) | dict(endpoint.headers)


class _Content(msgspec.Struct):
    parts: list[JsonObject] = []


class _Candidate(msgspec.Struct, rename="camel"):
    content: _Content = msgspec.field(default_factory=_Content)
    finish_reason: str | None = None


class _Chunk(msgspec.Struct, rename="camel"):
    candidates: list[_Candidate] = []
    usage_metadata: JsonObject | None = None
    prompt_feedback: JsonObject = {}
    error: JsonObject | None = None


class Reader(EventReader[_Chunk]):
    """It reads only the answer's size, its end and its tokens."""

    decoder = msgspec.json.Decoder(_Chunk)

    def read(self, chunk: _Chunk, /) -> bool:
        if chunk.error:
            raise provider_error(chunk.error)
        if total := count(usage := chunk.usage_metadata, "totalTokenCount"):
            prompt = count(usage, "promptTokenCount") or 0
            cached, thoughts = count(usage, "cachedContentTokenCount"), count(usage, "thoughtsTokenCount")
            self.response.usage = TokenUsage(prompt, total - prompt, total, cached, None, thoughts)
        if chunk.prompt_feedback.get("blockReason"):
            self.response.finish("content_filter")
        for candidate in chunk.candidates:
            for part in candidate.content.parts:
                self.response.add_text(str(part.get("text") or encode(part.get("functionCall", "")).decode()))
            if candidate.finish_reason:
                self.response.finish(candidate.finish_reason)
        return False

    def flush(self) -> None:
        pass
