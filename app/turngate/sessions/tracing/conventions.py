"""Attributes as OpenTelemetry's conventions for generative AI name and shape them.

https://opentelemetry.io/docs/specs/semconv/gen-ai/
"""

from collections.abc import Iterable

from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.usage import Usage
from turngate.sessions.tracing.tracer import SpanAttributes

MAX_TEXT_LENGTH = 16_000
"""Each message, and each call's arguments and result, is cut to this many characters."""
_PROVIDERS = {"gemini": "gcp.gemini", "mistral": "mistral_ai", "xai": "x_ai"}


def model_attributes(qualified: str) -> dict[str, str]:
    provider, _, model = qualified.partition("/")
    return {
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": model or provider,
    }


def usage_attributes(usage: Usage) -> SpanAttributes:
    return {
        "gen_ai.usage.input_tokens": usage.prompt_tokens or None,
        "gen_ai.usage.output_tokens": usage.completion_tokens or None,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens or None,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens or None,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens or None,
    }


def cut(value: object) -> str:
    return (value if isinstance(value, str) else encode(value).decode())[:MAX_TEXT_LENGTH]


def input_messages(texts: Iterable[str]) -> str:
    messages = [{"role": "user", "parts": [{"type": "text", "content": cut(text)}]} for text in texts]
    return encode(messages).decode()


def output_messages(text: str, calls: Iterable[JsonObject], finish_reason: str) -> str:
    parts = [{"type": "text", "content": cut(text)}] if text else []
    return encode([{"role": "assistant", "parts": [*parts, *calls], "finish_reason": finish_reason}]).decode()
