"""AG-UI's events. Each model round is one assistant message, and one more for its reasoning."""

from typing import Any

from turngate.api.adapters.agui.messages import (
    HISTORY_BYTES,
    NOTE_ROLE,
    STEER,
    content_of,
    history,
    message_id,
    result_message,
    turn_messages,
)
from turngate.api.adapters.base import (
    TOO_LARGE,
    Adapter,
    is_trimmed,
    page_declaration,
    read_decision,
    split_prompts,
)
from turngate.api.adapters.request_models import AguiMessage, AguiRun
from turngate.api.adapters.sse_events import agui_failure
from turngate.api.context import RequestContext
from turngate.protocol.conversation.parts import TextPart, as_parts
from turngate.protocol.conversation.reducer import TurnReducer
from turngate.protocol.conversation.transcript import LoggedCall, StreamedText, TextKind, ToolOutput
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import turn_id_in
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.log_events import RequestAnswer, TurnCompleted
from turngate.sessions.commands.posted_messages import Post

_CHAT_ROLES = ("user", "assistant", "tool", "reasoning")
_CONTENT = {"text": "TEXT_MESSAGE_CONTENT", "reasoning": "REASONING_MESSAGE_CONTENT"}
_CLOSING = {"text": ["TEXT_MESSAGE_END"], "reasoning": ["REASONING_MESSAGE_END", "REASONING_END"]}
_APPROVAL = {
    "type": "object",
    "properties": {
        "approved": {"type": "boolean"},
        "editedArgs": {"type": "object"},
        "reason": {"type": "string"},
    },
    "required": ["approved"],
}
_RESULT = {"type": "object", "properties": {"result": {}, "error": {"type": "string"}}}


