"""What every provider API is given."""

import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from turngate.protocol.jsonio import JsonObject
from turngate.protocol.messages import Message
from turngate.protocol.model_profiles import ModelProfile, model_profile
from turngate.protocol.model_settings import ModelSettings

Backpressure = Callable[[], Awaitable[None]]
"""Awaited after each piece of a stream. It returns once the client has room for more."""

ECHO_API = "echo"
"""Stands for `demo/echo`, which needs no server."""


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

    @property
    def profile(self) -> ModelProfile:
        return model_profile(self.provider, self.api, self.base_url, self.model)


@dataclass(frozen=True)
class ModelRequest:
    session_id: str
    messages: Sequence[Message]
    """The system prompt comes first."""
    tools: Sequence[JsonObject] = ()
    run_id: str | None = None
    settings: ModelSettings = field(default_factory=ModelSettings)
    """A named `tool_choice` has the name under which the tool is in `tools`."""
    output_schema: JsonObject | None = None
    """The JSON Schema that the answer should follow. The caller checks that it does."""


class StreamReader(Protocol):
    """Turns the events of one response into a `ResponseBuilder`."""

    def feed(self, data: bytes) -> bool:
        """Read one event's data; true if it closes the stream. Raises `ProviderError` for an error event."""


def count(value: Any) -> int | None:
    """A token count, or None for whatever else a provider put in its place."""
    return int(value) if type(value) in (int, float) and value >= 0 else None
