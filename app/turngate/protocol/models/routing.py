"""How a model's name picks a provider."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from turngate.protocol.errors import TurngateError

DEMO_MODEL = "demo/echo"
OLLAMA = "ollama"
"""The one provider that exists without being declared, because it needs no key."""


@dataclass(frozen=True)
class ModelRoute:
    """A model as its provider names it."""

    provider: str
    model: str

    def __str__(self) -> str:
        return f"{self.provider}/{self.model}"


def find_route(model: str, models_by_provider: Mapping[str, Sequence[str]]) -> ModelRoute:
    """`provider/model` selects that provider for any id; a bare id must be listed by one."""
    provider, _, rest = model.partition("/")
    spellings = {name.lower(): name for name in (OLLAMA, *models_by_provider)}
    if model == DEMO_MODEL or (rest and provider in spellings.values()):
        return ModelRoute(provider, rest)
    for name, models in models_by_provider.items():
        if model in models:
            return ModelRoute(name, model)
    # Letter case is ignored only now, since a listed id such as `Qwen/Qwen3` may start like a provider.
    if rest and provider.lower() in spellings:
        return ModelRoute(spellings[provider.lower()], rest)
    raise TurngateError(
        "unknown_model",
        f"no provider serves model '{model[:200]}'; name a listed model or use provider/model",
    )


def check_unambiguous(model: str, route: ModelRoute, models_by_provider: Mapping[str, Sequence[str]]) -> None:
    """An id of OpenRouter's, such as `deepseek/…`, must not go to DeepSeek because its key is set too."""
    others = [
        name for name, models in models_by_provider.items() if model in models and name != route.provider
    ]
    if others and route.model not in models_by_provider.get(route.provider, ()):
        raise TurngateError(
            "unknown_model",
            f"'{model}' could be at '{others[0]}' or at '{route.provider}'; write "
            f"'{others[0]}/{model}', or list '{route.model}' in providers.{route.provider}.models",
        )
