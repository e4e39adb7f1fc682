"""The interface of every source of tools that the gateway runs itself, such as an MCP server."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from turngate.protocol.tools import Tool
from turngate.protocol.views import ServerRequest
from turngate.sessions.machine.records import Answer, Call


@dataclass(frozen=True)
class ToolContext:
    """For whom tools are listed or run."""

    owner: str | None
    attributes: Mapping[str, str]
    request: ServerRequest | None = None
    """Only for a call."""


class ToolError(Exception):
    """A call got no result. The model reads the text, unless the call may have changed something."""

    def __init__(self, reason: str, *, may_have_run: bool = False) -> None:
        super().__init__(reason)
        self.may_have_run = may_have_run


class Toolset(Protocol):
    """The gateway knows each by a name, which is also the `source` of its tools."""

    async def refresh(self, context: ToolContext) -> None:
        """Bring `tools` up to date before a turn starts. It takes a bounded time, and does not raise."""

    def tools(self, context: ToolContext) -> list[Tool] | None:
        """The tools as last known, or None if this node has yet to find out. It must be quick."""

    async def prepare(self, context: ToolContext, call: Call) -> Callable[[], Awaitable[Answer]]:
        """Do what may be repeated, such as connecting, and return the function that runs the call.

        That function is called once the claim is stored, and cancelled if the request is resolved another
        way. Both may raise `ToolError`.
        """

    def start(self) -> None: ...

    async def close(self) -> None: ...
