"""The application's `ServerTools`, run in the gateway's own process. Each function is one toolset."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from turngate.protocol.errors import StartupError
from turngate.protocol.jsonio import encode
from turngate.protocol.tools import Answer, Tool, check_tools
from turngate.protocol.views import Request
from turngate.sessions.machine.records import Call
from turngate.sessions.toolsets import ToolContext
from turngate.settings import Settings
from turngate.settings.toolset_kinds import source_name
from turngate.tools.factory import ToolsetParts

if TYPE_CHECKING:
    from turngate.client import ServerTools, ToolResult
    from turngate.client.handlers import ToolHandler

_DRAIN_INTERVAL = 0.05


def check_function_names(settings: Settings, tools: "ServerTools | None") -> None:
    """Raises `StartupError` if a preset names a function that the application lacks."""
    known: Collection[str] = tools.handlers if tools else ()
    for preset, agent in settings.agents.items():
        for name in agent.server_tools:
            if name not in known:
                advice = "give tools=… to create_app, and name that app in the command, as MODULE:NAME"
                hint = f"there is: {', '.join(known)}" if known else advice
                raise StartupError(f"agents.{preset}.server_tools: no tool '{name}' ({hint})")


def function_toolsets(parts: ToolsetParts) -> "dict[str, FunctionToolset]":
    return parts.functions.toolsets


class Functions:
    def __init__(self, tools: "ServerTools | None") -> None:
        self.toolsets: dict[str, FunctionToolset] = {}
        self._running: set[asyncio.Task[ToolResult]] = set()
        if tools:
            slots = asyncio.Semaphore(tools.concurrency)
            for declared in check_tools(tools.declarations):
                tool = replace(declared, source=source_name("app", declared.name))
                self.toolsets[tool.name] = FunctionToolset(
                    tool, tools.handlers[tool.name], slots, self._running
                )

    def as_served(self, tool: Tool) -> Tool:
        """A `server` tool with a function's name is that function's, and needs the approval that it needs."""
        source = source_name("app", tool.name)
        if tool.executor != "server" or tool.source not in (None, source) or tool.name not in self.toolsets:
            return tool
        needed = self.toolsets[tool.name].tool.approval
        approval = needed if needed and tool.approval != "always" else tool.approval
        return replace(tool, source=source, approval=approval)

    async def drain(self, deadline: float, hurry: Callable[[], bool]) -> None:
        """Sessions wait for their own calls. This waits for those whose turn was interrupted."""
        while self._running and time.monotonic() < deadline and not hurry():
            await asyncio.wait(self._running, timeout=_DRAIN_INTERVAL)
        for task in self._running:
            task.cancel()


class FunctionToolset:
    def __init__(
        self,
        tool: Tool,
        handler: "ToolHandler",
        slots: asyncio.Semaphore,
        running: "set[asyncio.Task[ToolResult]]",
    ) -> None:
        self.tool = tool
        self._handler = handler
        self._slots = slots
        self._running = running

    def tools(self, context: ToolContext) -> list[Tool]:
        return [self.tool]

    async def prepare(self, context: ToolContext, call: Call) -> Callable[[], Awaitable[Answer]]:
        """A call waits for its slot before it is claimed, so a restart leaves it free to run."""
        request = msgspec.json.decode(encode(context.request), type=Request)
        caller = asyncio.current_task()
        assert caller is not None

        def release(task: "asyncio.Task[ToolResult]") -> None:
            self._running.discard(task)
            self._slots.release()

        async def run() -> Answer:
            task = asyncio.create_task(self._handler.run(request))
            self._running.add(task)
            caller.remove_done_callback(release)
            task.add_done_callback(release)
            # An interrupt must not stop a function halfway through its changes.
            result = await (task if call.read else asyncio.shield(task))
            # `Session.respond` checks the content, and turns it into parts.
            return Answer(result.content, result.is_error, result.details, result.context)  # type: ignore[arg-type]

        await self._slots.acquire()
        caller.add_done_callback(release)
        return run

    async def refresh(self, context: ToolContext) -> None:
        pass

    def start(self) -> None:
        pass

    async def close(self) -> None:
        pass
