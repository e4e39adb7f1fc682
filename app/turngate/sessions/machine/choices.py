"""What a caller may choose for a session, and how that joins what the operator has fixed. No I/O."""

from dataclasses import dataclass
from typing import Any, Literal

from turngate.access.caller import Caller
from turngate.access.policy import may_use
from turngate.drivers.base import Capabilities
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.limits import MAX_METADATA_BYTES
from turngate.protocol.tools import Tool, check_tools
from turngate.sessions.machine.records import Config
from turngate.settings import Agent, Catalog, Settings

DEFAULT_AGENT = "default"
"""The preset of this name, if there is one, applies to sessions that name none."""


@dataclass(frozen=True)
class NewSession:
    """None leaves a choice to the preset."""

    agent: str | None = None
    runtime: str | None = None
    model: str | None = None
    system_prompt: str | None = None
    tools: list[Any] | None = None
    subagents: bool | None = None
    permissions: Literal["host", "jan"] | None = None
    ephemeral: bool | None = None
    title: str | None = None
    metadata: JsonObject | None = None
    owner: str | None = None


def new_config(settings: Settings, catalog: Catalog, caller: Caller, asked: NewSession, now: float) -> Config:
    if not caller.operator:
        _check_user_may_ask(settings, asked)
    agent = DEFAULT_AGENT if asked.agent is None and DEFAULT_AGENT in settings.agents else asked.agent
    if agent is not None and agent not in settings.agents:
        raise TurngateError("invalid_request", f"agent: there is no preset named '{agent}'")
    preset = Agent() if agent is None else settings.agents[agent]
    runtime = asked.runtime or preset.runtime or next(iter(settings.runtimes))
    if runtime not in settings.runtimes:
        raise TurngateError("invalid_request", f"runtime: there is no runtime named '{runtime}'")
    if not may_use(caller, settings.runtimes[runtime]):
        raise TurngateError("forbidden", f"runtime '{runtime}' serves the operator alone")
    if asked.system_prompt is not None and not asked.system_prompt.strip():
        raise TurngateError("invalid_request", "systemPrompt must not be blank; omit it instead")

    model = preset.model or catalog.default_model
    config = Config(
        runtime,
        model if asked.model is None else choose_model(catalog, caller, asked.model),
        now,
        owner=asked.owner if caller.operator else caller.user,
        agent=agent,
        system_prompt=asked.system_prompt or preset.system_prompt,
        subagents=preset.subagents if asked.subagents is None else asked.subagents,
        permissions=asked.permissions or preset.permissions,
        ephemeral=bool(asked.ephemeral),
        title=asked.title,
        tools=check_tools(preset.tools),
    )
    config.locked_tools = [tool.name for tool in config.tools]
    added = check_tools(asked.tools or [])
    config.tools, config.locked_tools = choose_tools(config, caller, _joined(config.tools, added))
    config.metadata, config.locked_metadata = choose_metadata(config, caller, asked.metadata or {})
    return config


def choose_model(catalog: Catalog, caller: Caller, model: str) -> str:
    model = model.strip()
    route = catalog.route(model)
    if not caller.operator and str(route) not in catalog.listed:
        raise TurngateError("unknown_model", f"model '{model}' is not listed; see GET /v1/runtimes")
    return model


def choose_tools(config: Config, caller: Caller, asked: list[Tool]) -> tuple[list[Tool], list[str]]:
    """The tools after this caller sets `asked`, and the names of those that users cannot change."""
    locked = {tool.name: tool for tool in config.tools if tool.name in config.locked_tools}
    if caller.operator:
        users = [tool for tool in config.tools if tool.name not in locked]
        return asked, [tool.name for tool in asked if tool not in users]
    for tool in asked:
        if locked.get(tool.name, tool) != tool:
            raise TurngateError("forbidden", f"tool '{tool.name}' was set by the operator and is read-only")
        if tool.executor == "server" and tool.name not in locked:
            raise TurngateError("forbidden", f"only the operator may declare server tool '{tool.name}'")
    return _joined(list(locked.values()), asked), list(locked)


def choose_metadata(config: Config, caller: Caller, asked: JsonObject) -> tuple[JsonObject, list[str]]:
    """The metadata after this caller sets `asked`, and the keys that users cannot change."""
    locked = {key: config.metadata[key] for key in config.locked_metadata}
    if caller.operator:
        metadata, keys = asked, list(asked)  # This locks a key even if a user set it first.
    else:
        for key in locked.keys() & asked.keys():
            if asked[key] != locked[key]:
                raise TurngateError("forbidden", f"metadata '{key}' was set by the operator and is read-only")
        metadata, keys = asked | locked, list(locked)
    if len(encode(metadata)) > MAX_METADATA_BYTES:
        raise TurngateError("too_large", f"metadata is over {MAX_METADATA_BYTES} bytes")
    return metadata, keys


def require(able: bool, what: str) -> None:
    if not able:
        raise TurngateError("unsupported", f"this session's runtime does not support {what}")


def check_supported(config: Config, can: Capabilities) -> None:
    require(can.ephemeral or not config.ephemeral, "ephemeral sessions: it always writes files")
    require(can.tools or not config.tools, "host tools")
    require(can.subagents or not config.subagents, "subagents")
    require(can.system_prompt or config.system_prompt is None, "systemPrompt")


def _check_user_may_ask(settings: Settings, asked: NewSession) -> None:
    if asked.owner is not None:
        raise TurngateError("forbidden", "only the operator may set owner")
    unnamed = asked.agent is None and DEFAULT_AGENT not in settings.agents
    if unnamed and settings.agents and not settings.auth.custom_sessions:
        raise TurngateError("forbidden", f"agent: users must start a preset ({', '.join(settings.agents)})")
    custom = {
        "runtime": asked.runtime,
        "systemPrompt": asked.system_prompt,
        "subagents": asked.subagents,
        "permissions": asked.permissions,
    }
    for name, value in custom.items():
        if value is not None and not settings.auth.custom_sessions:
            raise TurngateError("forbidden", f"users may not choose {name}; start an agent preset instead")


def _joined(first: list[Tool], second: list[Tool]) -> list[Tool]:
    """Both sets, the second winning by name, checked again as a whole."""
    by_name = {tool.name: tool for tool in (*first, *second)}
    return check_tools([tool.for_caller() for tool in by_name.values()])
