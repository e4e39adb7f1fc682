"""Migrates a session's configuration from store format 1, as it is read.

Format 1 copied the preset into the session, and kept no record of what callers chose. So a stored value that
equals the preset's is taken for the preset's. A session may not be read until long after the upgrade, when
its preset has changed again, so the store also keeps digests of each preset as it was first seen.
"""

import contextlib

from turngate.protocol.tools import check_tools
from turngate.sessions.idempotency import request_digest
from turngate.sessions.machine.config import Choices, Config
from turngate.sessions.presets import Presets
from turngate.settings import Preset
from turngate.store.base import StoreError
from turngate.store.queries import StoredSettings


async def load_preset_digests(presets: Presets, stored: StoredSettings, in_use: list[str]) -> None:
    """Call this at start-up, before any session is read."""
    presets.format1_digests[None] = _digests(presets, Preset())
    for name in in_use:
        key, preset = f"preset {name}", presets.settings.agents.get(name)
        current = _digests(presets, preset) if preset else set()
        first_seen = await stored.get(key)
        if first_seen is None and current:
            with contextlib.suppress(StoreError):  # The next start tries again.
                await stored.add(key, " ".join(current).encode())
        presets.format1_digests[name] = current.union((first_seen or b"").decode().split())


def upgrade_config(config: Config, presets: Presets) -> None:
    if config.format > 1:
        return
    known = presets.format1_digests.get(config.agent, set())

    def chosen(setting: str, value: object) -> bool:
        return request_digest(setting, value) not in known

    config.format = 2
    config.choices = Choices(
        model=config.model if chosen("model", config.model) else None,
        system_prompt=config.system_prompt if chosen("prompt", config.system_prompt) else None,
        subagents=config.subagents if chosen("subagents", config.subagents) else None,
        # A stored "host" never counts as a choice, because it would waive the approvals of a "jan" preset.
        permissions="jan" if config.permissions == "jan" and chosen("permissions", "jan") else None,
        tools={tool.name: tool.approval for tool in config.tools if chosen("tool", tool.for_caller())},
    )


def _digests(presets: Presets, preset: Preset) -> set[str]:
    return {
        request_digest("model", preset.model or presets.catalog.default_model),
        request_digest("prompt", preset.system_prompt),
        request_digest("subagents", preset.subagents),
        request_digest("permissions", preset.permissions),
        *(request_digest("tool", tool.for_caller()) for tool in check_tools(preset.tools)),
    }
