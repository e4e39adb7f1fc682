"""Sources of tools that the gateway runs itself, such as MCP servers, and how a preset gets their tools."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from turngate.protocol.jsonio import encode
from turngate.protocol.limits import MAX_TOOLS, MAX_TOOLS_BYTES
from turngate.protocol.tools import Answer, Tool
from turngate.protocol.views import ServerRequest
from turngate.sessions.machine.config import Config
from turngate.sessions.machine.records import Call
from turngate.settings import Preset

logger = logging.getLogger(__name__)

MAX_SUPPLIED_BYTES = MAX_TOOLS_BYTES // 2
"""For the tools of a session's toolsets. The rest is left for those that presets and callers declare."""


@dataclass(frozen=True)
class ToolContext:
    """For whom tools are listed or run."""

    owner: str | None
    attributes: Mapping[str, str]
    request: ServerRequest | None = None
    """Only for a call."""


class ToolsetError(Exception):
    """A call got no result. The model is told why, unless the call may have changed something."""

    def __init__(self, reason: str, *, may_have_run: bool = False) -> None:
        super().__init__(reason)
        self.may_have_run = may_have_run


class Toolset(Protocol):
    """The gateway knows each by a name, which is also the `source` of its tools."""

    async def refresh(self, context: ToolContext) -> None:
        """Bring `tools` up to date before a turn starts. It takes a bounded time, and does not raise."""

    def tools(self, context: ToolContext) -> list[Tool] | None:
        """The tools as last known, or None if this node has yet to find out. It must be quick."""

    async def prepare(self, context: ToolContext, call: Call) -> Callable[[], Awaitable[Answer]]:
        """Do what may be repeated, such as connecting, and return the function that runs the call.

        That function is called once the claim is stored, and cancelled if the request is resolved another
        way. Both may raise `ToolsetError`.
        """

    def start(self) -> None: ...

    async def close(self) -> None: ...


class ToolsetSupplier:
    """Gives each session the tools of the toolsets that its preset names."""

    def __init__(self, toolsets: Mapping[str, Toolset]) -> None:
        self._toolsets = toolsets
        self._reported: set[tuple[str | None, str]] = set()

    async def refresh(self, preset: Preset, context: ToolContext) -> None:
        await asyncio.gather(*(self._toolsets[source].refresh(context) for source in preset.toolsets))

    def tools(self, preset: Preset, config: Config) -> list[Tool]:
        """The tools as last known. A toolset that does not fit is left out whole, the largest first."""
        lists = {source: self._last_known(source, config) for source in preset.toolsets}
        while tools := [tool for found in lists.values() for tool in found]:
            declared = {tool["name"] for tool in preset.tools} | config.choices.tools.keys()
            if len(declared) + len(tools) <= MAX_TOOLS and len(encode(tools)) <= MAX_SUPPLIED_BYTES:
                break
            largest = max(lists, key=lambda source: len(encode(lists[source])))
            del lists[largest]
            if (config.agent, largest) not in self._reported:
                self._reported.add((config.agent, largest))
                problem = f"a session holds {MAX_TOOLS} tools, and {MAX_SUPPLIED_BYTES} bytes of such tools"
                logger.warning("preset '%s' has no room for %s: %s", config.agent, largest, problem)
        return tools

    def _last_known(self, source: str, config: Config) -> list[Tool]:
        """After a restart, the session's stored tools stand until the toolset has been refreshed."""
        toolset = self._toolsets.get(source)
        tools = toolset.tools(ToolContext(config.owner, config.attributes)) if toolset else None
        return [tool for tool in config.tools if tool.source == source] if tools is None else tools
