"""The gateway's providers in Oda's form."""

from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject
from turngate.settings import DEMO_MODEL, Catalog, Provider

REASONING_EFFORTS = ("minimal", "low", "medium", "high", "xhigh", "max")

PROBE_ROUTE = {"provider": "turngate-probe", "model": "none"}
"""Its key is never set, so a turn on it shows the tools on offer and fails before any connection."""

_DEFAULT_MAX_TOKENS = 8192
_ANY_MODEL = "*"  # the plugin gives unlisted models this entry's settings
_NO_KEY = "none"  # Oda calls no provider without a key, and a local server ignores it


class Routes:
    def __init__(self, catalog: Catalog, reasoning_effort: str | None) -> None:
        self._catalog = catalog
        self._effort = reasoning_effort
        self._key_names = {name: f"TURNGATE_KEY_{index}" for index, name in enumerate(catalog.providers)}
        self.first_model = next((model for model in catalog.listed if model != DEMO_MODEL), DEMO_MODEL)

    def route(self, model: str) -> JsonObject:
        """What `initialize` and the plugin take."""
        if model == DEMO_MODEL:
            raise TurngateError("unknown_model", f"Oda cannot serve {DEMO_MODEL}; name a provider's model")
        chosen = self._catalog.route(model)
        cap = _max_tokens(self._catalog.providers[chosen.provider])
        route = {"provider": _route_name(chosen.provider), "model": chosen.model, "maxTokens": cap}
        return route | ({"reasoningEffort": self._effort} if self._effort else {})

    def keys(self) -> dict[str, str]:
        """The environment variables that `patch` names. No key is written to disk."""
        return {
            self._key_names[name]: (provider.api_key and provider.api_key.get_secret_value()) or _NO_KEY
            for name, provider in self._catalog.providers.items()
        }

    def patch(self) -> list[JsonObject]:
        providers = {_route_name(name): self._entry(name, p) for name, p in self._catalog.providers.items()}
        providers[PROBE_ROUTE["provider"]] = {
            "api": "openai-completions",
            "baseURL": "http://127.0.0.1:0",
            "apiKeyEnv": "TURNGATE_KEY_NEVER_SET",
            "models": [{"id": PROBE_ROUTE["model"]}],
        }
        row = {"id": "turngate-llm", "name": "@deepseek-ai/dsh-llm-pi-ai", "config": {"providers": providers}}
        return [{"insert": [row]}]

    def _entry(self, name: str, provider: Provider) -> JsonObject:
        listed = (self._catalog.route(model) for model in self._catalog.listed)
        ids = dict.fromkeys([_ANY_MODEL, *(route.model for route in listed if route.provider == name)])
        reasoning = {"reasoningEfforts": {self._effort: self._effort}} if self._effort else {}
        entry: JsonObject = {
            "apiKeyEnv": self._key_names[name],
            "defaultInput": ["text", "image"],
            "defaultMaxTokens": _max_tokens(provider),
            "models": [{"id": model, **reasoning} for model in ids],
        }
        if provider.api == "anthropic":
            # Oda appends `/v1/messages` itself.
            return entry | {"api": "anthropic-messages", "baseURL": provider.base_url.removesuffix("/v1")}
        # Many compatible servers refuse the `developer` role and the `store` field.
        compat = {"supportsDeveloperRole": False, "supportsStore": False, "supportsReasoningEffort": True}
        return entry | {"api": "openai-completions", "baseURL": provider.base_url, "compat": compat}


def _max_tokens(provider: Provider) -> int:
    """Oda always sends a cap, and its own default is more than many models allow."""
    return provider.max_output_tokens or _DEFAULT_MAX_TOKENS


def _route_name(provider: str) -> str:
    """Prefixed, because Oda gives names such as `openai` settings of its own."""
    return f"turngate/{provider}"
