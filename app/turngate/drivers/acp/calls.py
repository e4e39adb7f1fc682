"""One turn's tool calls as events.

A call of a host tool is logged from its MCP request, which alone always has the name and the arguments. What
the agent says of it over ACP is dropped. A call of the agent's own tools is logged from those updates.
"""

import asyncio
import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from acp import schema

from turngate.drivers.acp import content
from turngate.drivers.acp.process import AgentProcess, to_json
from turngate.drivers.acp.tool_server import SERVER_NAME
from turngate.protocol import events, log_events
from turngate.protocol.conversation.messages import ERROR_PREFIX
from turngate.protocol.conversation.parts import text_of
from turngate.protocol.ids import new_id
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.tools import Answer, Tool
from turngate.rpc.peer import RequestId

ANNOUNCEMENT_WAIT = 15.0
"""The most seconds that an MCP request waits for `AcpCalls.announced`."""
MAX_CALLS = 4096
"""Of one turn: its own calls and plans, its host calls, and its permission requests, each counted apart."""
MAX_HELD_BYTES = 64 * 1024 * 1024
"""The most that the gateway holds of what the agent has said about one turn's calls."""

_HOST_TOOL = re.compile(
    rf"(?:mcp[_.]+)?{SERVER_NAME}(?:_{{1,2}}|[./]|: )([\w-]+)|([\w-]+) \({SERVER_NAME} MCP Server\).*",
    re.DOTALL,
)
"""The ways in which agents name a tool of our MCP server."""
_STOPPED = "the turn ended before this call did. It may have run in part."

Update = schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate


class _PermissionRequest(log_events.CallRequest, tag="permission_request", kw_only=True):
    capability: str
    offers_always: bool


@dataclass
class _AgentCall:
    state: schema.ToolCallUpdate
    first_title: str
    is_host: bool
    id: str = ""
    """Set once it is logged. An agent's own ids may repeat, and may be of any length."""
    args: JsonObject | None = None
    output: str = ""
    """What a command has printed, from an agent that sends that in pieces."""
    denied: bool = False
    ended: bool = False
    sizes: dict[str, int] = field(default_factory=dict)
    """The bytes of each field that is held until it ends."""


