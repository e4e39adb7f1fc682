"""How a model is asked to answer, and the check that a given model can do so."""

from typing import Annotated, Literal

import msgspec

from turngate.protocol.errors import TurngateError
from turngate.protocol.models.profiles import ModelProfile

ReasoningEffort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
MIN_THINKING_BUDGET = 1024
"""The fewest tokens that Anthropic lets a model think with, where thinking is given as a budget."""


class NamedTool(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: Annotated[str, msgspec.Meta(min_length=1, max_length=256)]


ToolChoice = Literal["auto", "none", "required"] | NamedTool


class ModelSettings(
    msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, forbid_unknown_fields=True
):
    """What is unset is left to a wider scope, and in the end to the provider."""

    temperature: Annotated[float, msgspec.Meta(ge=0, le=2)] | None = None
    top_p: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None
    max_output_tokens: Annotated[int, msgspec.Meta(ge=1, le=2**31 - 1)] | None = None
    reasoning_effort: ReasoningEffort | None = None
    tool_choice: ToolChoice | None = None

    def __or__(self, narrower: "ModelSettings") -> "ModelSettings":
        """Merge key by key, as dictionaries do: what `narrower` sets wins."""
        given = {key: value for key, value in msgspec.structs.asdict(narrower).items() if value is not None}
        return msgspec.structs.replace(self, **given)

    @property
    def forces_a_call(self) -> bool:
        return self.tool_choice not in (None, "auto", "none")


def check_model_settings(settings: ModelSettings, profile: ModelProfile, model: str) -> None:
    """Raise `unsupported`, with the setting's name, if the model is known to refuse or ignore one."""
    if fault := _fault(settings, profile):
        raise TurngateError("unsupported", f"model '{model[:200]}' {fault}")


def _fault(settings: ModelSettings, profile: ModelProfile) -> str | None:
    effort, tokens = settings.reasoning_effort, settings.max_output_tokens
    if effort and profile.efforts is not None and effort not in profile.efforts:
        choices = f" '{effort}'; it takes {', '.join(profile.efforts)}" if profile.efforts else ""
        return f"does not take reasoningEffort{choices}"
    reasons = effort != "none" if effort else profile.reasons_by_default
    unless = " while it reasons; set reasoningEffort to 'none'"

    given = {"temperature": settings.temperature, "topP": settings.top_p}
    if sampling := [name for name, value in given.items() if value is not None]:
        if profile.sampling == "never" or (profile.sampling == "without_reasoning" and reasons):
            return f"does not take {' or '.join(sampling)}" + ("" if profile.sampling == "never" else unless)
        if len(sampling) > 1 and not profile.temperature_with_top_p:
            return "takes temperature or topP, but not both"
        if (settings.temperature or 0) > profile.max_temperature:
            return f"takes a temperature of at most {profile.max_temperature:g}"

    if settings.forces_a_call:
        if profile.forced_calls == "never":
            return "does not take a toolChoice that forces a call"
        if profile.forced_calls == "without_reasoning" and reasons:
            return f"does not take a toolChoice that forces a call{unless}"

    least = MIN_THINKING_BUDGET + 1 if reasons and profile.thinking == "budget" else profile.min_output_tokens
    if tokens and tokens < least:
        return f"needs a maxOutputTokens of at least {least}"
    if tokens and profile.max_output_tokens and tokens > profile.max_output_tokens:
        return f"takes a maxOutputTokens of at most {profile.max_output_tokens}"
    return None
