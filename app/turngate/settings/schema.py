"""Every setting, with its default. `docs/configuration.md` explains them."""

from pathlib import Path
from typing import Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
)


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)


class Provider(_Section):
    api: Literal["openai", "anthropic"] = "openai"
    base_url: str = ""
    """With no trailing slash. Empty means the API's public address; `Catalog` fills it in."""
    api_key: SecretStr | None = None
    api_key_env: str | None = None
    models: list[str] = []
    max_output_tokens: PositiveInt | None = None


class RuntimeSettings(_Section):
    kind: Literal["builtin", "jan", "oda"] = "builtin"
    command: list[str] | None = None
    min_processes: NonNegativeInt = 1
    max_processes: PositiveInt = 4
    builtins: bool = False
    trusted_users: bool = False
    reasoning_effort: str | None = None
    """Oda only."""


class Agent(_Section):
    runtime: str | None = None
    model: str | None = None
    system_prompt: str | None = None
    tools: list[dict[str, Any]] = []
    subagents: bool = False
    permissions: Literal["host", "jan"] = "host"


class Auth(_Section):
    api_keys: list[SecretStr] = []
    allowed_origins: list[str] = []
    allowed_hosts: list[str] = []
    jwks_url: str | None = None
    issuer: str | None = None
    audience: str | None = None
    custom_sessions: bool = False


class Limits(_Section):
    """Times are in seconds."""

    tool_timeout: PositiveFloat = 300
    permission_timeout: PositiveFloat = 900
    claim_grace: PositiveFloat = 10
    queue_timeout: PositiveFloat = 120
    turn_timeout: PositiveFloat = 3600
    steps_per_turn: PositiveInt = 50
    rpc_timeout: PositiveFloat = 20
    idle_session: PositiveFloat = 600
    retention_days: NonNegativeFloat = 0
    drain_timeout: NonNegativeFloat = 20
    heartbeat: PositiveFloat = 15
    stall_timeout: PositiveFloat = 30
    lease: PositiveFloat = 10
    sessions_per_user: PositiveInt = 1000
    running_turns_per_user: PositiveInt = 8
    turns_per_minute: PositiveInt = 60
    requests_per_minute: PositiveInt = 1200
    sockets_per_user: PositiveInt = 64
    bytes_per_user: PositiveInt = 1_000_000_000
    tokens_per_day: NonNegativeInt = 0


class Settings(_Section):
    """Built directly it reads nothing from the environment; `load_settings` does."""

    host: str = "127.0.0.1"
    port: int = Field(8787, ge=0, le=65535)
    data_dir: Path = Path(".turngate")
    model: str | None = None
    database_url: SecretStr | None = None
    synchronous_commits: bool = False
    node_url: str | None = None
    root_path: str = ""
    """A path prefix such as `/agents`, with no trailing slash."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["auto", "json", "text"] = "auto"
    """`auto` is text on a terminal and JSON elsewhere."""
    providers: dict[str, Provider] = {}
    runtimes: dict[str, RuntimeSettings] = Field(default_factory=lambda: {"default": RuntimeSettings()})
    """The first is the default."""
    agents: dict[str, Agent] = {}
    auth: Auth = Auth()
    limits: Limits = Limits()
