"""The MCP servers that agents of the OpenAI Agents SDK have of their own."""

import asyncio
from collections.abc import Iterable
from typing import Any

from agents import Agent
from agents.mcp import MCPServerManager

MCP_CONNECT_TIMEOUT = 60.0


class McpServers:
    """Connects the agents' own MCP servers when a turn first needs them, for the life of the process."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._managers: list[MCPServerManager] = []

    async def connect(self, users: Iterable[Agent[Any]]) -> None:
        if not (servers := [server for agent in users for server in agent.mcp_servers]):
            return
        async with self._lock:
            if missing := [server for server in servers if getattr(server, "session", True) is None]:
                # In parallel, each connection has a task of its own, and so outlives the turn.
                manager = MCPServerManager(
                    missing,
                    connect_timeout_seconds=MCP_CONNECT_TIMEOUT,
                    strict=True,
                    connect_in_parallel=True,
                )
                await manager.connect_all()
                self._managers.append(manager)
