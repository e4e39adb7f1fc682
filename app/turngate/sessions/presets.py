"""Works out a session's model, prompt, tools and approvals from its preset and from what callers chose.

`Config` holds the last result, and `Config.choices` what callers set. A session is resolved again before each
turn and never during one, so a turn keeps what it began with, across a restart too.
"""

import contextlib
import time
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from turngate.protocol.errors import TurngateError
from turngate.protocol.limits import MAX_TOOLS
from turngate.protocol.models.settings import ModelSettings
from turngate.protocol.template import fill_template
from turngate.protocol.tools import Tool, check_tools
from turngate.protocol.utils.clock import utc_date
from turngate.sessions.machine.config import Config
from turngate.sessions.machine.records import State
from turngate.sessions.toolsets import ToolContext, Toolset, ToolsetSupplier
from turngate.settings import Catalog, Preset, Settings

_NO_PRESET = Preset()


def missing_presets(settings: Settings, in_use: Sequence[str]) -> str | None:
    """What to tell the operator if sessions name presets that the settings lack."""
    missing = [name for name in in_use if name not in settings.agents]
    if not missing:
        return None
    return (
        f"sessions use presets that are not configured ({', '.join(missing)}), and keep the prompt and tools "
        "that they last had; list them with GET /v1/sessions?agent=NAME, and move each with PATCH {agent}"
    )


class Presets:
    def __init__(
        self, settings: Settings, catalog: Catalog, toolsets: Mapping[str, Toolset] | None = None
    ) -> None:
        self.settings = settings
        self.catalog = catalog
        self.format1_digests: dict[str | None, set[str]] = {}
        """By preset, digests of its settings. See `log/format1_config.py`."""
        self._supplier = ToolsetSupplier(toolsets or {})
        self._tools = {name: check_tools(agent.tools) for name, agent in settings.agents.items()}

    def of(self, config: Config) -> Preset | None:
        """The session's preset, an empty one if it names none, or None if its preset is gone."""
        return _NO_PRESET if config.agent is None else self.settings.agents.get(config.agent)

    async def refresh(self, config: Config) -> None:
        """Bring the toolsets' tools up to date before a turn. It takes a bounded time, and does not raise."""
        if (preset := self.of(config)) and preset.toolsets and config.choices.preset_tools:
            coming = self.resolve_without_prompt(config)
            await self._supplier.refresh(preset, ToolContext(coming.owner, coming.attributes))

    def tools(self, config: Config) -> dict[str, Tool]:
        """What the session's preset offers, by name. If the preset is gone, what it last gave the session."""
        if (preset := self.of(config)) is None:
            return {tool.name: tool for tool in config.tools if tool.name not in config.choices.tools}
        tools = {tool.name: tool for tool in self._tools.get(config.agent or "", ())}
        for tool in self._supplier.tools(preset, config):
            tools.setdefault(tool.name, tool)
        return tools

    def resolve(self, config: Config) -> Config:
        """The configuration for a turn that starts now. Raises `TurngateError` if none could start."""
        resolved = self._with_prompt(self.resolve_without_prompt(config))
        if len(resolved.tools) > MAX_TOOLS:
            problem = (
                f"with its preset's, the session has {len(resolved.tools)} tools; the most is {MAX_TOOLS}"
            )
            raise TurngateError("invalid_tools", problem)
        return resolved

    def resolve_without_prompt(self, config: Config) -> Config:
        """The part of `resolve` that cannot fail."""
        preset, choices = self.of(config), config.choices
        resolved = replace(config, model=self._model(config, preset))
        if choices.next_attributes is not None:
            resolved.attributes = choices.next_attributes
            resolved.choices = replace(choices, next_attributes=None)
        if preset is not None:
            resolved.subagents = preset.subagents if choices.subagents is None else choices.subagents
            resolved.permissions = choices.permissions or preset.permissions
            resolved.model_settings = preset.model_settings.as_struct()
            resolved.fallback_models = preset.fallback_models
            self._join_tools(resolved, preset)
        resolved.model_settings |= choices.model_settings or ModelSettings()
        return resolved

    def for_view(self, config: Config, state: State) -> Config:
        """What callers are shown: the next turn's configuration, but the tools of a turn under way."""
        shown = self.resolve_without_prompt(config)
        with contextlib.suppress(TurngateError):  # The next turn reports it.
            shown = self._with_prompt(shown)
        if state.turns and state.turns[0].started:
            shown.tools, shown.permissions = config.tools, config.permissions
        return shown

    def _model(self, config: Config, preset: Preset | None) -> str:
        """The model for the next turn. A user's session gets the default if its own is no longer listed."""
        if own := self.catalog.own_models.get(config.runtime):
            return own
        choices, default = config.choices, (preset and preset.model) or self.catalog.default_model
        model = choices.model or (default if config.agent and preset else config.model)
        stays = config.owner is None or choices.unlisted_model or self.catalog.is_listed(model)
        return model if stays else default

    def _with_prompt(self, config: Config) -> Config:
        preset, prompt, date = self.of(config), config.choices.system_prompt, None
        if prompt is None:
            if preset is None:
                return config
            prompt = preset.system_prompt
            if preset.prompt_template:
                date = utc_date(time.time())
                try:
                    prompt = fill_template(preset.prompt_template, config.owner, config.attributes, date)
                except TurngateError as error:
                    problem = f"the prompt of preset '{config.agent}' cannot be filled in: {error.detail}"
                    raise TurngateError(error.kind, problem) from None
        return replace(
            config, system_prompt=prompt, prompt_date=date if date and date in (prompt or "") else None
        )

    def _join_tools(self, config: Config, preset: Preset) -> None:
        """Merge callers' tools with the preset's. For one name: the operator wins, then the preset."""
        offered, choices = self.tools(config), config.choices
        kept = offered.keys() - choices.removed_tools if choices.preset_tools else set()
        tools = {name: tool for name, tool in offered.items() if name in kept}
        declared, users = {}, set()
        for tool in config.tools:
            name, locked = tool.name, tool.name in config.locked_tools
            if name in choices.tools and (locked or name not in kept):
                declared[name] = approval = choices.tools[name]
                if name in offered and approval != "always":
                    approval = offered[name].needs_approval(preset.permissions) or approval
                tools[name] = tool if approval == tool.approval else replace(tool, approval=approval)
                if not locked:
                    users.add(name)
        config.tools, config.locked_tools = (
            list(tools.values()),
            [name for name in tools if name not in users],
        )
        config.choices = replace(choices, tools=declared)
