"""An async client for back ends. `docs/python-client.md` is its manual."""

from turngate.client.gateway import Client
from turngate.client.handlers import ToolError, ToolResult
from turngate.client.records import (
    Event,
    MessagePage,
    Request,
    SessionInfo,
    Token,
    Tools,
    Turn,
    UsageRecord,
)
from turngate.client.server_tools import ServerTools
from turngate.client.session import Session
from turngate.protocol.errors import TurngateError
from turngate.protocol.usage import Usage

__all__ = [
    "Client",
    "Event",
    "MessagePage",
    "Request",
    "ServerTools",
    "Session",
    "SessionInfo",
    "Token",
    "ToolError",
    "ToolResult",
    "Tools",
    "Turn",
    "TurngateError",
    "Usage",
    "UsageRecord",
]
