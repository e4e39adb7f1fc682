"""The top-level settings, and the rules between tables.

`scripts/reference` writes the descriptions of all settings into `docs/reference/settings.md`.
"""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from turngate.protocol.errors import TurngateError
from turngate.protocol.models.routing import DEMO_MODEL, OLLAMA, check_unambiguous, find_route
from turngate.protocol.utils.proxies import is_loopback
from turngate.settings.addresses import BindHost, DatabaseUrl, NodeUrl, PathPrefix
from turngate.settings.catalog import Catalog
from turngate.settings.known_providers import KNOWN_PROVIDERS
from turngate.settings.tables.auth import Auth
from turngate.settings.tables.limits import Limits
from turngate.settings.tables.mcp import McpServer, check_server_names
from turngate.settings.tables.presets import Preset
from turngate.settings.tables.providers import Provider
from turngate.settings.tables.runtimes import RuntimeSettings
from turngate.settings.tables.webhooks import Webhooks
from turngate.settings.values import AnyCase, BlankIsUnset, Folder, Name, OptionalText, Port, Section

_MODEL_OPTIONS = {"model_settings", "fallback_models"}
_NOT_FOR_OWN_AGENT = {"model", "system_prompt", "prompt_template", "subagents", "auto_title", *_MODEL_OPTIONS}
"""A preset's settings that the agent of a `python` runtime would ignore."""


