"""AG-UI's events. Each model round is one assistant message, and one more for its reasoning."""

from typing import Any, get_args

from turngate.api.adapters.agui.messages import content_of, history, message_id, result_message, turn_messages
from turngate.api.adapters.agui.tools import declare_tools
from turngate.api.adapters.bodies import AguiResume, AguiRun
from turngate.api.adapters.dialect import Dialect, Prompt, user_content
from turngate.api.adapters.events import agui_failure
from turngate.api.adapters.view import Kind, TextPart, ToolCallPart, TurnView, turn_of
from turngate.api.middleware.authorization import RequestContext
from turngate.protocol.content import as_parts
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject, encode
from turngate.sessions.machine.calls import Decision
from turngate.sessions.machine.records import Answer

_SPOKEN = ("user", "assistant", "tool", "reasoning")
_CONTENT = {"text": "TEXT_MESSAGE_CONTENT", "reasoning": "REASONING_MESSAGE_CONTENT"}
_DECISIONS: tuple[Decision, ...] = get_args(Decision)
_APPROVAL = {"type": "object", "properties": {"approved": {"type": "boolean"}}, "required": ["approved"]}


class Agui(Dialect):
    name = "ag-ui"

    def __init__(self, visit: RequestContext, run: AguiRun) -> None:
        super().__init__()
        self._visit = visit
        self._run = run
        self._ids = {"threadId": run.thread_id, "runId": run.run_id}
        self._turn_id = ""
        self._open: tuple[Kind, str] | None = None
        self._results = {message.tool_call_id: message for message in run.messages if message.role == "tool"}
        self._calls = {call.id for message in run.messages for call in message.tool_calls or ()}
        """The calls that the client has, like `_answered`."""
        self._answered = set(self._results)
        self._resume = {entry.interrupt_id: entry for entry in run.resume or ()}
        spoken = [message for message in run.messages if message.role in _SPOKEN]
        if spoken and spoken[-1].role == "user":
            context = "\n".join(f"{entry.description}: {entry.value}" for entry in run.context or ())
            self.prompt = Prompt(spoken[-1].id, user_content(content_of(spoken[-1])), context or None)
        # An application names its own tool messages, so those are known by their calls.
        for message in reversed(spoken):
            name = message.tool_call_id or message.id
            if message.role == "user" or turn_of(name):
                self.anchor = name
                break

    def result(self, use: ToolCallPart) -> Answer | None:
        if (message := self._results.get(use.id)) is None:
            return None
        content, error = content_of(message), message.error
        if error and content and content != error:
            return Answer([{"type": "text", "text": error}, *as_parts(content)], True)
        return Answer(error or content, bool(error))

    def decision(self, use: ToolCallPart) -> Decision | None:
        return _decision(self._resume[use.request_id]) if use.request_id in self._resume else None

    async def declare_tools(self) -> None:
        await declare_tools(self._visit, self._run.tools or [])

    async def begin(self, view: TurnView | None) -> None:
        self._emit("RUN_STARTED", **self._ids)
        self._turn_id = view.turn_id if view else ""
        turn = turn_messages(view, self._calls) if view else []
        if self.anchor is None:
            async with self._visit.reading():
                earlier = await history(self._visit.session, view)
        elif self._holds(turn):
            return
        else:
            earlier = [
                message.model_dump(by_alias=True, exclude_none=True)
                for message in self._run.messages
                if message.role == "user" or turn_of(message.tool_call_id or message.id) != self._turn_id
            ]
        self._emit("MESSAGES_SNAPSHOT", messages=earlier + turn)
        self._calls = _calls_in(turn)
        self._answered = {message.get("toolCallId") for message in turn}

    def say(self, said: TextPart) -> None:
        if not (text := said.read()):
            return
        name = message_id(self._turn_id, said.round, said.kind)
        if self._open != (said.kind, name):
            self._close()
            self._open = (said.kind, name)
            if said.kind == "text":
                self._emit("TEXT_MESSAGE_START", messageId=name, role="assistant")
            else:
                self._emit("REASONING_START", messageId=name)
                self._emit("REASONING_MESSAGE_START", messageId=name, role="reasoning")
        self._emit(_CONTENT[said.kind], messageId=name, delta=text)

    def update(self, use: ToolCallPart) -> None:
        if use.result and use.id not in self._answered:
            if use.id not in self._calls:
                self._call(use)
            message = result_message(use.id, use.result)
            self._emit("TOOL_CALL_RESULT", messageId=message.pop("id"), **message)

    def elsewhere(self, use: ToolCallPart) -> None:
        # An application may run any call that has no result, if it has a function of that name.
        if use.on_server and use.id not in self._calls:
            self._call(use)

    def hand_over(self, uses: list[ToolCallPart]) -> None:
        for use in uses:
            self._call(use)
        self._end({"type": "success", "pendingToolCallIds": [use.id for use in uses]})

    def ask(self, uses: list[ToolCallPart]) -> None:
        for use in uses:
            self.elsewhere(use)
        self._end({"type": "interrupt", "interrupts": [_interrupt(use) for use in uses]})

    def finish(self, ending: JsonObject | None) -> None:
        if ending is None:
            self._end({"type": "success"})
            return
        used = ending["usage"]
        usage = {
            "inputTokens": used["promptTokens"],
            "outputTokens": used["completionTokens"],
            "totalTokens": used["totalTokens"],
            "cachedInputTokens": used["cachedTokens"],
        }
        self._end({"type": "success" if ending["stopReason"] == "completed" else "cancelled"}, usage=[usage])

    def fail(self, message: str, code: str) -> None:
        self._close()
        self._out.append(agui_failure(message, code))

    def _holds(self, turn: list[JsonObject]) -> bool:
        """Whether the client has just this text of the turn, and all of these calls."""
        held = {
            message.id: message.content
            for message in self._run.messages
            if message.role in ("assistant", "reasoning") and turn_of(message.id) == self._turn_id
        }
        said = {message["id"]: message.get("content") for message in turn if message["role"] != "tool"}
        same_text = all((held.get(name) or None) == said.get(name) for name in held | said)
        return same_text and _calls_in(turn) <= self._calls

    def _call(self, use: ToolCallPart) -> None:
        self._close()
        self._calls.add(use.id)
        parent = message_id(self._turn_id, use.round)
        self._emit("TOOL_CALL_START", toolCallId=use.id, toolCallName=use.name, parentMessageId=parent)
        self._emit("TOOL_CALL_ARGS", toolCallId=use.id, delta=encode(use.args).decode())
        self._emit("TOOL_CALL_END", toolCallId=use.id)

    def _close(self) -> None:
        if self._open:
            (kind, name), self._open = self._open, None
            for event in (
                ("TEXT_MESSAGE_END",) if kind == "text" else ("REASONING_MESSAGE_END", "REASONING_END")
            ):
                self._emit(event, messageId=name)

    def _end(self, outcome: JsonObject, **more: Any) -> None:
        self._close()
        self._emit("RUN_FINISHED", **self._ids, outcome=outcome, **more)


def _calls_in(messages: list[JsonObject]) -> set[str]:
    return {call["id"] for message in messages for call in message.get("toolCalls", ())}


def _interrupt(use: ToolCallPart) -> JsonObject:
    """With no `expiresAt`: past it the client would refuse to run, and a late answer does no harm."""
    return {
        "id": use.request_id,
        "reason": "tool_call",
        "toolCallId": use.id,
        "message": f"Allow {use.name}?",
        "responseSchema": _APPROVAL,
        "metadata": {"toolName": use.name, "args": use.args},
    }


def _decision(entry: AguiResume) -> Decision:
    payload = entry.payload if isinstance(entry.payload, dict) else {"approved": entry.payload}
    if entry.status == "cancelled" or payload.get("approved") is False:
        return "deny"
    for decision in _DECISIONS:
        if payload.get("decision") == decision:
            return decision
    if payload.get("approved") is True:
        return "allow_once"
    raise TurngateError(
        "invalid_request", 'resume: payload must be {"approved": true} or {"approved": false}'
    )
