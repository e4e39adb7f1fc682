"""From the params of `initialize` to the model that sessions then use."""

import dataclasses
import os
from typing import NamedTuple, cast

from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.models.settings import ModelSettings, ReasoningEffort
from turngate.runtime.config import RuntimeConfig
from turngate.runtime.providers.base import Endpoint
from turngate.runtime.transports.oda.patches import Patches, PatchProvider

DEEPSEEK = "deepseek-official"
"""The SDK's default provider, which takes its address and key from the variables that the SDK sets."""

_DEEPSEEK_URL = "https://api.deepseek.com/anthropic"
_DEEPSEEK_TIMEOUT = 300
_DEEPSEEK_ATTEMPTS = 6
_MAX_SAFE_INTEGER = 2**53 - 1


class ModelChoice(NamedTuple):
    endpoint: Endpoint
    settings: ModelSettings


def resolve_route(params: JsonObject, patches: Patches, config: RuntimeConfig) -> ModelChoice:
    effort, cap = params.get("reasoningEffort"), params.get("maxTokens")
    if "reasoningEffort" in params and not (isinstance(effort, str) and effort):
        raise refused("initialize reasoningEffort must be a non-empty string")
    is_number = isinstance(cap, int | float) and not isinstance(cap, bool)
    if "maxTokens" in params and not (is_number and cap and 0 < cap <= _MAX_SAFE_INTEGER and cap % 1 == 0):
        raise refused("initialize maxTokens must be a positive safe integer")
    provider, model = (text_param(params, name, "initialize") for name in ("provider", "model"))
    if provider in patches.providers:
        endpoint, effort = _from_patch(provider, patches.providers[provider], model, effort)
    else:
        endpoint = _from_settings(provider, model, config)
    if cap:
        endpoint = dataclasses.replace(endpoint, max_output_tokens=int(cap))
    # Oda's protocol allows any word as an effort, and leaves it to the provider to judge.
    effort = None if effort == "off" else cast("ReasoningEffort | None", effort)
    return ModelChoice(endpoint, ModelSettings(reasoning_effort=effort))


def text_param(params: JsonObject, name: str, method: str) -> str:
    value = params.get(name)
    if not isinstance(value, str) or not value:
        raise refused(f"{method} requires a non-empty {name} string")
    return value


def refused(message: str) -> TurngateError:
    return TurngateError("invalid_request", message)


def _from_patch(
    name: str, provider: PatchProvider, model: str, effort: str | None
) -> tuple[Endpoint, str | None]:
    """Also gives the effort as this model spells it."""
    listed = next((each for each in provider.models if each.id == model), None)
    if listed is None:
        raise refused(f'provider "{name}" has no configured model "{model}"')
    spellings = listed.reasoning_efforts if isinstance(listed.reasoning_efforts, dict) else {}
    endpoint = Endpoint(
        name,
        model,
        provider.api,
        base_url=provider.base_url.rstrip("/"),
        api_key=os.environ.get(provider.api_key_env),
        headers=provider.headers,
        max_output_tokens=listed.max_tokens or provider.default_max_tokens,
        context_window=listed.context_window or provider.default_context_window,
        stream_timeout=provider.stream_idle_timeout_ms / 1000,
        max_attempts=provider.retry_policy.max_retries + 1,
    )
    return endpoint, effort and spellings.get(effort, effort)


def _from_settings(provider: str, model: str, config: RuntimeConfig) -> Endpoint:
    if provider == DEEPSEEK and DEEPSEEK not in config.provider_set.providers:
        if not (key := os.environ.get("DEEPSEEK_API_KEY", "").strip()):
            raise refused(f'provider "{DEEPSEEK}" needs DEEPSEEK_API_KEY')
        url = os.environ.get("DEEPSEEK_BASE_URL", "").strip().rstrip("/") or _DEEPSEEK_URL
        return Endpoint(
            provider,
            model,
            "anthropic",
            url,
            key,
            stream_timeout=_DEEPSEEK_TIMEOUT,
            max_attempts=_DEEPSEEK_ATTEMPTS,
        )
    try:
        endpoint = config.endpoint(f"{provider}/{model}")
    except TurngateError:
        endpoint = None
    # Another provider may list an id that looks like this route, and a route never falls back.
    if endpoint is None or endpoint.provider.lower() != provider.lower():
        raise refused(f'no adapter registered for provider "{provider}"')
    return endpoint
