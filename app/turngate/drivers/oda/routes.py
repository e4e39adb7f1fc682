"""The gateway's providers in Oda's form."""

from turngate.drivers.base import check_provider
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.models.provider_apis import PROVIDER_APIS
from turngate.protocol.models.routing import DEMO_MODEL
from turngate.settings import Catalog, Provider

PROBE_ROUTE = {"provider": "turngate-probe", "model": "none"}
"""It has no key and no port, so a turn on it shows the tools on offer and reaches no model."""

_EFFORT_LEVELS = ("minimal", "low", "medium", "high", "xhigh", "max")
"""The only names that the bundled Oda takes for a reasoning effort."""
_DEFAULT_MAX_TOKENS = 8192
_MAX_TIMEOUT_MS = 2**31 - 1
_ANY_MODEL = "*"  # The plugin gives this entry's settings to models that are not listed.
_NO_KEY = "none"  # Oda calls no provider without a key, and a local server ignores it.


class Routes:
    def __init__(self, catalog: Catalog, reasoning_effort: str | None, bundled: bool) -> None:
        self._catalog = catalog
        self._effort = reasoning_effort
        # The bundled Oda sends any other effort if the patch gives it as the spelling of one of its levels.
        other = bundled and reasoning_effort not in (None, *_EFFORT_LEVELS)
        self._level = "high" if other else reasoning_effort
        self._key_names = {name: f"PROVIDER_KEY_{index}" for index, name in enumerate(catalog.providers)}
        self.first_model = next((model for model in catalog.listed if model != DEMO_MODEL), DEMO_MODEL)

    def route(self, model: str) -> JsonObject:
        """Return the model as `initialize` and the plugin take it."""
        if model == DEMO_MODEL:
            advice = 'declare a provider and set model = "provider/model"'
            raise TurngateError("unknown_model", f"Oda cannot serve {DEMO_MODEL}; {advice}")
        chosen = self._catalog.route(model)
        provider = self._catalog.providers[chosen.provider]
        # Oda takes headers only in a file, where no secret may stand.
        check_provider("Oda", chosen.provider, provider, {"extra_body", "headers"})
        if provider.api != "openai" and self._level != self._effort:
            levels = ", ".join(_EFFORT_LEVELS)
            raise TurngateError(
                "unsupported", f"for {chosen}, Oda's reasoning_effort must be one of {levels}"
            )
        route = {"provider": _route_name(chosen.provider), "model": chosen.model}
        effort = {"reasoningEffort": self._level} if self._level else {}
        return {**route, "maxTokens": _max_tokens(provider), **effort}

    def keys(self) -> dict[str, str]:
        """The environment variables that `patch` names. No key is written to disk."""
        return {
            self._key_names[name]: provider.key_value() or _NO_KEY
            for name, provider in self._catalog.providers.items()
        }

    def patch(self) -> list[JsonObject]:
        providers = {_route_name(name): self._entry(name, p) for name, p in self._catalog.providers.items()}
        providers[PROBE_ROUTE["provider"]] = {
            "api": "openai-completions",
            "baseURL": "http://127.0.0.1:0",
            "apiKeyEnv": "PROVIDER_KEY_NEVER_SET",
            "models": [{"id": PROBE_ROUTE["model"]}],
            "retryPolicy": {"mode": "normal", "maxRetries": 0},
        }
        row = {"id": "turngate-llm", "name": "@deepseek-ai/dsh-llm-pi-ai", "config": {"providers": providers}}
        return [{"insert": [row]}, {"id": "compaction-basic", "config": self._compaction()}]

    def _compaction(self) -> JsonObject:
        """Oda's defaults reserve 65,536 tokens for a summary, and never compact a smaller context."""
        caps = [
            {"provider": _route_name(name), "model": model, "maxTokens": _max_tokens(provider)}
            for name, provider in self._catalog.providers.items()
            for model in self._catalog.listed_ids(name)
        ]
        return {"headroomTokens": 0, "maxTokens": _DEFAULT_MAX_TOKENS, "modelPolicies": caps}

    def _entry(self, name: str, provider: Provider) -> JsonObject:
        ids = dict.fromkeys([_ANY_MODEL, *self._catalog.listed_ids(name)])
        reasoning = {"reasoningEfforts": {self._level: self._effort}} if self._level in _EFFORT_LEVELS else {}
        api = PROVIDER_APIS[provider.api]
        entry: JsonObject = {
            "api": api.oda_name,
            "baseURL": api.root_url(provider.base_url),
            "apiKeyEnv": self._key_names[name],
            "defaultInput": ["text", "image"],
            "defaultMaxTokens": _max_tokens(provider),
            "models": [{"id": model, **reasoning} for model in ids],
            "streamIdleTimeoutMs": min(provider.stream_timeout * 1000, _MAX_TIMEOUT_MS),
            "retryPolicy": {"mode": "normal", "maxRetries": provider.max_attempts - 1},
        }
        if provider.context_window:
            entry["defaultContextWindow"] = provider.context_window
        if provider.api == "openai":
            # Many compatible servers refuse the `developer` role and the `store` field.
            unsupported = dict.fromkeys(("supportsDeveloperRole", "supportsStore"), False)
            entry["compat"] = {**unsupported, "supportsReasoningEffort": True}
        return entry


def _max_tokens(provider: Provider) -> int:
    """Oda always sends a cap, and its own default is more than many models allow."""
    quarter = provider.context_window and max(provider.context_window // 4, 1)
    return provider.max_output_tokens or min(_DEFAULT_MAX_TOKENS, quarter or _DEFAULT_MAX_TOKENS)


def _route_name(provider: str) -> str:
    """Prefixed, because Oda gives names such as `openai` settings of its own."""
    return f"turngate/{provider}"
