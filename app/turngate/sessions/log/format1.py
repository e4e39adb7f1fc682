"""Migrates the records of store format 1 as they are read. The session's next commit stores the new state."""

import msgspec

from turngate.sessions.machine.records import Choices, Config, State
from turngate.sessions.presets import Presets
from turngate.settings import Agent


class _Turn(msgspec.Struct):
    unread_steers: list[str] = []


class _State(msgspec.Struct):
    turns: list[_Turn]


def upgrade_config(config: Config, presets: Presets) -> None:
    """Format 1 copied the preset into the session. Whatever differs from the preset now is the caller's."""
    if config.format > 1:
        return
    preset = presets.of(config)
    offered = presets.tools(config) if preset else {}
    preset = preset or Agent()
    config.format = 2
    config.choices = Choices(
        model=None if config.model == (preset.model or presets.catalog.default_model) else config.model,
        system_prompt=None if config.system_prompt == preset.system_prompt else config.system_prompt,
        subagents=None if config.subagents == preset.subagents else config.subagents,
        # A stored "host" never counts as a choice, because it would waive the approvals of a "jan" preset.
        permissions="jan" if config.permissions == "jan" != preset.permissions else None,
        tools={tool.name: tool.approval for tool in config.tools if tool != offered.get(tool.name)},
    )


def upgrade_state(state: State, data: bytes) -> None:
    """Format 1 kept the open calls inside the state, with no numbers, and steers inside the active turn."""
    for number, call in enumerate(state.calls):
        call.number = number
    state.unread_steers |= enumerate(msgspec.json.decode(data, type=_State).turns[0].unread_steers)


def upgrade_receipt(data: bytes) -> bytes:
    """Format 1 stored only the turn's id, as a JSON string."""
    return b'{"turn_id":%b}' % data if data.startswith(b'"') else data
