"""Makes a toolset of each `[mcp.NAME]`. The `mcp` package is imported only if there is one."""

import importlib.util
from typing import TYPE_CHECKING

from turngate.protocol.errors import StartupError
from turngate.sessions.argument_checker import ArgumentChecker
from turngate.settings import Settings
from turngate.tools.factory import ToolsetParts

if TYPE_CHECKING:
    from turngate.tools.mcp.toolset import McpToolset


def mcp_toolsets(parts: ToolsetParts) -> "dict[str, McpToolset]":
    return {name: make_toolset(name, parts.settings, parts.checker) for name in parts.settings.mcp}


def make_toolset(name: str, settings: Settings, checker: ArgumentChecker) -> "McpToolset":
    if importlib.util.find_spec("mcp_types") is None:
        raise StartupError(
            f"mcp.{name} needs the `mcp` extra; in Turngate's folder, run: pip install '.[mcp]'"
        )
    from turngate.tools.mcp.toolset import McpToolset

    return McpToolset(name, settings.mcp[name], settings.limits.tool_timeout, checker)
