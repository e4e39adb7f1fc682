"""Reads the runtime's providers from a turngate.toml, from Jan's file, or from the usual settings."""

from pathlib import Path
from typing import Any

import msgspec
from pydantic import ValidationError

from turngate.protocol.errors import StartupError
from turngate.protocol.models.provider_apis import PROVIDER_APIS
from turngate.runtime.config import RuntimeConfig
from turngate.settings import Catalog, Provider, Settings, load_settings
from turngate.settings.sources.files import read_toml

_API_NAMES = {api.jan_name: name for name, api in PROVIDER_APIS.items()}


class _JanProvider(msgspec.Struct):
    """Keys that only Jan knows are passed over, so its own file can be used as it is."""

    api_type: str = "openai"


class _JanFile(msgspec.Struct):
    default_model: str | None = None
    providers: dict[str, dict[str, Any]] = {}


def load_config(config: Path | None) -> RuntimeConfig:
    jan_file = Path("~/.jan/config.toml").expanduser()
    if config is not None or not jan_file.is_file():
        return _from_settings(load_settings(config), from_flag=config is not None)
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
    providers = {}
    for name, table in sorted(file.providers.items()):
        own = msgspec.convert(table, _JanProvider)
        providers[name] = {key: table[key] for key in table.keys() & Provider.model_fields.keys()}
        providers[name]["api"] = _API_NAMES.get(own.api_type, own.api_type)
    checked = Settings.model_validate({"providers": providers}).providers
    listed = (f"{name}/{model}" for name, provider in checked.items() for model in provider.models)
    return _from_settings(Settings(providers=checked, model=file.default_model or next(listed, None)))


def _from_settings(settings: Settings, *, from_flag: bool = False) -> RuntimeConfig:
    return RuntimeConfig(Catalog(settings).export(), settings.limits.steps_per_turn, from_flag)
