"""What every model API is given, and how it fails."""

import math
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from turngate.protocol.content import Message
from turngate.protocol.jsonio import JsonObject, encode

Pace = Callable[[], Awaitable[None]]
"""Awaited after each piece of a stream; returns once the client has room for more."""

MAX_ERROR_LENGTH = 2000

# The wordings of OpenAI, Anthropic, Gemini, llama.cpp, vLLM, Mistral, xAI, Bedrock and LM Studio.
_OVERFLOW = re.compile(
    r"context[ _](length|window|size)|(prompt|input) is too long|maximum (prompt|model) length"
    r"|input token count.*exceeds|exceeds? (the )?context limit|request_too_large",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Endpoint:
    """One model, and all that is needed to reach it."""

    provider: str
    model: str
    api: Literal["openai", "anthropic", "echo"]
    base_url: str = ""
    api_key: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    max_output_tokens: int | None = None
    context_window: int | None = None
    stream_timeout: float = math.inf
    max_attempts: int = 1


@dataclass(frozen=True)
class ModelRequest:
    session_id: str
    messages: Sequence[Message]
    """In chat form, the system prompt first."""
    tools: Sequence[JsonObject] = ()
    run_id: str | None = None

    def chat_body(self, endpoint: Endpoint) -> JsonObject:
        body: JsonObject = {"model": endpoint.model, "messages": self.messages}
        if self.tools:
            body["tools"] = self.tools
        if endpoint.max_output_tokens:
            body["max_tokens"] = endpoint.max_output_tokens
        return body


class ProviderError(Exception):
    """A request that failed. Its text is safe to show, and has the provider's words where it gave any."""

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        retryable: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.status = status
        self.retry_after = retry_after
        self.overflow = status != 429 and (status == 413 or bool(_OVERFLOW.search(message)))
        """The conversation does not fit the model."""
        self.retryable = retryable and not self.overflow


class StreamReader(Protocol):
    """Turns the events of one response into a `Reply`."""

    def feed(self, data: bytes) -> bool:
        """Read one event's data; true if it closes the stream. Raises `ProviderError` for an error event."""


_TRANSIENT = re.compile(r"overloaded|rate_limit|server_error|api_error|timeout|unavailable|\b(429|5\d\d)\b")


def stream_error(error: Any) -> ProviderError:
    """An error object that came inside a 200 response."""
    kind = f"{error.get('type')} {error.get('code')}" if isinstance(error, dict) else ""
    return ProviderError(words_of(error), retryable=bool(_TRANSIENT.search(kind)))


def words_of(error: Any) -> str:
    """What a provider's error says, from any of the shapes that providers give it."""
    if isinstance(error, list) and len(error) == 1:
        return words_of(error[0])
    if isinstance(error, dict):
        for key in ("error", "message", "detail"):
            if error.get(key) and not isinstance(error[key], bool):
                return words_of(error[key])
    return error if isinstance(error, str) else encode(error).decode()


def split_image(part: JsonObject) -> tuple[str, str]:
    """The media type and base64 text of an image part that has been checked."""
    header, _, payload = part["image_url"]["url"].partition(",")
    return header.removeprefix("data:").partition(";")[0].lower(), payload


def count(value: Any) -> int | None:
    """A token count, or None for whatever else a provider put in its place."""
    return int(value) if type(value) in (int, float) and value >= 0 else None
