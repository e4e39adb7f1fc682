"""One toolset with no gateway in front."""

import json
import sys
from pathlib import Path

from msgspec import Raw

from turngate.sessions.argument_checker import ArgumentChecker
from turngate.sessions.machine.records import Call
from turngate.sessions.toolsets import ToolContext
from turngate.settings.tables.mcp import McpServer
from turngate.tools.mcp.toolset import McpToolset

ANN = ToolContext("ann", {})


def tool(name, **fields):
    return {"name": name, "inputSchema": {"type": "object"}, **fields}


def scripted(file, **script):
    """Write the script of `scripted_server.py`, and return that server's settings."""
    Path(file).write_text(json.dumps({"tools": [tool("act")], **script}))
    return {
        "command": [sys.executable, "-IS", str(Path(__file__).with_name("scripted_server.py")), str(file)]
    }


class Rig:
    def __init__(self, **settings):
        self.checker = ArgumentChecker()
        self.toolset = McpToolset("s", McpServer(**{"list_timeout": 60, **settings}), 60, self.checker)

    async def names(self, context=ANN):
        """The tools that a turn would start with."""
        await self.toolset.refresh(context)
        return [tool.name for tool in self.toolset.tools(context)]

    async def call(self, name="act", *, read=False, **args):
        call = Call("call", f"s_{name}", Raw(json.dumps(args).encode()), read=read)
        return await (await self.toolset.prepare(ANN, call))()
