"""What a runtime is told about one turn besides its input."""

import msgspec
from msgspec.structs import replace

from turngate.protocol.jsonio import JsonObject
from turngate.protocol.models.settings import ModelSettings


class SessionIdentity(msgspec.Struct, frozen=True):
    """The gateway's session that a turn belongs to."""

    id: str
    owner: str | None = None
    attributes: dict[str, str] = {}
    traceparent: str | None = None
    """The turn's span, while tracing is on."""


class CutPoint(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a turn had done, beyond its history, when it lost its runtime."""

    text: str | None = None
    """What was sent of the last round's answer, which may be nothing. It is null if that answer is whole."""
    unannounced: list[str] = []
    """The ids of the calls in the history that have had no `tool_call` event."""
    subagents: list[str] = []
    """The names of those that the turn has dispatched."""


class TurnOptions(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """The first three need the capabilities of the same names, and the others need `newestContext`."""

    model_settings: ModelSettings | None = None
    """A named `toolChoice` has the tool's declared name."""
    fallback_models: list[str] = []
    """As `provider/model`. They are tried in order when a round's model fails."""
    output_schema: JsonObject | None = None
    """The runtime sends the final answer in an `output_check` event, and waits for the verdict."""
    context: str | None = None
    """Replaces the session's context. An empty one clears it."""
    max_rounds: int = 0
    """The model rounds that are left to the main agent and its subagents together, or 0 for no limit."""
    after_error: bool = False
    """The previous turn failed, so an input that equals its input is a resend."""
    identity: SessionIdentity | None = None
    """For a runtime with `sessionIdentity`."""
    cut: CutPoint | None = None
    """Goes with `turn/continue`, for a runtime with `continueAnswers`."""

    def after_first_round(self) -> "TurnOptions":
        """The options without those that apply only as the turn begins."""
        settings = self.model_settings
        if settings and settings.forces_a_call:
            settings = replace(settings, tool_choice=None)
        return replace(self, model_settings=settings, context=None, after_error=False, cut=None)


NO_OPTIONS = TurnOptions()
