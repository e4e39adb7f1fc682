"""The providers that the runtime knows. They come from `config_files.py`, or from a gateway's handshake."""

import msgspec

from turngate.protocol.models.provider_config import ProviderSet
from turngate.protocol.models.routing import DEMO_MODEL, find_route
from turngate.runtime.providers.base import ECHO_API, Endpoint


class RuntimeConfig(msgspec.Struct):
    provider_set: ProviderSet = ProviderSet(DEMO_MODEL, {})
    steps_per_run: int = 0
    from_flag: bool = False
    """Whether `--config` chose the providers, in which case those that a gateway sends are ignored."""

    @property
    def default_model(self) -> str:
        return self.provider_set.default_model

    def endpoint(self, model: str) -> Endpoint:
        """Raises `unknown_model` if no provider serves it."""
        providers = self.provider_set.providers
        route = find_route(model, {name: provider.models for name, provider in providers.items()})
        if str(route) == DEMO_MODEL:
            return Endpoint(route.provider, route.model, ECHO_API)
        fields = msgspec.structs.asdict(providers[route.provider])
        del fields["models"]
        return Endpoint(route.provider, route.model, **fields)
