"""A session's stored settings. Like `records.py`, which has their key, this is a released format."""

from typing import Literal

from msgspec import Struct

from turngate.protocol.attributes import Attributes
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.models.settings import ModelSettings
from turngate.protocol.tools import Approval, Tool


class Choices(Struct, frozen=True, omit_defaults=True):
    """What callers set on a session. None leaves a setting to the preset."""

    model: str | None = None
    unlisted_model: bool = False
    """The operator chose a model that is not listed for users, so the session keeps it anyway."""
    system_prompt: str | None = None
    subagents: bool | None = None
    permissions: Literal["host", "jan"] | None = None
    tools: dict[str, Approval | None] = {}
    """The names of those `Config.tools` that callers declared, each with its `approval` as declared."""
    preset_tools: bool = True
    removed_tools: frozenset[str] = frozenset()
    """The preset's tools that the operator left out. With `preset_tools` off, all are left out."""
    title: bool = False
    """A caller has set or cleared the title, so `auto_title` leaves it alone."""
    model_settings: ModelSettings | None = None
    next_attributes: Attributes | None = None
    """New attributes, which replace `Config.attributes` once no turn is under way."""


class PageTools(Struct, frozen=True, omit_defaults=True):
    """What pages add to a session, as `tools/page_offers.py` last chose it."""

    tools: list[Tool] = []
    handled: list[str] = []
    """The session's own tools that a page has had a handler for. Their calls go to pages too."""


class Config(Struct, omit_defaults=True):
    """A session's settings, as `sessions/presets.py` last resolved them from its preset and its `choices`."""

    runtime: str
    model: str
    created_at: float
    owner: str | None = None
    agent: str | None = None
    system_prompt: str | None = None
    subagents: bool = False
    permissions: Literal["host", "jan"] = "host"
    ephemeral: bool = False
    title: str | None = None
    metadata: JsonObject = {}
    tools: list[Tool] = []
    own_tools: list[JsonObject] = []
    locked_metadata: list[str] = []
    """Keys that the operator set, like `locked_tools`: users cannot change them."""
    locked_tools: list[str] = []
    creation_request: str | None = None
    """The digest of the request that made the session, if that had an idempotency key."""
    attributes: Attributes = {}
    prompt_date: str | None = None
    """The date that a template put into `system_prompt`."""
    title_attempts: int = 0
    """How often `auto_title` has asked the model."""
    model_settings: ModelSettings = ModelSettings()
    fallback_models: list[str] = []
    choices: Choices = Choices()
    format: int = 1
    """Format 1 stored no `choices`."""
    pages: PageTools = PageTools()

    @property
    def offered(self) -> list[Tool]:
        """The session's own `tools`, and its pages'."""
        if not self.pages.tools:
            return self.tools
        return list({tool.name: tool for tool in (*self.tools, *self.pages.tools)}.values())