class AguiAdapter(Adapter):
    name = "ag-ui"

    def __init__(self, context: RequestContext, run: AguiRun) -> None:
        super().__init__()
        self._context = context
        self._run = run
        self._ids = {"threadId": run.thread_id, "runId": run.run_id}
        self._turn_id = ""
        self._open_message: tuple[TextKind, str] | None = None
        self._results = {message.tool_call_id: message for message in run.messages if message.role == "tool"}
        # These two hold the ids of the calls that the client has, and of those whose result it has.
        self._sent_calls = {call.id for message in run.messages for call in message.tool_calls or ()}
        self._sent_results = set(self._results)
        self._resume = {entry.interrupt_id: entry for entry in run.resume or ()}
        self.context = "\n".join(f"{entry.description}: {entry.value}" for entry in run.context or ()) or None
        self.tools = [
            page_declaration(tool.name, tool.description, tool.parameters, tool.metadata or {})
            for tool in run.tools or ()
        ]
        self._read_messages(run)

    def _read_messages(self, run: AguiRun) -> None:
        posted = list(filter(_is_of_conversation, run.messages))
        earlier, prompts = split_prompts(posted, _is_prompt, content_of)
        if prompts:
            props = run.forwarded_props
            regenerate = isinstance(props, dict) and props.get("regenerate") is True
            # A run that answers an interrupt belongs to the turn that raised it.
            run_id = None if any(each.status == "resolved" for each in run.resume or ()) else run.run_id
            earlier_ids = [message.traceable_id for message in earlier]
            self.post = Post(self.name, prompts, earlier_ids, self.context, regenerate, run_id)
        anchors = (each for each in reversed(posted) if each.role == "user" or turn_id_in(each.traceable_id))
        self.anchor_id = next((message.traceable_id for message in anchors), None)

    def posted_output(self, call: LoggedCall) -> ToolOutput | None:
        if (message := self._results.get(call.id)) is None:
            entry = self._resume.get(call.request_id)
            return _resumed_output(entry.payload) if entry and entry.status == "resolved" else None
        if is_trimmed(message):
            return TOO_LARGE
        content, error = content_of(message), message.error
        if error and content and content != error:
            return ToolOutput([TextPart(error), *as_parts(content)], True)
        return ToolOutput(error or content, bool(error))

    def gives_up(self, call: LoggedCall) -> bool:
        return (entry := self._resume.get(call.request_id)) is not None and entry.status == "cancelled"

    def posted_decision(self, call: LoggedCall) -> RequestAnswer | None:
        if (entry := self._resume.get(call.request_id)) is None:
            return None
        payload = entry.payload if isinstance(entry.payload, dict) else {"approved": entry.payload}
        approved, named = payload.get("approved"), payload.get("decision")
        if entry.status == "cancelled" or approved is False or named == "deny":
            return read_decision("deny", reason=payload.get("reason"))
        if approved is not True and named not in ("allow_once", "allow_always"):
            detail = 'resume: payload must be {"approved": true} or {"approved": false}'
            raise TurngateError("invalid_request", detail)
        args = payload.get("args") if payload.get("editedArgs") is None else payload["editedArgs"]
        return read_decision(
            "allow_always" if named == "allow_always" else "allow_once", args, payload.get("reason")
        )

    async def start(self, turn: TurnReducer | None) -> None:
        self._emit("RUN_STARTED", **self._ids)
        self._turn_id = turn.turn_id if turn else ""
        messages = turn_messages(turn, self._sent_calls) if turn else []
        if self.anchor_id is not None and self._client_has(messages):
            return
        earlier = [
            message.model_dump(by_alias=True, exclude_none=True)
            for message in self._run.messages
            if message.role in ("user", NOTE_ROLE) or turn_id_in(message.traceable_id) != self._turn_id
        ]
        if self.anchor_id is None or is_trimmed(earlier) or len(encode(earlier)) > HISTORY_BYTES:
            async with self._context.reading():
                earlier = await history(self._context.session, turn)
        self._emit("MESSAGES_SNAPSHOT", messages=earlier + messages)
        self._sent_calls = {call["id"] for call in _calls_in(messages)}
        self._sent_results = {message.get("toolCallId") for message in messages}

    def on_text(self, part: StreamedText) -> None:
        if not (text := part.take()):
            return
        name = message_id(self._turn_id, part.round, part.kind)
        if self._open_message != (part.kind, name):
            self._close_message()
            self._open_message = (part.kind, name)
            if part.kind == "text":
                self._emit("TEXT_MESSAGE_START", messageId=name, role="assistant")
            else:
                self._emit("REASONING_START", messageId=name)
                self._emit("REASONING_MESSAGE_START", messageId=name, role="reasoning")
        self._emit(_CONTENT[part.kind], messageId=name, delta=text)

    def on_call(self, call: LoggedCall) -> None:
        if call.output and call.id not in self._sent_results:
            if call.id not in self._sent_calls:
                self._emit_call(call)
            message = result_message(call.id, call.output)
            self._emit("TOOL_CALL_RESULT", messageId=message.pop("id"), **message)

    def on_running_elsewhere(self, call: LoggedCall) -> None:
        # An application may run any call that has no result, if it has a function of that name.
        page_may_run = not call.on_server or any(tool.name == call.name for tool in self._run.tools or ())
        if not page_may_run and call.id not in self._sent_calls:
            self._emit_call(call)

    def request_calls(self, calls: list[LoggedCall]) -> None:
        for call in calls:
            self._emit_call(call)
        self._end({"type": "success", "pendingToolCallIds": [call.id for call in calls]})

    def await_results(self, calls: list[LoggedCall]) -> None:
        # A framework runs any new call that has no result, so a page that lacks one is only asked about it.
        asked = [_result_interrupt(call) for call in calls if call.id not in self._sent_calls]
        self._end({"type": "interrupt", "interrupts": asked} if asked else {"type": "success"})

    def request_approvals(self, calls: list[LoggedCall]) -> None:
        for call in calls:  # Only calls that the page cannot run are shown before they are approved.
            self.on_running_elsewhere(call)
        self._end({"type": "interrupt", "interrupts": [_approval_interrupt(call) for call in calls]})

    def finish(self, ending: TurnCompleted | None) -> None:
        if ending is None:
            self._end({"type": "success"})
            return
        used = ending.usage
        usage = {
            "inputTokens": used.prompt_tokens,
            "outputTokens": used.completion_tokens,
            "totalTokens": used.total_tokens,
            "cachedInputTokens": used.cached_tokens,
            "reasoningTokens": used.reasoning_tokens,
            "cacheWriteInputTokens": used.cache_write_tokens,
        }
        result = {"finishReason": ending.finish_reason or None, "finishDetail": ending.finish_detail or None}
        outcome = "success" if ending.stop_reason == "completed" else "cancelled"
        self._end({"type": outcome}, usage=[usage], result=result)

    def fail(self, message: str, code: str) -> None:
        self._close_message()
        self._buffer.append(agui_failure(message, code))

    def _client_has(self, messages: list[JsonObject]) -> bool:
        """Whether the client has exactly this text of the turn, and these calls with these arguments."""
        held = {
            message.id: message.content
            for message in self._run.messages
            if message.role in ("assistant", "reasoning") and turn_id_in(message.id) == self._turn_id
        }
        logged = {message["id"]: message.get("content") for message in messages if message["role"] != "tool"}
        same_text = all((held.get(name) or None) == logged.get(name) for name in held | logged)
        posted = {
            call.id: call.function and call.function.arguments
            for message in self._run.messages
            for call in message.tool_calls or ()
        }
        return same_text and all(
            call["id"] in posted and posted[call["id"]] in (None, call["function"]["arguments"])
            for call in _calls_in(messages)
        )

    def _emit_call(self, call: LoggedCall) -> None:
        self._close_message()
        self._sent_calls.add(call.id)
        parent = message_id(self._turn_id, call.round)
        self._emit("TOOL_CALL_START", toolCallId=call.id, toolCallName=call.name, parentMessageId=parent)
        self._emit("TOOL_CALL_ARGS", toolCallId=call.id, delta=encode(call.args).decode())
        self._emit("TOOL_CALL_END", toolCallId=call.id)

    def _close_message(self) -> None:
        if self._open_message:
            (kind, name), self._open_message = self._open_message, None
            for event in _CLOSING[kind]:
                self._emit(event, messageId=name)

    def _end(self, outcome: JsonObject, **more: Any) -> None:
        self._close_message()
        self._emit("RUN_FINISHED", **self._ids, outcome=outcome, **more)


