"""Which provider serves a model."""

from collections.abc import Mapping
from dataclasses import dataclass

from turngate.protocol.errors import TurngateError
from turngate.settings.schema import Provider, Settings

DEMO_MODEL = "demo/echo"

_PUBLIC_URLS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com/v1"}
_OLLAMA = Provider(base_url="http://127.0.0.1:11434/v1")


@dataclass(frozen=True)
class Route:
    """A model as its provider names it."""

    provider: str
    model: str

    def __str__(self) -> str:
        return f"{self.provider}/{self.model}"


class Catalog:
    """The providers and models of one configuration."""

    def __init__(self, settings: Settings) -> None:
        declared = {**settings.providers, "ollama": settings.providers.get("ollama", _OLLAMA)}
        self.providers: Mapping[str, Provider] = {
            name: provider.model_copy(update={"base_url": provider.base_url or _PUBLIC_URLS[provider.api]})
            for name, provider in declared.items()
        }
        """Every provider that a route may name, with its address and `api_key` filled in. Never `demo`."""
        self.default_model = settings.model or DEMO_MODEL
        chosen = [self.default_model, *(agent.model for agent in settings.agents.values() if agent.model)]
        declared_models = [f"{name}/{model}" for name, p in self.providers.items() for model in p.models]
        self.listed: list[str] = list(dict.fromkeys(declared_models + [str(self.route(m)) for m in chosen]))
        """What users may pick, as `provider/model`: declared models, the default and those of presets."""

    def route(self, model: str) -> Route:
        """`provider/model` selects that provider for any id; a bare id must be listed by one."""
        provider, _, rest = model.partition("/")
        if model == DEMO_MODEL or (rest and provider in self.providers):
            return Route(provider, rest)
        for name, candidate in self.providers.items():
            if model in candidate.models:
                return Route(name, model)
        raise TurngateError(
            "unknown_model",
            f"no provider serves model '{model[:200]}'; name a listed model or use provider/model",
        )
