"""Every setting, with its default, and the rules between them. `docs/configuration.md` explains them."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from turngate.protocol.errors import TurngateError
from turngate.protocol.tools import check_tools
from turngate.settings.routing import OLLAMA, find_route
from turngate.settings.values import (
    AnyCase,
    BaseUrl,
    BindHost,
    BlankIsUnset,
    Command,
    Count,
    CountOrZero,
    DatabaseUrl,
    Days,
    Duration,
    DurationOrZero,
    Folder,
    HostName,
    HttpUrl,
    Key,
    Listed,
    Name,
    Origin,
    PathPrefix,
    Port,
    ProviderUrl,
    Text,
)

_OptionalText = Annotated[Text | None, BlankIsUnset]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)


class Provider(_Section):
    api: Annotated[Literal["openai", "anthropic"], AnyCase] = "openai"
    base_url: ProviderUrl = ""
    """With no trailing slash. Empty means the API's public address; `Catalog` fills it in."""
    api_key: Annotated[Key | None, BlankIsUnset] = None
    api_key_env: _OptionalText = None
    """`load_settings` reads this variable into `api_key`."""
    models: Annotated[list[Text], Listed] = []
    max_output_tokens: Count | None = None
    stream_timeout: Duration = 120
    """This and the next two are for the built-in runtime only."""
    max_attempts: Count = 4
    context_window: Count | None = None


class RuntimeSettings(_Section):
    kind: Annotated[Literal["builtin", "jan", "oda"], AnyCase] = "builtin"
    command: Command | None = None
    min_processes: CountOrZero = 1
    max_processes: Count = 4
    builtins: bool = False
    trusted_users: bool = False
    reasoning_effort: _OptionalText = None
    """Oda only."""

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.min_processes > self.max_processes:
            raise ValueError(
                f"min_processes ({self.min_processes}) is more than max_processes ({self.max_processes})"
            )
        return self


class Agent(_Section):
    runtime: _OptionalText = None
    model: _OptionalText = None
    system_prompt: str | None = None
    tools: Annotated[list[dict[str, Any]], Listed] = []
    subagents: bool = False
    permissions: Annotated[Literal["host", "jan"], AnyCase] = "host"

    @field_validator("tools")
    @classmethod
    def _check_tools(cls, tools: list[dict[str, Any]]) -> list[dict[str, Any]]:
        try:
            check_tools(tools)
            json.dumps(tools, allow_nan=False)
        except TurngateError as error:
            raise ValueError(error.detail) from None
        except (TypeError, ValueError):
            raise ValueError("holds a date, nan or inf, which JSON cannot carry; quote it") from None
        return tools


class Auth(_Section):
    api_keys: Annotated[list[Key], Listed] = []
    keyless: bool = False
    allowed_origins: Annotated[list[Origin], Listed] = []
    """As a browser sends them: lower case, with no path and no default port."""
    allowed_hosts: Annotated[list[HostName], Listed] = []
    """Lower case, with no port; IPv6 addresses without brackets."""
    jwks_url: Annotated[HttpUrl | None, BlankIsUnset] = None
    issuer: _OptionalText = None
    audience: _OptionalText = None
    custom_sessions: bool = False

    @model_validator(mode="after")
    def _check_jwks(self) -> Self:
        if self.jwks_url and not (self.issuer and self.audience):
            raise ValueError("jwks_url needs issuer and audience, or other applications' tokens would pass")
        return self


class Limits(_Section):
    """Times are in seconds."""

    tool_timeout: Duration = 300
    permission_timeout: Duration = 900
    claim_grace: Duration = 10
    queue_timeout: Duration = 120
    turn_timeout: Duration = 3600
    steps_per_turn: Count = 50
    rpc_timeout: Duration = 20
    idle_session: Duration = 600
    retention_days: Days = 0
    drain_timeout: DurationOrZero = 20
    heartbeat: Duration = 15
    stall_timeout: Duration = 30
    lease: Duration = 10
    sessions_per_user: Count = 1000
    running_turns_per_user: Count = 8
    turns_per_minute: Count = 60
    requests_per_minute: Count = 1200
    sockets_per_user: Count = 64
    bytes_per_user: Count = 1_000_000_000
    tokens_per_day: CountOrZero = 5_000_000


class Settings(_Section):
    """Built directly it reads nothing from the environment; `load_settings` does."""

    host: BindHost = "127.0.0.1"
    port: Port = 8787
    data_dir: Folder = Path(".turngate")
    model: _OptionalText = None
    database_url: Annotated[DatabaseUrl | None, BlankIsUnset] = None
    synchronous_commits: bool = False
    node_url: Annotated[BaseUrl | None, BlankIsUnset] = None
    root_path: PathPrefix = ""
    """A path prefix such as `/agents`, with no trailing slash."""
    log_level: Annotated[Literal["debug", "info", "warning", "error"], AnyCase] = "info"
    log_format: Annotated[Literal["auto", "json", "text"], AnyCase] = "auto"
    """`auto` is text on a terminal and JSON elsewhere."""
    providers: dict[Name, Provider] = {}
    runtimes: dict[Name, RuntimeSettings] = Field(default={}, validate_default=True)
    """Never empty. The first is the default."""
    agents: dict[Name, Agent] = {}
    auth: Auth = Auth()
    limits: Limits = Limits()

    @field_validator("providers")
    @classmethod
    def _known_providers(cls, providers: dict[str, Provider]) -> dict[str, Provider]:
        if "demo" in providers:
            raise ValueError("the name 'demo' belongs to the offline demo model; choose another")
        if (anthropic := providers.get("anthropic")) and "api" not in anthropic.model_fields_set:
            return {**providers, "anthropic": anthropic.model_copy(update={"api": "anthropic"})}
        return providers

    @field_validator("runtimes")
    @classmethod
    def _at_least_one_runtime(cls, runtimes: dict[str, RuntimeSettings]) -> dict[str, RuntimeSettings]:
        if len({name.lower() for name in runtimes}) < len(runtimes):
            raise ValueError("two names differ only in case, and would share a folder on some disks")
        return runtimes or {"default": RuntimeSettings()}

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        if self.database_url and not (self.auth.api_keys or self.auth.jwks_url):
            raise ValueError("database_url needs auth.api_keys or auth.jwks_url, the same on every node")
        self._check_model("model", self.model)
        for name, agent in self.agents.items():
            self._check_model(f"agents.{name}.model", agent.model)
            if agent.runtime and agent.runtime not in self.runtimes:
                known = ", ".join(self.runtimes)
                raise ValueError(f"agents.{name}.runtime: no runtime '{agent.runtime}' (there is: {known})")
        return self

    def _check_model(self, key: str, model: str | None) -> None:
        if model is None:
            return
        try:
            find_route(model, {name: provider.models for name, provider in self.providers.items()})
        except TurngateError as error:
            provider = model.partition("/")[0]
            hint = f"providers: {', '.join(dict.fromkeys([*self.providers, OLLAMA]))}"
            if provider in ("openai", "anthropic") and provider not in self.providers:
                hint = f"{provider.upper()}_API_KEY is not set"
            raise ValueError(f"{key}: {error.detail} ({hint})") from None
