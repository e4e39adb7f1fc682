"""The state that a process, a session and a turn each share among their parts."""

import uuid
from typing import Literal

import msgspec

from turngate.protocol.conversation.messages import Message
from turngate.protocol.events import Emit
from turngate.protocol.models.provider_config import ProviderSet
from turngate.protocol.models.routing import DEMO_MODEL
from turngate.protocol.tools import Tool
from turngate.protocol.turn_options import TurnOptions
from turngate.runtime.agent.conversation import Conversation
from turngate.runtime.agent.request_log import RequestLog
from turngate.runtime.agent.requests import PendingRequests, PermissionReply, ToolReply
from turngate.runtime.config import RuntimeConfig
from turngate.runtime.providers.base import Backpressure, Endpoint
from turngate.runtime.providers.client import ModelClient

DEFAULT_SYSTEM_PROMPT = (
    "You are a helpful assistant. Answer clearly and accurately, and say so when you do not know. "
    "Use the tools you are given, if any, when they help."
)

PermissionMode = Literal["none", "actuators", "all_but_reads"]
"""Which host tools need a permission first."""


def new_uuid() -> str:
    return str(uuid.uuid4())


class RuntimeContext:
    """What the sessions of one process share. `strict` leaves out everything that Jan does not do."""

    def __init__(self, config: RuntimeConfig, *, strict: bool = False) -> None:
        self.config = config
        self.strict = strict
        self.host_checks_arguments = False
        """Set for a gateway. It keeps users' schemas, which can be slow to check, out of this process."""
        self.models = ModelClient()
        self.tool_requests: PendingRequests[ToolReply] = PendingRequests("host", "host tool")
        self.permission_requests: PendingRequests[PermissionReply] = PendingRequests("perm", "permission")

    def configure(self, provider_set: ProviderSet) -> None:
        self.config.provider_set = provider_set
        if provider_set.default_model != DEMO_MODEL:
            self.models.http()  # Loading it now keeps the first turn from waiting for it.


class AgentSession(msgspec.Struct):
    model: str
    tools: list[Tool]
    subagents: bool
    permissions: PermissionMode
    system_prompt: str = DEFAULT_SYSTEM_PROMPT
    history: list[Message] = []
    """Without the system prompt. A message is never changed once it is here, so forks share them."""
    max_steps: int = 0
    """The most model rounds in one turn of the main agent. 0 means no limit."""
    max_subagent_steps: int = 0
    endpoint: Endpoint | None = None
    """If set, it is used in place of what the configuration says of `model`."""
    request_log: RequestLog | None = None
    """Set if the host keeps the body of each model request."""
    turns: int = 0
    id: str = msgspec.field(default_factory=new_uuid)

    def needs_permission(self, tool: Tool) -> bool:
        if self.permissions == "actuators":
            return tool.capability == "actuator"
        return self.permissions == "all_but_reads" and tool.capability != "read"


class TurnContext(msgspec.Struct):
    """What the main agent and the subagents of one turn share."""

    runtime: RuntimeContext
    session: AgentSession
    emit: Emit
    """Emits an event as it is, without the wrapper that a subagent's own events get."""
    backpressure: Backpressure
    options: TurnOptions
    conversation: Conversation
    """The main agent's."""
    rounds: int = 0
    always_allowed: set[str] = set()