class Settings(Section):
    """Built directly, it reads no file or variable; `load_settings` does."""

    host: BindHost = Field("127.0.0.1", description="The address to listen on. `0.0.0.0` is every interface")
    port: Port = Field(8787, description="The port to listen on. 0 takes a free one")
    data_dir: Folder = Field(
        Path(".turngate"),
        description="The folder for the SQLite store and the runtimes' files, from the working directory",
    )
    model: OptionalText = Field(
        None,
        description="The default model: `provider/model`, or an id that a provider lists. Unset, it is "
        "`demo/echo`",
    )
    database_url: Annotated[DatabaseUrl | None, BlankIsUnset] = Field(
        None,
        description="`postgresql://…`, to use PostgreSQL in place of SQLite. Needs the `postgres` extra, and "
        "`auth.api_keys` or `auth.jwks_url`",
    )
    synchronous_commits: bool = Field(
        False,
        description="Wait for the disk before sending streamed text, so that it survives a power cut. "
        "All other events always wait",
    )
    node_url: Annotated[NodeUrl | None, BlankIsUnset] = Field(
        None, description="The address at which [other nodes](../guides/cluster.md) reach this one"
    )
    root_path: PathPrefix = Field("", description="A path to serve everything under, such as `/agents`")
    log_level: Annotated[Literal["debug", "info", "warning", "error"], AnyCase] = Field(
        "info", description="`debug`, `info`, `warning` or `error`"
    )
    log_format: Annotated[Literal["auto", "json", "text"], AnyCase] = Field(
        "auto", description="`json`, `text`, or `auto`: text on a terminal and JSON elsewhere"
    )
    providers: dict[Name, Provider] = Field({})
    runtimes: dict[Name, RuntimeSettings] = Field({}, validate_default=True)
    agents: dict[Name, Preset] = Field({})
    mcp: dict[Name, McpServer] = Field({})
    webhooks: Webhooks = Field([])
    auth: Auth = Auth()
    limits: Limits = Limits()

    @property
    def default_runtime(self) -> str:
        return next(iter(self.runtimes))

    @property
    def default_model(self) -> str:
        return self.model or DEMO_MODEL

    def database_url_value(self) -> str | None:
        return self.database_url.get_secret_value() if self.database_url else None

    @field_validator("providers", "runtimes", "mcp")
    @classmethod
    def _distinct_names(cls, tables: dict[str, Any]) -> dict[str, Any]:
        if len({name.lower() for name in tables}) < len(tables):
            raise ValueError("two names differ only in case; rename one")
        return tables

    @field_validator("providers")
    @classmethod
    def _fill_addresses(cls, providers: dict[str, Provider]) -> dict[str, Provider]:
        if "demo" in providers:
            raise ValueError("the name 'demo' belongs to the offline demo model; choose another")
        return {name: _with_defaults(name, provider) for name, provider in providers.items()}

    @field_validator("runtimes")
    @classmethod
    def _at_least_one_runtime(cls, runtimes: dict[str, RuntimeSettings]) -> dict[str, RuntimeSettings]:
        return runtimes or {"default": RuntimeSettings()}

    @model_validator(mode="after")
    def _check_access(self) -> Self:
        if self.auth.keyless and (self.database_url or not is_loopback(self.host)):
            raise ValueError("auth.keyless is for development, with SQLite and a loopback host")
        if self.database_url and not (self.auth.api_keys or self.auth.jwks_url):
            raise ValueError("database_url needs auth.api_keys or auth.jwks_url, the same on every node")
        return self

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        self._check_model("model", self.model)
        for name, preset in self.agents.items():
            if name.lower() == "default" != name:
                raise ValueError(f"agents.{name}: write [agents.default], in lower case, or rename it")
            self._check_preset(f"agents.{name}", preset)
        return self

    def _check_preset(self, key: str, preset: Preset) -> None:
        self._check_model(f"{key}.model", preset.model)
        check_server_names(f"{key}.mcp", preset.mcp, self.mcp)
        name = preset.runtime or self.default_runtime
        if not (runtime := self.runtimes.get(name)):
            raise ValueError(f"{key}.runtime: no runtime '{name}' (there is: {', '.join(self.runtimes)})")
        if runtime.agent and (setting := _first_set(preset, _NOT_FOR_OWN_AGENT)):
            raise ValueError(f"{key}.{setting}: runtime '{name}' has its own model and prompt")
        if setting := _first_set(preset, _MODEL_OPTIONS):
            if not runtime.traits.model_settings:
                raise ValueError(f"{key}.{setting}: a runtime of kind '{runtime.kind}' cannot apply this")
            self._check_model_options(key, preset)

    def _check_model_options(self, key: str, preset: Preset) -> None:
        catalog = Catalog(self)
        for model in preset.fallback_models:
            self._check_model(f"{key}.fallback_models", model)
        for model in (preset.model or self.default_model, *preset.fallback_models):
            try:
                catalog.check_model_settings(model, preset.model_settings.as_struct())
            except TurngateError as error:
                raise ValueError(f"{key}.model_settings: {error.detail}") from None

    def _check_model(self, key: str, model: str | None) -> None:
        if model is None:
            return
        listed = {name: provider.models for name, provider in self.providers.items()}
        try:
            route = find_route(model, listed)
        except TurngateError as error:
            hint = f"providers: {', '.join(dict.fromkeys([*self.providers, OLLAMA]))}"
            if "/" in model and (known := KNOWN_PROVIDERS.get(model.partition("/")[0].lower())):
                hint = f"{known.key_variable} is not set"
            raise ValueError(f"{key}: {error.detail} ({hint})") from None
        try:
            check_unambiguous(model, route, listed)
        except TurngateError as error:
            raise ValueError(f"{key}: {error.detail}") from None


def _first_set(preset: Preset, keys: set[str]) -> str | None:
    return next(iter(preset.model_dump(include=keys, exclude_defaults=True)), None)


def _with_defaults(name: str, provider: Provider) -> Provider:
    """The address follows from the name alone, so that no key goes to a vendor whose API it merely shares."""
    if known := KNOWN_PROVIDERS.get(name.lower()):
        filled = provider.model_copy(update={"base_url": provider.base_url or known.base_url})
        if "api" not in provider.model_fields_set:
            filled.api = known.api_at(filled.base_url)
            filled.model_fields_set.discard("api")  # Jan is given only an API that the operator chose.
        return filled
    if not provider.base_url:
        raise ValueError(f"'{name}' needs a base_url; only these have one: {', '.join(KNOWN_PROVIDERS)}")
    return provider
