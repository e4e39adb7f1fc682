"""What every provider API is given, and how it fails."""

import math
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.messages import Message

Backpressure = Callable[[], Awaitable[None]]
"""Awaited after each piece of a stream. It returns once the client has room for more."""

ECHO_API = "echo"
"""Stands for `demo/echo`, which needs no server."""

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
    api: str
    """A name in `PROVIDER_APIS`, or `ECHO_API`."""
    base_url: str = ""
    api_key: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    max_output_tokens: int | None = None
    context_window: int | None = None
    stream_timeout: float = math.inf
    max_attempts: int = 1
    reasoning_effort: str | None = None


@dataclass(frozen=True)
class ModelRequest:
    session_id: str
    messages: Sequence[Message]
    """The system prompt comes first."""
    tools: Sequence[JsonObject] = ()
    run_id: str | None = None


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
    """Turns the events of one response into a `ResponseBuilder`."""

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


def count(value: Any) -> int | None:
    """A token count, or None for whatever else a provider put in its place."""
    return int(value) if type(value) in (int, float) and value >= 0 else None
