"""Reads a server's list of tools, and makes declarations of those that can be offered to a model."""

import hashlib
from typing import Any

import msgspec
from mcp.client import Client, MCPMessage, SendNext

from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject, encode, too_deep
from turngate.protocol.limits import MAX_JSON_DEPTH, MAX_TOOLS
from turngate.protocol.tools import Tool, check_tools
from turngate.sessions.argument_checker import ArgumentChecker
from turngate.sessions.toolsets import MAX_SUPPLIED_BYTES
from turngate.settings.tables.mcp import McpServer
from turngate.settings.toolset_kinds import source_name
from turngate.tools.mcp import limits

MAX_NOTES = 10
_MAX_NOTE_LENGTH = 300


class ListingError(Exception):
    """The list as a whole cannot be used. The text is ours."""


class _ListedTool(msgspec.Struct, rename="camel"):
    name: str
    input_schema: JsonObject
    description: str | None = None
    annotations: JsonObject | None = None


class SchemaCache:
    """Remembers the schemas that have passed, since lists are read often and a check may take a process."""

    def __init__(self, checker: ArgumentChecker) -> None:
        self._checker = checker
        self._passed: set[bytes] = set()

    async def check(self, tool: Tool) -> None:
        key = hashlib.sha256(tool.schema).digest()
        if key not in self._passed:
            await self._checker.check_schemas(tool.source or "", [tool])
            if len(self._passed) >= limits.MAX_LISTED_TOOLS:
                self._passed.clear()
            self._passed.add(key)


class ToolLister:
    """The client's middleware for `tools/list`.

    It sees each page before the `mcp` package does, which would refuse a whole page for one bad entry.
    """

    def __init__(self, name: str, settings: McpServer, schemas: SchemaCache) -> None:
        self._schemas = schemas
        self._name = name
        self._settings = settings
        self._tools: dict[str, Tool] = {}
        self._listed = 0
        self.notes: list[str] = []
        """Why tools were left out of the last list."""

    async def read(self, client: Client) -> dict[str, Tool]:
        """The declarations, by the server's own name for each tool."""
        self._tools, self._listed, self.notes = {}, 0, []
        cursor, accepted = None, set()
        for _ in range(limits.MAX_LIST_PAGES):
            page = await client.list_tools(cursor=cursor)
            accepted |= {tool.name for tool in page.tools}
            if not (cursor := page.next_cursor):
                break
        else:
            raise ListingError(f"its list of tools has more than {limits.MAX_LIST_PAGES} pages")
        tools = {name: tool for name, tool in self._tools.items() if name in accepted}
        if len(encode(tools)) > MAX_SUPPLIED_BYTES:
            raise self._too_many(f"its tools take more than {MAX_SUPPLIED_BYTES} bytes")
        for name in self._settings.tools or self._tools:
            if name not in tools:
                self._note(f"it has no usable tool '{name}'")
        return tools

    async def __call__(self, message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
        result = await call_next(message)
        if message.method != "tools/list" or not isinstance(entries := result.get("tools"), list):
            return result
        self._listed += len(entries)
        if self._listed > limits.MAX_LISTED_TOOLS:
            raise ListingError(f"it lists more than {limits.MAX_LISTED_TOOLS} tools")
        return result | {"tools": [usable for entry in entries if (usable := await self._add(entry))]}

    async def _add(self, entry: Any) -> JsonObject | None:
        """Keep the entry's declaration, and return as much of the entry as the package needs."""
        name = entry.get("name") if isinstance(entry, dict) else None
        if self._settings.tools is not None and name not in self._settings.tools:
            return None
        try:
            listed = msgspec.convert(entry, _ListedTool)
            tool = self._declaration(listed)
            await self._schemas.check(tool)
        except (ValueError, TurngateError) as error:
            self._note(f"tool {str(name)[:80]!r} is left out: {error}")
            return None
        self._tools[listed.name] = tool
        if len(self._tools) > MAX_TOOLS:
            raise self._too_many(f"it has more than {MAX_TOOLS} tools")
        return {"name": listed.name, "inputSchema": tool.parameters}

    def _declaration(self, listed: _ListedTool) -> Tool:
        if not listed.name or listed.name != listed.name.strip():
            raise ValueError("its name is empty, or has a space at one end")
        if listed.name in self._tools:
            raise ValueError("it is listed twice")
        encoded = encode(listed)
        if len(encoded) > limits.MAX_DECLARATION_BYTES or too_deep(encoded, MAX_JSON_DEPTH // 2):
            raise ValueError(f"it is over {limits.MAX_DECLARATION_BYTES} bytes, or nested too deeply")
        read_only = (listed.annotations or {}).get("readOnlyHint") is True
        approval = self._settings.approval
        declaration = {
            "name": f"{self._name}_{listed.name}",
            "description": listed.description,
            "parameters": {"type": "object", "properties": {}} | listed.input_schema,
            "capability": "read" if read_only else "actuator",
            "executor": "server",
            "approval": not read_only if approval is None else approval,
        }
        (tool,) = check_tools([declaration])
        if tool.parameters["type"] != "object":
            raise ValueError("the type of its schema is not 'object'")
        return msgspec.structs.replace(tool, source=source_name("mcp", self._name))

    def _note(self, text: str) -> None:
        if len(self.notes) < MAX_NOTES:
            self.notes.append(text[:_MAX_NOTE_LENGTH])

    def _too_many(self, problem: str) -> ListingError:
        return ListingError(f"{problem}; choose some in mcp.{self._name}.tools")
