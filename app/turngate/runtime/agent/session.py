"""What lasts longer than a turn: the process's engine, and each session's options and history."""

import uuid
from dataclasses import dataclass, field
from typing import Literal, Self

from turngate.protocol.content import Message
from turngate.protocol.events import Emit
from turngate.protocol.tools import Tool
from turngate.runtime.agent.requests import Answer, Decision, Pending
from turngate.runtime.config import RuntimeConfig
from turngate.runtime.providers.base import Pace
from turngate.runtime.providers.models import Models

DEFAULT_SYSTEM_PROMPT = (
    "You are a helpful assistant. Answer clearly and accurately, and say so when you do not know. "
    "Use the tools you are given, if any, when they help."
)

Gate = Literal["none", "actuators", "all_but_reads"]
"""Which host tools need a permission first."""


def new_uuid() -> str:
    return str(uuid.uuid4())


class Engine:
    """What the sessions of one process share. `strict` leaves out everything that Jan does not do."""

    def __init__(self, config: RuntimeConfig, *, strict: bool = False) -> None:
        self.config = config
        self.strict = strict
        self.models = Models()
        self.tool_requests: Pending[Answer] = Pending("host", "host tool")
        self.permission_requests: Pending[Decision] = Pending("perm", "permission")

    async def __aenter__(self) -> Self:
        if self.config.has_providers:
            self.models.client()  # now, while no turn waits for it
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.models.close()


@dataclass
class Session:
    model: str
    tools: list[Tool]
    subagents: bool
    gate: Gate
    system_prompt: str = DEFAULT_SYSTEM_PROMPT
    history: list[Message] = field(default_factory=list)
    """Without the system prompt. A message is never changed once it is here, so forks share them."""
    max_steps: int = 0
    turns: int = 0
    id: str = field(default_factory=new_uuid)

    def needs_permission(self, tool: Tool) -> bool:
        if self.gate == "actuators":
            return tool.capability == "actuator"
        return self.gate == "all_but_reads" and tool.capability != "read"


@dataclass(frozen=True)
class Scope:
    """What the main agent and the subagents of one turn share."""

    engine: Engine
    session: Session
    emit: Emit
    """Reports at the top level, also for a subagent."""
    pace: Pace
    always_allowed: set[str] = field(default_factory=set)
