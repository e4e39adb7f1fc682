"""The providers and models that a configuration makes available."""

from collections.abc import Mapping

from turngate.settings.routing import DEMO_MODEL, OLLAMA, Route, find_route
from turngate.settings.schema import Provider, Settings

_PUBLIC_URLS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com/v1"}
_OLLAMA_URL = "http://127.0.0.1:11434/v1"


def _with_address(name: str, provider: Provider) -> Provider:
    usual = _OLLAMA_URL if name == OLLAMA else _PUBLIC_URLS[provider.api]
    return provider.model_copy(update={"base_url": provider.base_url or usual})


class Catalog:
    """The providers and models of one configuration."""

    def __init__(self, settings: Settings) -> None:
        declared = {**settings.providers, OLLAMA: settings.providers.get(OLLAMA, Provider())}
        self.providers: Mapping[str, Provider] = {
            name: _with_address(name, provider) for name, provider in declared.items()
        }
        """Every provider that a route may name, with its address and `api_key` filled in. Never `demo`."""
        self._models = {name: provider.models for name, provider in declared.items()}
        self.default_model = settings.model or DEMO_MODEL
        chosen = [self.default_model, *(agent.model for agent in settings.agents.values() if agent.model)]
        declared_models = [f"{name}/{model}" for name, models in self._models.items() for model in models]
        self.listed: list[str] = list(dict.fromkeys(declared_models + [str(self.route(m)) for m in chosen]))
        """What users may pick, as `provider/model`: declared models, the default and those of presets."""

    def route(self, model: str) -> Route:
        """Raises `unknown_model` if no provider serves it."""
        return find_route(model, self._models)
