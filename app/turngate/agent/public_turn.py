"""The object that `current()` returns."""

from collections.abc import Awaitable, Callable
from types import MappingProxyType
from typing import Any

from turngate.agent.context import ToolError
from turngate.agent.host import HostRequests
from turngate.protocol.conversation.chat_form import standard_fields
from turngate.protocol.conversation.messages import AssistantMessage, Message, ToolCallPart, UserMessage
from turngate.protocol.conversation.parts import text_of
from turngate.protocol.ids import new_id
from turngate.protocol.jsonio import encode
from turngate.protocol.turn_options import SessionIdentity
from turngate.runtime.agent.requests import ToolReply


class PublicTurn:
    """Implements `context.Turn`, which documents each member."""

    def __init__(self, identity: SessionIdentity, history: list[Message], host: HostRequests) -> None:
        self.session_id = identity.id
        self.owner = identity.owner
        self.attributes = MappingProxyType(identity.attributes)
        last = max((i for i, message in enumerate(history) if isinstance(message, UserMessage)), default=0)
        self.input = text_of(history[last].content)
        self.run_tool: Callable[[ToolCallPart], Awaitable[ToolReply]] = host.run_tool
        self._earlier = history[:last]
        self._host = host

    @property
    def history(self) -> list[dict[str, Any]]:
        said = (m for m in self._earlier if not isinstance(m, AssistantMessage) or m.parts)
        return [standard_fields(message) for message in said]

    @property
    def tools(self) -> list[dict[str, Any]]:
        return [tool.spec()["function"] | {"name": tool.name} for tool in self._host.offered().values()]

    async def call(self, name: str, /, **args: Any) -> str:
        tool = self._host.find_tool(name)
        call = ToolCallPart(new_id("call"), tool.advertised if tool else name, encode(args).decode())
        answer = await self.run_tool(call)
        if answer.is_error:
            raise ToolError(text_of(answer.content))
        return text_of(answer.content)
