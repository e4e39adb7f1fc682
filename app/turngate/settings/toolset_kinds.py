"""The sources of the tools that the gateway runs itself. A new source is one module and one entry here."""

from typing import NamedTuple


class ToolsetKind(NamedTuple):
    setting: str
    """The list in a preset that names the toolsets of this kind."""
    factory: str
    """A function that takes `tools.factory.ToolsetParts`, and returns each such `Toolset` by that name."""


TOOLSET_KINDS = {
    "app": ToolsetKind("server_tools", "turngate.tools.functions:function_toolsets"),
    "mcp": ToolsetKind("mcp", "turngate.tools.mcp.factory:mcp_toolsets"),
}


def source_name(kind: str, name: str) -> str:
    """The name by which the gateway knows a toolset, which is also the `source` of its tools."""
    return f"{kind}:{name}"
