"""What a caller may choose for a session. `sessions/presets.py` joins that with the preset. No I/O."""

from dataclasses import dataclass
from typing import Any, Literal

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from turngate.access.caller import Caller
from turngate.access.policy import may_use
from turngate.drivers.base import Capabilities
from turngate.protocol.attributes import check_attributes
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.limits import MAX_METADATA_BYTES
from turngate.protocol.models.settings import ModelSettings
from turngate.protocol.tools import Tool, check_tools
from turngate.sessions.machine.config import Choices, Config
from turngate.sessions.presets import Presets
from turngate.settings import Catalog, Preset, Settings

DEFAULT_AGENT = "default"
"""The preset of this name, if there is one, applies to sessions that name none."""


@dataclass(frozen=True)
class NewSession:
    """None leaves a choice to the preset."""

    agent: str | UnsetType | None = UNSET
    """The operator's None asks for no preset, even if there is a default one."""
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
    attributes: JsonObject | None = None
    model_settings: JsonObject | None = None
    messages: list[Any] | None = None


def new_config(presets: Presets, caller: Caller, asked: NewSession, now: float) -> Config:
    settings, catalog = presets.settings, presets.catalog
    agent = asked.agent or None
    if agent is None and DEFAULT_AGENT in settings.agents and not (caller.operator and asked.agent is None):
        agent = DEFAULT_AGENT
    if not caller.operator:
        _check_user_may_ask(settings, asked)
    _check_agent(settings, caller, agent)
    preset = Preset() if agent is None else settings.agents[agent]
    config = Config(
        _choose_runtime(settings, caller, asked.runtime or preset.runtime or settings.default_runtime),
        preset.model or catalog.default_model,
        now,
        owner=asked.owner if caller.operator else caller.user,
        agent=agent,
        ephemeral=bool(asked.ephemeral),
        title=asked.title,
        attributes=check_attributes(asked.attributes or {}) if caller.operator else dict(caller.attributes),
        choices=Choices(
            system_prompt=_check_prompt(asked.system_prompt),
            subagents=asked.subagents,
            permissions=asked.permissions,
            model_settings=choose_model_settings(settings, caller, asked.model_settings),
            preset_tools=not (caller.operator and asked.tools == []),
        ),
        format=2,
    )
    config.metadata, config.locked_metadata = choose_metadata(config, caller, asked.metadata or {})
    if asked.model is not None:
        config = choose_model(catalog, config, caller, asked.model)
    if asked.tools:
        config = presets.resolve_without_prompt(config)
        config = choose_tools(presets, config, caller, joined(config.tools, check_tools(asked.tools)))
    return presets.resolve(config)


def forked_config(presets: Presets, source: Config, caller: Caller, now: float) -> Config:
    """A user's fork may have no preset or model that they could not create a session with."""
    config = replace(presets.resolve_without_prompt(source), created_at=now)
    if not caller.operator:
        _check_agent(presets.settings, caller, config.agent)
        if config.runtime not in presets.catalog.own_models:
            _check_listed(presets.catalog, config.model)
        if config.agent is not None:
            _choose_runtime(
                presets.settings, caller, presets.settings.agents[config.agent].runtime or config.runtime
            )
    return config


def choose_model_settings(
    settings: Settings, caller: Caller, asked: Any, *, replacing: ModelSettings | None = None
) -> ModelSettings | None:
    """Read a caller's `modelSettings`. The result is None if they set nothing."""
    try:
        chosen = msgspec.convert({} if asked is None else asked, ModelSettings)
    except msgspec.ValidationError as error:
        raise TurngateError("invalid_request", f"modelSettings: {str(error)[:300]}") from None
    if chosen != (replacing or ModelSettings()) and not (caller.operator or settings.auth.custom_sessions):
        raise TurngateError("forbidden", "users may not choose modelSettings; start an agent preset instead")
    return None if chosen == ModelSettings() else chosen


def choose_model(catalog: Catalog, config: Config, caller: Caller, model: str) -> Config:
    model = model.strip()
    if own := catalog.own_models.get(config.runtime):
        require(model == own, "choosing a model: its agent has its own")
        return config
    if model in catalog.own_models.values():
        raise TurngateError("unknown_model", f"'{model}' is another runtime's agent; choose that runtime")
    catalog.route(model)
    if not caller.operator:
        _check_listed(catalog, model)
    choices = replace(config.choices, model=model, unlisted_model=not catalog.is_listed(model))
    return replace(config, choices=choices)


def choose_tools(presets: Presets, config: Config, caller: Caller, asked: list[Tool]) -> Config:
    """Set all the tools of a resolved `config`. A tool that equals the preset's goes on following it."""
    choices = config.choices
    locked = {tool.name: tool for tool in config.tools if tool.name in config.locked_tools}
    _check_no_mcp_name(presets, config, asked)
    if not caller.operator:
        _check_user_tools(locked, asked)
        declared = {name: approval for name, approval in choices.tools.items() if name in locked}
        declared |= {tool.name: tool.approval for tool in asked if tool.name not in locked}
        tools = joined(list(locked.values()), [tool for tool in asked if tool.name not in locked])
        return replace(config, tools=tools, choices=replace(choices, tools=declared))
    offered = presets.tools(config)
    users = [tool for tool in config.tools if tool.name not in locked]
    declared = {tool.name: tool.approval for tool in asked if not _is_same(tool, offered.get(tool.name))}
    choices = replace(
        choices,
        tools=declared,
        removed_tools=choices.removed_tools.union(offered).difference(tool.name for tool in asked),
        preset_tools=len(declared) < len(asked) or (choices.preset_tools and bool(asked or not offered)),
    )
    locked_names = [tool.name for tool in asked if tool not in users]
    tools = [tool if tool.name in declared else offered[tool.name] for tool in asked]
    return replace(config, tools=tools, locked_tools=locked_names, choices=choices)