class AcpCalls:
    def __init__(self, process: AgentProcess, emit: Callable[[events.Event], None]) -> None:
        self._process, self._emit = process, emit
        self._agent_calls: dict[str, _AgentCall] = {}
        self.announced = asyncio.Event()
        """Set once the agent has told of a call of the model's latest answer, and so has sent its text.

        An MCP request does not come through the pipe, and could otherwise overtake that text.
        """
        self._host_calls: dict[str, asyncio.Future[Answer]] = {}
        self._permissions: dict[str, tuple[RequestId, list[schema.PermissionOption], _AgentCall]] = {}
        self._own_call_count = self._permission_count = self._host_call_count = self._held_bytes = 0

    @property
    def passed_limit(self) -> str | None:
        if max(self._own_call_count, self._permission_count) > MAX_CALLS:
            return f"the agent made more than {MAX_CALLS} tool calls in one turn"
        if self._held_bytes > MAX_HELD_BYTES:
            return f"the agent's open tool calls are over {MAX_HELD_BYTES} bytes"
        return None

    @property
    def _running(self) -> bool:
        return self._process.tools.run_call == self.run_host_tool

    # The host's tools

    async def run_host_tool(self, tool: Tool, arguments: JsonObject) -> Answer:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.announced.wait(), ANNOUNCEMENT_WAIT)
        if not self._running:
            return Answer("the turn has ended", True)
        if self._host_call_count >= MAX_CALLS:
            return Answer(f"one turn may make at most {MAX_CALLS} tool calls", True)
        call_id = new_id("call")
        self._host_call_count += 1
        result = self._host_calls[call_id] = asyncio.Future[Answer]()
        self._emit(events.ToolCall(call_id, tool.advertised, arguments))
        self._emit(log_events.ToolRequested(call_id, call_id, tool.name, arguments))
        try:
            return await result
        finally:
            if self._host_calls.pop(call_id, None) and self._running:
                self._emit(events.ToolRequestCancelled(call_id, "aborted"))
                self._report(call_id, "the agent stopped waiting for this call. It may have run.", True)

    def respond_tool(self, call_id: str, answer: Answer) -> None:
        if result := self._host_calls.pop(call_id, None):
            self._report(call_id, text_of(answer.content), answer.is_error, answer.details)
            if not result.done():
                result.set_result(answer)

    # The agent's own tools

    def on_update(self, update: Update) -> None:
        call = self._merge(update)
        status = call.state.status
        # Without `builtins`, a call that is refused may still quote a file of the gateway's.
        if call.is_host or call.ended or not self._process.builtins:
            return
        if status not in ("in_progress", "completed", "failed"):
            return
        if status == "in_progress":
            # An agent may say this before it asks for permission, and only its request has the diff.
            if call.state.raw_input and content.name_of(call.state, "") != "edit":
                self._log(call)
            return
        self._log(call)
        call.ended, diffs = True, content.diffs_of(call.state, self._process.session_cwd)
        details = {"diffs": diffs} if diffs and diffs != (call.args or {}).get("diffs") else None
        result = content.result_of(call.state, call.output) or ("it was not approved." if call.denied else "")
        self._report(call.id, result, status == "failed" or call.denied, details)
        call.state, call.args, call.output = schema.ToolCallUpdate(tool_call_id=update.tool_call_id), None, ""
        self._held_bytes -= sum(call.sizes.values())

    def on_plan(self, plan: schema.AgentPlanUpdate) -> None:
        call_id = new_id("call")
        self._own_call_count += 1
        args = {"title": "Plan", "entries": [to_json(entry) for entry in plan.entries]}
        self._emit(events.ToolCall(call_id, "todo", args))
        self._report(call_id, "", False)

    def on_permission(self, request_id: RequestId, request: schema.RequestPermissionRequest) -> None:
        call, key = self._merge(request.tool_call), str(self._permission_count)
        self._permission_count += 1
        self._held_bytes += sum(len(option.model_dump_json()) for option in request.options)
        self._permissions[key] = request_id, request.options, call
        # The gateway asks about a host tool itself, when the call arrives.
        if call.is_host or not self._process.builtins:
            self.respond_permission(key, allowed=call.is_host)
            return
        self._log(call)
        name = content.name_of(call.state, call.first_title)
        args = content.arguments_of(call.state, self._process.session_cwd)
        self._emit(_PermissionRequest(key, call.id, name, args, capability="run", offers_always=True))

    def respond_permission(self, key: str, *, allowed: bool) -> None:
        """The agent is never told to allow a tool always, because it could not be made to forget that."""
        if found := self._permissions.pop(key, None):
            request_id, options, call = found
            call.denied = not allowed
            wanted = "allow_once" if allowed else "reject_once"
            option = next((it for it in options if it.kind == wanted), None)
            self._process.answer_permission(request_id, option)

    # The end of the turn

    def cancel_permissions(self) -> None:
        while self._permissions:
            request_id, _, call = self._permissions.popitem()[1]
            call.denied = True
            self._process.answer_permission(request_id, None)

    def end(self) -> None:
        self.cancel_permissions()
        while self._host_calls:
            self._host_calls.popitem()[1].cancel()
        for call in self._agent_calls.values():
            if call.id and not call.ended:
                self._report(call.id, "it was not approved." if call.denied else _STOPPED, True)

    def _merge(self, update: Update) -> _AgentCall:
        call = self._agent_calls.get(update.tool_call_id)
        if call is None or (call.ended and isinstance(update, schema.ToolCallStart)):
            state = schema.ToolCallUpdate(tool_call_id=update.tool_call_id)
            call = _AgentCall(state, update.title or "", self._is_host(update))
            self._agent_calls[update.tool_call_id] = call
            self._own_call_count += 1
            self._held_bytes += len(update.tool_call_id) + len(call.first_title)
            self.announced.set()
        if not (call.is_host or call.ended):
            sizes = {name: len(encode(value)) for name, value in to_json(update).items() if value}
            self._held_bytes += sum(size - call.sizes.get(name, 0) for name, size in sizes.items())
            call.sizes |= sizes
            call.output = content.with_output(call.output, update.field_meta or {})
            changes = {name: getattr(update, name) for name in schema.ToolCallUpdate.model_fields}
            call.state = call.state.model_copy(update={key: it for key, it in changes.items() if it})
        return call

    def _is_host(self, update: Update) -> bool:
        """A title is often a command or a path, which must not pass for a host tool and skip approval."""
        given = update.raw_input if isinstance(update.raw_input, dict) else {}
        is_mcp = given.get("server") == SERVER_NAME and given.keys() <= {"server", "tool", "arguments"}
        if not is_mcp and update.kind not in (None, "other"):
            return False
        names = (update.name or "", update.title or "", update.tool_call_id.rpartition("__")[0])
        found = filter(None, map(_HOST_TOOL.fullmatch, names))
        return any((name[1] or name[2]) in self._process.tools.by_name for name in found)

    def _log(self, call: _AgentCall) -> None:
        if not call.id:
            call.id, call.args = new_id("call"), content.arguments_of(call.state, self._process.session_cwd)
            self._emit(events.ToolCall(call.id, content.name_of(call.state, call.first_title), call.args))

    def _report(self, call_id: str, text: str, is_error: bool, details: JsonObject | None = None) -> None:
        self._emit(events.ToolResult(call_id, ERROR_PREFIX * is_error + text, is_error))
        if details:
            self._emit(events.ToolDetails(call_id, details))
