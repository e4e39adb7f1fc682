"""An async client for back ends. `docs/reference/python-client.md` is its manual."""

from turngate.client.errors import ToolError, TurnError
from turngate.client.event_stream import Event
from turngate.client.gateway import Client, Token
from turngate.client.handlers import ToolResult
from turngate.client.server_tools import ServerTools
from turngate.client.session import Session
from turngate.protocol.errors import TurngateError
from turngate.protocol.models.settings import ModelSettings, NamedTool
from turngate.protocol.usage import Usage
from turngate.protocol.views import Feedback, File, MessagePage, Request, Tools, Turn, UsageGroup
from turngate.protocol.views import Session as SessionInfo
from turngate.protocol.views import UsageEntry as UsageRecord

__all__ = [
    "Client",
    "Event",
    "Feedback",
    "File",
    "MessagePage",
    "ModelSettings",
    "NamedTool",
    "Request",
    "ServerTools",
    "Session",
    "SessionInfo",
    "Token",
    "ToolError",
    "ToolResult",
    "Tools",
    "Turn",
    "TurnError",
    "TurngateError",
    "Usage",
    "UsageGroup",
    "UsageRecord",
]