def check_page_tools(
    presets: Presets, config: Config, caller: Caller, asked: list[Tool], bare: frozenset[str]
) -> None:
    """Refuse a page's tools if its caller could not add them to the tools of a resolved `config`."""
    own = {tool.name for tool in config.tools}
    declared = [tool for tool in asked if not (tool.name in bare and tool.name in own)]
    if server := next((tool for tool in asked if tool.executor == "server"), None):
        raise TurngateError("invalid_tools", f"tool '{server.name}': a page's tool cannot be a server tool")
    _check_no_mcp_name(presets, config, declared)
    if not caller.operator:
        _check_user_tools({t.name: t for t in config.tools if t.name in config.locked_tools}, declared)
    joined(config.tools, declared)


def choose_operator_settings(settings: Settings, config: Config, caller: Caller, asked: JsonObject) -> Config:
    """Set any of `agent`, `system_prompt` and `attributes`."""
    if not caller.operator:
        raise TurngateError("forbidden", "only the operator may change agent, systemPrompt or attributes")
    config = replace(config)
    if "agent" in asked:
        _check_agent(settings, caller, asked["agent"])
        config.agent = asked["agent"]
        config.choices = replace(config.choices, preset_tools=True, removed_tools=frozenset())
    if "system_prompt" in asked:
        if asked["system_prompt"] is None:
            _check_agent(settings, caller, config.agent)  # A preset that is gone has no prompt to return to.
        config.choices = replace(config.choices, system_prompt=_check_prompt(asked["system_prompt"]))
    if "attributes" in asked:
        config.choices = replace(config.choices, next_attributes=check_attributes(asked["attributes"] or {}))
    return config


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
    for name, given in {"owner": asked.owner, "attributes": asked.attributes}.items():
        if given is not None:
            raise TurngateError("forbidden", f"only the operator may set {name}")
    custom = {
        "runtime": asked.runtime,
        "systemPrompt": asked.system_prompt,
        "subagents": asked.subagents,
        "permissions": asked.permissions,
    }
    for name, value in custom.items():
        if value is not None and not settings.auth.custom_sessions:
            raise TurngateError("forbidden", f"users may not choose {name}; start an agent preset instead")


def _check_agent(settings: Settings, caller: Caller, agent: str | None) -> None:
    if agent is not None and agent not in settings.agents:
        raise TurngateError("invalid_request", f"agent: there is no preset named '{agent}'")
    if agent is None and settings.agents and not (caller.operator or settings.auth.custom_sessions):
        raise TurngateError("forbidden", f"agent: users must start a preset ({', '.join(settings.agents)})")


def _choose_runtime(settings: Settings, caller: Caller, runtime: str) -> str:
    if runtime not in settings.runtimes:
        raise TurngateError("invalid_request", f"runtime: there is no runtime named '{runtime}'")
    if not may_use(caller, settings.runtimes[runtime]):
        raise TurngateError("forbidden", f"runtime '{runtime}' serves the operator alone")
    return runtime


def _check_listed(catalog: Catalog, model: str) -> None:
    if not catalog.is_listed(model):
        raise TurngateError("unknown_model", f"model '{model}' is not listed; see GET /v1/runtimes")


def _check_prompt(prompt: str | None) -> str | None:
    if prompt is not None and not prompt.strip():
        raise TurngateError("invalid_request", "systemPrompt must not be blank; omit it instead")
    return prompt


def _check_user_tools(locked: dict[str, Tool], asked: list[Tool]) -> None:
    for tool in asked:
        if tool.name in locked and not _is_same(tool, locked[tool.name]):
            raise TurngateError("forbidden", f"tool '{tool.name}' was set by the operator and is read-only")
        if tool.executor == "server" and tool.name not in locked:
            raise TurngateError("forbidden", f"only the operator may declare server tool '{tool.name}'")


def _check_no_mcp_name(presets: Presets, config: Config, asked: list[Tool]) -> None:
    """No caller's tool may pass for one of an MCP server's, not even while that server is down."""
    preset, offered = presets.of(config), presets.tools(config)
    for tool in asked:
        known = offered.get(tool.name)
        if _is_same(tool, known) or (known and not known.source):
            continue
        for server in preset.mcp if preset else ():
            if tool.name.startswith(f"{server}_"):
                problem = f"names that start with '{server}_' belong to the preset's MCP server"
                raise TurngateError("forbidden", f"tool '{tool.name}': {problem}")


def _is_same(declared: Tool, other: Tool | None) -> bool:
    """Only the fields that a caller can declare count."""
    return other is not None and declared.for_caller() == other.for_caller()


def joined(first: list[Tool], second: list[Tool]) -> list[Tool]:
    """Both sets, the second winning by name, checked again as a whole."""
    by_name = {tool.name: tool for tool in (*first, *second)}
    check_tools([tool.for_caller(encoded=True) for tool in by_name.values()])
    return list(by_name.values())
