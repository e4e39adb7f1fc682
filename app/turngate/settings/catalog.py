"""The providers and models that a configuration makes available."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace
from pydantic import SecretStr

from turngate.protocol.errors import TurngateError
from turngate.protocol.models.profiles import ModelProfile, model_profile
from turngate.protocol.models.provider_config import ProviderConfig, ProviderSet
from turngate.protocol.models.routing import OLLAMA, ModelRoute, check_unambiguous, find_route
from turngate.protocol.models.settings import ModelSettings, check_model_settings
from turngate.protocol.usage import Usage
from turngate.settings.known_providers import KNOWN_PROVIDERS
from turngate.settings.tables.providers import Provider

if TYPE_CHECKING:
    from turngate.settings.schema import Settings


class Catalog:
    def __init__(self, settings: "Settings") -> None:
        declared = dict(settings.providers)
        if OLLAMA not in map(str.lower, declared):
            declared[OLLAMA] = Provider(base_url=KNOWN_PROVIDERS[OLLAMA].base_url)
        self.providers: Mapping[str, Provider] = declared
        """Every provider that a route may name, with its address and `api_key` filled in. Never `demo`."""
        self._models = {name: provider.models for name, provider in declared.items()}
        # Letter case is ignored, because a variable's name cannot give it.
        self._prices = {
            (name, model.lower()): price
            for name, it in declared.items()
            for model, price in it.prices.items()
        }
        self.own_models = {name: f"{it.kind}/{name}" for name, it in settings.runtimes.items() if it.agent}
        """For each runtime whose agent brings its own model, what its sessions show as their model."""
        self.default_model = settings.default_model
        chosen = [self.default_model, *(agent.model for agent in settings.agents.values() if agent.model)]
        declared_models = [f"{name}/{model}" for name, models in self._models.items() for model in models]
        self.listed: list[str] = list(dict.fromkeys(declared_models + [str(self.route(m)) for m in chosen]))
        """What users may pick, as `provider/model`: declared models, the default and those of presets."""

    def route(self, model: str) -> ModelRoute:
        """Raises `unknown_model` if two providers might serve it, or none and it is not in `own_models`."""
        if model in self.own_models.values():
            return ModelRoute(*model.split("/", 1))
        route = find_route(model, self._models)
        check_unambiguous(model, route, self._models)
        return route

    def listed_ids(self, provider: str) -> list[str]:
        """The provider's own names for its models in `listed`."""
        return [route.model for route in map(self.route, self.listed) if route.provider == provider]

    def check_model_settings(self, model: str, settings: ModelSettings) -> None:
        """Raises `unsupported`, with the setting's name, if the model or its provider cannot take one."""
        if profile := self._profile(route := self.route(model)):
            check_model_settings(settings, profile, str(route))

    def is_listed(self, model: str) -> bool:
        """Whether users may pick it."""
        try:
            return str(self.route(model)) in self.listed
        except TurngateError:
            return False

    def cost(self, model: str, usage: Usage) -> float | None:
        """None if the model has no price, or is no longer configured."""
        try:
            route = self.route(model)
        except TurngateError:
            return None
        price = self._prices.get((route.provider, route.model.lower()))
        return price.cost(usage) if price else None

    def takes_pdfs(self, model: str) -> bool:
        profile = self._profile(self.route(model))
        return bool(profile and profile.pdfs)

    def file_text_bytes(self, model: str, limit: int) -> int:
        """The most text that a message's files may give the model. Most tokens are two bytes or more."""
        provider = self.providers.get(self.route(model).provider)
        return min(limit, (provider and provider.context_window) or limit)

    def export(self) -> ProviderSet:
        """The providers as the built-in runtime takes them, with their secrets in the clear."""
        fields = set(ProviderConfig.__struct_fields__)
        providers = {
            name: ProviderConfig(**{key: _revealed(value) for key, value in provider if key in fields})
            for name, provider in self.providers.items()
        }
        return ProviderSet(self.default_model, providers)

    def _profile(self, route: ModelRoute) -> ModelProfile | None:
        """None for a model that no provider serves: the demo, or an agent's own."""
        if not (provider := self.providers.get(route.provider)):
            return None
        profile = model_profile(route.provider, provider.api, provider.base_url, route.model)
        return replace(profile, max_output_tokens=provider.max_output_tokens or profile.max_output_tokens)


def _revealed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _revealed(each) for key, each in value.items()}
    return value.get_secret_value() if isinstance(value, SecretStr) else value
