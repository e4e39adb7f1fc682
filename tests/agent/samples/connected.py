"""An OpenAI agent on the Responses API, with an MCP server and a context of its own."""

import os
import sys
from dataclasses import dataclass

from agents import Agent
from agents.mcp import MCPServerStdio


@dataclass
class Customer:
    name: str


async def deps(turn):
    return Customer(turn.owner)


server = {"command": sys.executable, "args": ["../../support/mcp_server.py", os.environ["RUNS"] + "-mcp"]}
agent = Agent(
    "connected",
    model="scripted",
    instructions=lambda run, _: f"You serve {run.context.name}.",
    mcp_servers=[MCPServerStdio(server, client_session_timeout_seconds=60)],
)
