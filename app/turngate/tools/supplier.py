"""Gives each session the tools of the toolsets that its preset names."""

import asyncio
import logging
from collections.abc import Mapping

from turngate.protocol.jsonio import encode
from turngate.protocol.limits import MAX_TOOLS, MAX_TOOLS_BYTES
from turngate.protocol.tools import Tool
from turngate.sessions.machine.records import Config
from turngate.sessions.presets import Presets
from turngate.sessions.toolsets import ToolContext, Toolset

logger = logging.getLogger(__name__)

MAX_SUPPLIED_BYTES = MAX_TOOLS_BYTES // 2
"""The rest is left for the tools that presets and callers declare."""


class ToolsetSupplier:
    def __init__(self, presets: Presets, toolsets: Mapping[str, Toolset]) -> None:
        self._presets = presets
        self._toolsets = toolsets
        self._reported: set[tuple[str | None, str]] = set()

    async def refresh(self, config: Config) -> None:
        if sources := self._sources(config):
            coming = self._presets.resolve_without_prompt(config)
            context = ToolContext(coming.owner, coming.attributes)
            await asyncio.gather(*(self._toolsets[source].refresh(context) for source in sources))

    def tools(self, config: Config) -> list[Tool]:
        """A toolset that does not fit in the session is left out whole, the largest first."""
        preset = self._presets.of(config)
        if preset is None or not preset.toolsets:
            return []
        lists = {source: self._last_known(source, config) for source in preset.toolsets}
        declared = {tool["name"] for tool in preset.tools} | config.choices.tools.keys()
        while True:
            tools = [tool for found in lists.values() for tool in found]
            if not tools or (
                len(declared) + len(tools) <= MAX_TOOLS and len(encode(tools)) <= MAX_SUPPLIED_BYTES
            ):
                return tools
            largest = max(lists, key=lambda source: len(encode(lists[source])))
            del lists[largest]
            if (config.agent, largest) not in self._reported:
                self._reported.add((config.agent, largest))
                problem = f"a session holds {MAX_TOOLS} tools, and {MAX_SUPPLIED_BYTES} bytes of such tools"
                logger.warning("preset '%s' has no room for %s: %s", config.agent, largest, problem)

    def _sources(self, config: Config) -> list[str]:
        preset = self._presets.of(config)
        return preset.toolsets if preset and config.choices.preset_tools else []

    def _last_known(self, source: str, config: Config) -> list[Tool]:
        """After a restart, the session's stored tools stand until the toolset has been refreshed."""
        tools = self._toolsets[source].tools(ToolContext(config.owner, config.attributes))
        return [tool for tool in config.tools if tool.source == source] if tools is None else tools
