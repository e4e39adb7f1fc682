"""Providers as the built-in runtime takes them. The gateway sends these in `initialize`, not in a file."""

from typing import Any

import msgspec

DEFAULT_MAX_ATTEMPTS = 10
"""With the waits between them, these take about a minute."""


class ProviderConfig(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """Each field is filled from the `[providers.<name>]` setting of its name, and fills `Endpoint`."""

    api: str = "openai"
    base_url: str
    api_key: str | None = None
    headers: dict[str, str] = {}
    extra_body: dict[str, Any] = {}
    models: list[str] = []
    max_output_tokens: int | None = None
    context_window: int | None = None
    stream_timeout: float = 120
    max_attempts: int = DEFAULT_MAX_ATTEMPTS

    def __repr__(self) -> str:
        return "ProviderConfig(...)"  # The key, the headers and the address may all be secret.


class ProviderSet(msgspec.Struct, frozen=True, rename="camel"):
    default_model: str
    providers: dict[str, ProviderConfig]