def _is_of_conversation(message: AguiMessage) -> bool:
    """An application's own instructions are not, but the notes that the gateway sent are."""
    return message.role in _CHAT_ROLES or (message.role == NOTE_ROLE and bool(turn_id_in(message.id)))


def _is_prompt(message: AguiMessage) -> bool:
    return message.role == "user" and not (turn_id_in(message.id) and message.id.endswith(STEER))


def _calls_in(messages: list[JsonObject]) -> list[JsonObject]:
    return [call for message in messages for call in message.get("toolCalls", ())]


def _resumed_output(payload: Any) -> ToolOutput:
    match payload:
        case {"error": str(error)} if error:
            return ToolOutput(error, True)
        case {"result": result}:
            return ToolOutput(result if isinstance(result, str) else encode(result).decode(), False)
    raise TurngateError("invalid_request", 'resume: payload must be {"result": …} or {"error": "…"}')


def _result_interrupt(call: LoggedCall) -> JsonObject:
    return {
        "id": call.request_id,
        "reason": "input_required",
        "message": f"{call.name} was begun by an earlier page. What was its result?",
        "responseSchema": _RESULT,
        "metadata": {"toolName": call.name, "args": call.args},
    }


def _approval_interrupt(call: LoggedCall) -> JsonObject:
    """It has no `expiresAt`, because the client refuses to run after that time. A late answer is ignored."""
    return {
        "id": call.request_id,
        "reason": "tool_call",
        "toolCallId": call.id,
        "message": f"Allow {call.name}?",
        "responseSchema": _APPROVAL,
        "metadata": {"toolName": call.name, "args": call.args},
    }
