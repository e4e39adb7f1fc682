"""The `chat` and `execute_tool` spans of one agent, made from the events that every runtime reports."""

from dataclasses import dataclass, field

from opentelemetry.trace import Span, set_span_in_context

from turngate.protocol.jsonio import JsonObject
from turngate.protocol.tools import reportable_name
from turngate.protocol.usage import Usage
from turngate.sessions.machine.meter import reported_usage
from turngate.sessions.machine.records import Call
from turngate.sessions.machine.retry_cause import retry_cause
from turngate.sessions.tracing import conventions
from turngate.sessions.tracing.conventions import MAX_TEXT_LENGTH, cut
from turngate.sessions.tracing.tracer import SpanAttributes, Tracer, end


@dataclass
class _Chat:
    """One model request with its retries. Its span stays open until the answer's calls are known."""

    span: Span
    began_at: float
    identified: bool = False
    answered_at: float | None = None
    first_chunk: float | None = None
    failure: str | None = None
    usage: Usage | None = None
    text: str = ""
    calls: list[JsonObject] = field(default_factory=list)


class AgentSpans:
    """The main agent of a turn, or one subagent. `span` is its `invoke_agent`."""

    def __init__(self, tracer: Tracer, span: Span, session_id: str, model: str, *, with_text: bool) -> None:
        self.span = span
        self.context = set_span_in_context(span)
        self.answer = ""
        """The text of its latest answer, if text is wanted."""
        self.tools: dict[str, Span] = {}
        """By call id."""
        self._tracer = tracer
        self._common = {"gen_ai.conversation.id": session_id}
        self._model = model
        self._with_text = with_text
        self._chat: _Chat | None = None
        self._announced: dict[str, tuple[JsonObject, float]] = {}
        """Calls with no request to a client yet: they wait for an earlier call, or are the runtime's own."""

    def chunk(self, text: str, now: float) -> None:
        if chat := self._chat:
            chat.first_chunk = chat.first_chunk or now - chat.began_at
            chat.answered_at = chat.failure = None
            if self._with_text and len(chat.text) < MAX_TEXT_LENGTH:
                chat.text += text

    def event(self, event: JsonObject, now: float) -> None:
        chat = self._chat
        match event.get("type"):
            case "step":
                self._start_chat(now)
            case "request_provenance":
                if chat is None or chat.identified:  # A fallback model, or a request for a summary.
                    chat = self._start_chat(now)
                chat.identified = True
                chat.span.update_name(f"chat {event.get('model')}")
                model = f"{event.get('provider')}/{event.get('model')}"
                chat.span.set_attributes(conventions.model_attributes(model))
            case "retry" if chat:
                chat.failure = retry_cause(str(event.get("reason")))
                chat.span.add_event("retry", {"error.type": chat.failure})
            case "turn_usage" if chat:
                chat.usage = (chat.usage or Usage()) + reported_usage(event.get("usage"))
                chat.answered_at = chat.answered_at or now
            case "tool_call":
                self._call_announced(event, now)
            case "parked":
                self.end_chat(now)
            case "tool_result":
                self._call_ended(event, now)

    def requested(self, call: Call, now: float) -> None:
        """A call's span begins with its first request, so it covers the wait for approval."""
        if self._chat and (self._chat.usage or self._chat.identified):  # Otherwise its usage may yet come.
            self.end_chat(now)
        self._announced.pop(call.call_id, None)
        if call.call_id not in self.tools:
            self._start_tool(call.call_id, call.reported_name, now)
        executor = "runtime" if call.own_prompt else call.executor
        self.tools[call.call_id].set_attribute("turngate.tool.executor", executor)
        if self._with_text:
            self.tools[call.call_id].set_attribute("gen_ai.tool.call.arguments", cut(call.args))

    def end_chat(self, now: float, error: str | None = None, finish_reason: str | None = None) -> None:
        """`error` counts only if the answer is not whole."""
        chat, self._chat = self._chat, None
        if chat is None:
            return
        error = None if chat.answered_at else error or chat.failure
        reason = "error" if error else finish_reason or ("tool_call" if chat.calls else "stop")
        attributes = {
            **conventions.usage_attributes(chat.usage or Usage()),
            "gen_ai.response.finish_reasons": [reason],
            "gen_ai.response.time_to_first_chunk": chat.first_chunk,
        }
        if self._with_text:
            self.answer = chat.text
            attributes["gen_ai.output.messages"] = conventions.output_messages(chat.text, chat.calls, reason)
        end(chat.span, chat.answered_at or now, attributes, error)

    def end_children(self, now: float, error: str | None, finish_reason: str | None = None) -> None:
        self.end_chat(now, error, finish_reason)
        while self.tools:
            end(self.tools.popitem()[1], now, {}, error or "interrupted")

    def _start_chat(self, now: float) -> _Chat:
        self.end_chat(now)
        attributes = self._common | conventions.model_attributes(self._model)
        span = self._tracer.start("chat", attributes["gen_ai.request.model"], self.context, now, attributes)
        self._chat = _Chat(span, now)
        return self._chat

    def _start_tool(self, call_id: str, name: str, at: float) -> None:
        attributes = self._common | {"gen_ai.tool.name": name, "gen_ai.tool.call.id": call_id}
        self.tools[call_id] = self._tracer.start("execute_tool", name, self.context, at, attributes)

    def _call_announced(self, event: JsonObject, now: float) -> None:
        call_id, arguments = str(event.get("id")), cut(event.get("args")) if self._with_text else None
        call = {"type": "tool_call", "id": call_id, "name": event.get("name"), "arguments": arguments}
        self._announced[call_id] = call, now
        if chat := self._chat:
            chat.calls.append(call)
            chat.answered_at = chat.answered_at or now

    def _call_ended(self, event: JsonObject, now: float) -> None:
        call_id = str(event.get("id"))
        attributes: SpanAttributes = {}
        if (announced := self._announced.pop(call_id, None)) and call_id not in self.tools:
            call, at = announced
            self._start_tool(call_id, reportable_name(str(call["name"])), at)
            attributes = {
                "turngate.tool.executor": "runtime",
                "gen_ai.tool.call.arguments": call["arguments"],
            }
        if span := self.tools.pop(call_id, None):
            result = {"gen_ai.tool.call.result": cut(event.get("content")) if self._with_text else None}
            end(span, now, {**attributes, **result}, "tool_error" if event.get("is_error") else None)
