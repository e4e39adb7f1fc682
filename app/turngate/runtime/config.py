"""Where the runtime finds its providers: a turngate.toml, Jan's `config.toml`, or the usual settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from pydantic import ValidationError

from turngate.protocol.errors import StartupError
from turngate.runtime.providers.base import ECHO_API, Endpoint
from turngate.settings import DEMO_MODEL, Catalog, Provider, Settings, load_settings
from turngate.settings.files import read_toml


class _JanProvider(msgspec.Struct):
    """Keys that only Jan knows are passed over, so its own file can be used as it is."""

    api_type: str = "openai"
    headers: dict[str, str] = {}


class _JanFile(msgspec.Struct):
    default_model: str | None = None
    providers: dict[str, dict[str, Any]] = {}


class RuntimeConfig:
    def __init__(self, settings: Settings, headers: Mapping[str, Mapping[str, str]] | None = None) -> None:
        self._catalog = Catalog(settings)
        self._headers = headers or {}
        self.default_model = self._catalog.default_model
        self.has_providers = bool(settings.providers)
        self.steps_per_run = settings.limits.steps_per_turn

    def endpoint(self, model: str) -> Endpoint:
        """Raises `unknown_model` if no provider serves it."""
        route = self._catalog.route(model)
        if str(route) == DEMO_MODEL:
            return Endpoint(route.provider, route.model, ECHO_API)
        provider = self._catalog.providers[route.provider]
        return Endpoint(
            route.provider,
            route.model,
            provider.api,
            base_url=provider.base_url,
            api_key=provider.api_key.get_secret_value() if provider.api_key else None,
            headers=self._headers.get(route.provider, {}),
            max_output_tokens=provider.max_output_tokens,
            context_window=provider.context_window,
            stream_timeout=provider.stream_timeout,
            max_attempts=provider.max_attempts,
        )


def load_config(config: Path | None) -> RuntimeConfig:
    jan_file = Path("~/.jan/config.toml").expanduser()
    if config is not None or not jan_file.is_file():
        return RuntimeConfig(load_settings(config))
    try:
        return _from_jan(msgspec.convert(read_toml(jan_file), _JanFile))
    except msgspec.ValidationError as error:
        raise StartupError(f"{jan_file}: {error}") from None
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        parts = (
            str(jan_file),
            ".".join(map(str, problem["loc"])),
            problem["msg"].removeprefix("Value error, "),
        )
        raise StartupError(": ".join(part for part in parts if part)) from None


def _from_jan(file: _JanFile) -> RuntimeConfig:
    providers, headers = {}, {}
    for name, table in sorted(file.providers.items()):
        own = msgspec.convert(table, _JanProvider)
        providers[name] = {key: table[key] for key in table.keys() & Provider.model_fields.keys()}
        providers[name]["api"] = own.api_type
        headers[name] = own.headers
    checked = Settings.model_validate({"providers": providers}).providers
    listed = (f"{name}/{model}" for name, provider in checked.items() for model in provider.models)
    return RuntimeConfig(Settings(providers=checked, model=file.default_model or next(listed, None)), headers)
