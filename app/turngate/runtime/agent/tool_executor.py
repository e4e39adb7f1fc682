"""Runs an agent's tool calls: the permission, the check of the arguments, the request, and the result."""

import asyncio
from collections.abc import Callable, Container, Sequence
from typing import Any

import msgspec

from turngate.protocol import events
from turngate.protocol.conversation.messages import ToolCallPart
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.schema.arguments import mismatch
from turngate.protocol.tools import Tool
from turngate.runtime.agent.conversation import Conversation
from turngate.runtime.agent.requests import NOT_RUN, PermissionReply, ToolReply
from turngate.runtime.agent.session import TurnContext
from turngate.runtime.providers.sanitize import UNANSWERED


class LocalTool(msgspec.Struct, frozen=True):
    """A tool that the runtime itself runs, at once."""

    spec: JsonObject
    run: Callable[[JsonObject], ToolReply]


class _Call(msgspec.Struct):
    id: str
    name: str
    args: Any
    request_id: str | None = None


class ToolExecutor:
    def __init__(
        self,
        context: TurnContext,
        conversation: Conversation,
        local_tools: Sequence[LocalTool],
        emit: events.Emit,
        run_id: str | None,
    ) -> None:
        self._context = context
        self._conversation = conversation
        self._host: dict[str, Tool] = {}
        self._local = {tool.spec["function"]["name"]: tool for tool in local_tools}
        self._offered: Sequence[Tool] | None = None
        self._specs: list[JsonObject] = []
        self._emit = emit
        self._run_id = run_id
        self._open: list[_Call] = []
        self._answers: asyncio.Queue[tuple[_Call, ToolReply]] = asyncio.Queue()
        """Holds at most one answer for each open call."""
        self._permission_id: str | None = None

    def specs(self, host_tools: Sequence[Tool]) -> list[JsonObject]:
        """What a model is offered: the local tools, and these."""
        if host_tools is not self._offered:  # Each spec decodes a schema, so they are kept between rounds.
            self._offered = host_tools
            self._specs = [tool.spec for tool in self._local.values()] + [tool.spec() for tool in host_tools]
        return self._specs

    def allow(self, host_tools: Sequence[Tool]) -> None:
        """Set the host's tools that this round's calls may use."""
        self._host = {tool.advertised: tool for tool in host_tools}

    @property
    def has_calls(self) -> bool:
        return bool(self._open)

    def accept(self, calls: Sequence[ToolCallPart], *, announce: Container[str] | None = None) -> None:
        """Take a round's calls. Each will get exactly one result, from `run` or `fail_open_calls`.

        `announce` has the ids of those that get a `tool_call` event, if not all do.
        """
        self._open = [_Call(call.id, call.name, call.parse_arguments()) for call in calls]
        for call in self._open:
            if announce is None or call.id in announce:
                self._emit(events.ToolCall(call.id, call.name, call.args))

    async def run(self) -> None:
        """Calls that may change something go one at a time, in order; then the reads, side by side."""
        reads = [call for call in self._open if self._is_read(call)]
        for call in [call for call in self._open if not self._is_read(call)]:
            await self._begin(call)
            self._finish(*await self._answers.get())
        for call in reads:
            await self._begin(call)
        for _ in reads:
            self._finish(*await self._answers.get())

    def record_answers(self) -> None:
        """Record the answers that were accepted but that `run` has not yet come to."""
        while not self._answers.empty():
            self._finish(*self._answers.get_nowait())

    def withdraw(self) -> list[str]:
        """Withdraw whatever waits for the host, and give the ids of the tool requests."""
        runtime = self._context.runtime
        if self._permission_id:
            runtime.permission_requests.withdraw(self._permission_id)
        asked = [call.request_id for call in self._open if call.request_id]
        return [request_id for request_id in asked if runtime.tool_requests.withdraw(request_id)]

    def fail_open_calls(self) -> None:
        for call in list(self._open):
            self._finish(call, ToolReply(UNANSWERED if call.request_id else NOT_RUN, is_error=True))

    def _is_read(self, call: _Call) -> bool:
        return call.name in self._host and self._host[call.name].capability == "read"

    async def _begin(self, call: _Call) -> None:
        def deliver(answer: ToolReply) -> None:
            self._answers.put_nowait((call, answer))

        if refusal := await self._refusal(call):
            deliver(ToolReply(refusal, is_error=True))
        elif call.name in self._local:
            deliver(self._local[call.name].run(call.args))
        else:
            call.request_id = self._context.runtime.tool_requests.open(deliver)
            name = self._host[call.name].name
            self._context.emit(
                events.ToolRequest(call.request_id, name, call.args, self._run_id, self._id(call))
            )

    async def _refusal(self, call: _Call) -> str | None:
        tool = self._host.get(call.name)
        if tool is None and call.name not in self._local:
            return (
                f"unknown tool '{call.name}'; available: {', '.join([*self._local, *self._host]) or 'none'}"
            )
        subject = f"arguments for host tool '{tool.name}'" if tool else f"arguments for '{call.name}'"
        if not isinstance(call.args, dict):
            return f"{subject} are not a valid JSON object"
        if tool and self._context.session.needs_permission(tool) and not await self._permitted(call):
            return f"tool '{call.name}' denied by user"
        if tool and self._context.runtime.host_checks_arguments:
            return None
        schema = tool.parameters if tool else self._local[call.name].spec["function"]["parameters"]
        problem = mismatch(call.args, schema)
        return problem and f"{subject} do not match its schema: {problem}"

    async def _permitted(self, call: _Call) -> bool:
        if call.name in self._context.always_allowed:
            return True
        decided: asyncio.Future[PermissionReply] = asyncio.get_running_loop().create_future()
        self._permission_id = request_id = self._context.runtime.permission_requests.open(decided.set_result)
        self._emit(events.PermissionRequest(request_id, call.name, "run", None, "mcp", True, self._id(call)))
        decision = (await decided).decision
        if decision == "allow_always":
            self._context.always_allowed.add(call.name)
        return decision != "deny"

    def _id(self, call: _Call) -> str | None:
        return None if self._context.runtime.strict else call.id

    def _finish(self, call: _Call, answer: ToolReply) -> None:
        if answer.args is not None:
            self._conversation.edit_call(call.id, answer.args)
        self._open = [other for other in self._open if other is not call]
        if answer.context is not None:
            self._context.conversation.new_context = answer.context
        answer.report(call.id, self._conversation.record, self._emit)
