"""Asks a self-hosted server how many tokens its model can read. Some cut a longer prompt without a word."""

import asyncio
from typing import TYPE_CHECKING, Any

from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject, encode, parse
from turngate.protocol.models.profiles import vendor_of
from turngate.protocol.models.routing import OLLAMA
from turngate.runtime.providers.base import Endpoint, count
from turngate.runtime.providers.errors import ProviderError

if TYPE_CHECKING:
    from turngate.runtime.providers.http import HttpClient

TIMEOUT = 3.0
LOAD_TIMEOUT = 120.0
"""How long Ollama may take to load a model, which the request that follows would have waited for anyway."""


async def ask_context_window(http: "HttpClient", endpoint: Endpoint) -> int | None:
    """None if the server does not say. Raises `ProviderError` if it cannot be reached."""
    root = endpoint.base_url.removesuffix("/v1")
    names = (endpoint.model, f"{endpoint.model}:latest")

    async def ask(url: str, body: JsonObject | None = None, timeout: float = TIMEOUT) -> Any:
        try:
            async with asyncio.timeout(timeout):
                status, data = await http.fetch(
                    url, endpoint.request_headers(), timeout, encode(body) if body else None
                )
            if status == 503:
                raise ProviderError("the server is still starting", "transient")
            return parse(data) if status == 200 else None
        except (TimeoutError, TurngateError):
            return None

    async def loaded_window() -> int | None:
        loaded = _entries(await ask(f"{root}/api/ps"), "models")
        return count(next((each for each in loaded if each.get("name") in names), None), "context_length")

    listed = _entries(await ask(endpoint.url("/models")), "data")
    # llama.cpp serves its one model under any name.
    only = listed[0] if len(listed) == 1 else {}
    entry = next((each for each in listed if each.get("id") in names), only)
    if window := count(entry, "max_model_len", "meta.n_ctx"):
        return window
    if entry.get("owned_by") == "llamacpp":
        return count(await ask(f"{root}/props"), "default_generation_settings.n_ctx") or None
    if entry.get("owned_by") == "library" or vendor_of(endpoint.provider, endpoint.base_url) == OLLAMA:
        # Ollama chooses the window as it loads the model, and a request without a prompt only loads it.
        if window := await loaded_window():
            return window
        await ask(f"{root}/api/generate", {"model": endpoint.model, "stream": False}, LOAD_TIMEOUT)
        return await loaded_window() or None
    return None


def _entries(listing: Any, key: str) -> list[JsonObject]:
    entries = listing.get(key) if isinstance(listing, dict) else None
    return [each for each in entries if isinstance(each, dict)] if isinstance(entries, list) else []
