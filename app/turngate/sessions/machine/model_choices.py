"""Whether a session's runtime and models can do what a turn asks, and what the runtime is told. No I/O."""

import msgspec

from turngate.drivers.base import Capabilities
from turngate.protocol.errors import TurngateError
from turngate.protocol.models.settings import ModelSettings, NamedTool
from turngate.protocol.turn_options import NO_OPTIONS, TurnOptions
from turngate.sessions.machine.choices import require
from turngate.sessions.machine.config import Config
from turngate.sessions.machine.records import State, TurnInput
from turngate.settings import Catalog


def check_models(
    catalog: Catalog, config: Config, can: Capabilities, own: ModelSettings | None = None
) -> None:
    """Refuse a setting that the runtime, the model or one of its fallbacks cannot take."""
    require(can.fallback_models or not config.fallback_models, "fallback_models")
    settings = config.model_settings | own if own else config.model_settings
    if names := msgspec.to_builtins(settings):
        require(can.model_settings, f"modelSettings ({', '.join(names)})")
        for model in (config.model, *config.fallback_models):
            catalog.check_model_settings(model, settings)


def turn_options(
    catalog: Catalog, config: Config, state: State, can: Capabilities, given: TurnInput, rounds_left: int
) -> TurnOptions:
    """Raises if the turn asks for something that cannot be done."""
    check_models(catalog, config, can, given.model_settings)
    require(can.output_schema or given.output_schema is None, "outputSchema")
    if not can.newest_context:
        require(given.context != "" or not state.context_in_input, "clearing the context")
        return NO_OPTIONS
    settings = config.model_settings | (given.model_settings or ModelSettings())
    _check_tool_choice(settings, config)
    _, *fallbacks = dict.fromkeys(
        str(catalog.route(model)) for model in (config.model, *config.fallback_models)
    )
    return TurnOptions(
        model_settings=None if settings == ModelSettings() else settings,
        fallback_models=fallbacks,
        output_schema=given.output_schema,
        context=given.context,
        max_rounds=rounds_left if config.subagents else 0,
        after_error=state.last_turn_failed,
    )


def _check_tool_choice(settings: ModelSettings, config: Config) -> None:
    choice = settings.tool_choice
    if isinstance(choice, NamedTool) and all(tool.name != choice.name for tool in config.offered):
        raise TurngateError("invalid_request", f"toolChoice: this session has no tool '{choice.name}'")
    if choice == "required" and not (config.offered or config.subagents):
        raise TurngateError(
            "invalid_request", "toolChoice: 'required' needs a tool, and this session has none"
        )
