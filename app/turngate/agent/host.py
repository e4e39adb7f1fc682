"""What a turn asks of the gateway: the session's tools, approvals, and commits."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

from turngate.agent.recorder import Recorder
from turngate.protocol import events
from turngate.protocol.conversation.messages import ToolCallPart
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.schema.arguments import mismatch
from turngate.protocol.tools import Tool
from turngate.runtime.agent.requests import PendingRequests, PermissionReply, ToolReply
from turngate.runtime.agent.session import AgentSession, RuntimeContext

T = TypeVar("T")


class _OwnPermissionRequest(events.PermissionRequest, tag="permission_request", kw_only=True):
    args: Any
    takes_reason: bool
    parameters: JsonObject | None = None
    """The tool's schema, if the decision may edit the arguments."""


class HostRequests:
    def __init__(
        self, runtime: RuntimeContext, session: AgentSession, recorder: Recorder, *, commits: bool
    ) -> None:
        self.tools = {tool.advertised: tool for tool in session.tools}
        """All of the session's tools that this turn has been offered, by the names that a model sees."""
        self.handed_off = False
        """True from a handoff until the next model request. Its call stays open, though no tool runs."""
        self._runtime = runtime
        self._session = session
        self._always_allowed: set[str] = set()
        self._recorder = recorder
        self._commits = commits
        self._one_at_a_time = asyncio.Lock()
        self._waiting: dict[str, tuple[PendingRequests[Any], asyncio.Future[Any]]] = {}
        self._tool_requests: dict[str, str] = {}
        """The id of the request for each call that waits for a tool."""

    def offered(self) -> dict[str, Tool]:
        """The tools to offer a model now. They change during a turn, as pages open and close."""
        current = {tool.advertised: tool for tool in self._session.tools}
        self.tools |= current
        return current

    def find_tool(self, name: str) -> Tool | None:
        """By its advertised name, or else by its declared one."""
        known = self.tools | self.offered()
        return known.get(name) or next((tool for tool in known.values() if tool.name == name), None)

    async def run_tool(self, call: ToolCallPart) -> ToolReply:
        """Calls that may change something go one at a time, in the order asked."""
        if self.handed_off or not self._recorder.open_calls:
            # No model asked for this call, so the code that did would make it again in a new process.
            self._recorder.no_resume("turn")
        tool, args = self.find_tool(call.name), call.parse_arguments()
        if tool is None:
            answer = ToolReply(f"this session has no tool '{call.name}'", is_error=True)
        elif not isinstance(args, dict):
            answer = ToolReply(f"arguments for '{tool.name}' are not a valid JSON object", is_error=True)
        else:
            async with contextlib.nullcontext() if tool.capability == "read" else self._one_at_a_time:
                answer = await self._refusal(call, tool, args) or await self._request_tool(
                    call.id, tool, args
                )
        self._recorder.result(call.id, answer)
        return answer

    async def ask(
        self, call_id: str, name: str, args: Any, schema: JsonObject | None = None
    ) -> PermissionReply:
        """Ask for approval of the agent's own call. With a `schema`, the answer may edit its arguments."""
        return await self._request(
            self._runtime.permission_requests,
            lambda request_id: _OwnPermissionRequest(
                request_id,
                name,
                "run",
                None,
                "mcp",
                True,
                call_id,
                args=args,
                parameters=schema,
                takes_reason=True,
            ),
        )

    async def commit(self) -> None:
        """Wait until the gateway has stored all that the turn has reported, so that no crash can undo it."""
        if self._commits:
            await self._request(self._runtime.tool_requests, events.CommitRequest)

    async def forbid_resuming(self) -> None:
        """The model request that follows must not be made twice, or its answer cannot be carried on."""
        self._recorder.no_resume()
        await self.commit()

    async def commit_answer(self) -> None:
        """Have an answer stored before the agent checks it or runs its calls, so that no crash repeats that.

        There is no need if it only calls the session's tools, which the gateway never runs twice.
        """
        calls = self._recorder.open_calls.values()
        if not calls or any(call.name not in self.tools for call in calls):
            await self.commit()

    def withdraw(self, reason: events.CancelReason) -> set[str]:
        """Stop waiting for the gateway. Returns the ids of the calls that it was asked to run."""
        for request_id, (requests, answered) in self._waiting.items():
            answered.cancel()
            if requests.withdraw(request_id) and request_id in self._tool_requests.values():
                self._recorder.emit(events.ToolRequestCancelled(request_id, reason))
        return set(self._tool_requests)

    async def _refusal(self, call: ToolCallPart, tool: Tool, args: JsonObject) -> ToolReply | None:
        """A gateway does both of these checks itself. Another client of the RPC may leave them to us."""
        if self._session.needs_permission(tool) and tool.name not in self._always_allowed:
            answer = await self.ask(call.id, call.name, args)
            if answer.decision == "deny":
                return ToolReply(denial(call.name, answer), is_error=True)
            if answer.decision == "allow_always":
                self._always_allowed.add(tool.name)
        if not self._runtime.host_checks_arguments and (problem := mismatch(args, tool.parameters)):
            message = f"arguments for host tool '{tool.name}' do not match its schema: {problem}"
            return ToolReply(message, is_error=True)
        return None

    async def _request_tool(self, call_id: str, tool: Tool, args: JsonObject) -> ToolReply:
        def announce(request_id: str) -> events.Event:
            self._tool_requests[call_id] = request_id
            return events.ToolRequest(request_id, tool.name, args, None, call_id)

        def record(answer: ToolReply) -> None:
            """This is done at once, because an interrupt may come before the caller wakes."""
            self._recorder.result(call_id, answer)

        try:
            return await self._request(self._runtime.tool_requests, announce, record)
        except asyncio.CancelledError:
            # The agent has given up on this call, as at a timeout of its own. No client may run it now.
            if request_id := self._tool_requests.get(call_id):
                self._recorder.emit(events.ToolRequestCancelled(request_id, "aborted"))
            raise
        finally:
            self._tool_requests.pop(call_id, None)

    async def _request(
        self,
        requests: PendingRequests[T],
        announce: Callable[[str], events.Event],
        on_answer: Callable[[T], None] = lambda answer: None,
    ) -> T:
        if self._recorder.closed:
            raise asyncio.CancelledError
        answered: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        def deliver(answer: T) -> None:
            on_answer(answer)
            if not answered.done():
                answered.set_result(answer)

        request_id = requests.open(deliver)
        self._waiting[request_id] = requests, answered
        try:
            self._recorder.emit(announce(request_id))
            return await answered
        finally:
            del self._waiting[request_id]
            requests.withdraw(request_id)


def denial(name: str, answer: PermissionReply) -> str:
    """What the model is told of a call that was not approved."""
    return f"tool '{name}' denied by user" + (f": {answer.reason}" if answer.reason else "")
