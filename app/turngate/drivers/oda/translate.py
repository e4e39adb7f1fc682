"""One Oda agent's events in Jan's vocabulary.

Only what is named here passes: Oda's own events also carry the system prompt and the server's paths.
"""

from collections.abc import Callable
from typing import Any, Literal

from turngate.drivers.translated_turn import TurnFailure
from turngate.protocol import events
from turngate.protocol.conversation.messages import ERROR_PREFIX
from turngate.protocol.edits import same_arguments
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject, parse

_TEXT_EVENTS: dict[str, Callable[[str], events.TurnEvent]] = {
    "text": events.Token,
    "text-delta": events.Token,
    "reasoning": events.Reasoning,
    "reasoning-delta": events.Reasoning,
}
_TRANSIENT_FAILURES = frozenset({"EMPTY_RESPONSE", "RATE_LIMIT", "SERVER", "TIMEOUT", "TRANSPORT"})


class _Usage(events.TokenUsage, omit_defaults=True):
    """Leaves out `reasoning_tokens`, which Oda does not report."""


class Translator:
    """Translates the events of the top-level agent, or of one subagent, during one gateway turn."""

    def __init__(self, emit: Callable[[events.TurnEvent], None], rewind: Callable[[], None] | None) -> None:
        """Without `rewind`, streamed text could not be taken back, so only whole messages are emitted."""
        self._emit = emit
        self._rewind = rewind
        self.step = 0
        self._streamed = False
        self._attempt_failed = False
        self._started_calls: set[str] = set()
        self._written: dict[str, list[str]] = {}
        """By call id, the pieces of its arguments as the model wrote them."""
        self._usage: _Usage | None = None
        self._stop_reason = "stop"
        self.failure: TurnFailure | None = None
        self.details: dict[str, JsonObject] = {}
        """By call id: the `details` of a host tool's answer, kept until Oda reports its result."""

    def delta(self, chunk: JsonObject) -> None:
        if chunk["type"] not in _TEXT_EVENTS:
            self._written.setdefault(chunk["id"], []).append(chunk["argumentsDelta"])
        if self._rewind is None:
            return
        self._streamed = True
        if event_type := _TEXT_EVENTS.get(chunk["type"]):
            if chunk["text"]:
                self._emit(event_type(chunk["text"]))
            return
        self._start_call(chunk["id"], chunk.get("name", ""))
        if chunk["argumentsDelta"]:
            self._emit(events.ToolCallArgsDelta(chunk["id"], chunk["argumentsDelta"]))

    def event(self, kind: str, data: JsonObject) -> None:
        match kind:
            case "step/start":
                self.step += 1
                self._begin_attempt()
                self._emit(events.Step(self.step, 0))
            case "assistant/message":
                self._message(data)
            case "tool/result":
                self._result(data["message"])
            case "assistant/attempt":
                self._attempt_failed = True
            case "compaction/start":
                self._compaction("started")
            case "compaction/summary":
                self._count(data)
            case "compaction/end":
                self._compaction("failed" if "error" in data else "finished")
            case "llm/retry":
                self._retry(data)
            case "turn/end":
                self._turn_end(data["reason"])

    def exact_arguments(self, call_id: str, reported: Any) -> Any:
        """Oda reads arguments in JavaScript, which rounds large integers. The model's own text has them."""
        written = _arguments("".join(self._written.get(call_id, ())))
        return written if same_arguments(reported, written) else reported

    def done(self) -> events.Done:
        return events.Done(self._stop_reason, self._usage)

    def _begin_attempt(self) -> None:
        self._streamed = self._attempt_failed = False
        self._started_calls.clear()
        self._written.clear()

    def _compaction(self, phase: Literal["started", "finished", "failed"]) -> None:
        self._emit(events.Compaction(phase, "context_overflow" if self._attempt_failed else "preflight"))

    def _count(self, data: JsonObject) -> None:
        self._usage = _usage(data.get("usage", {}))
        if self._usage:
            self._emit(events.TurnUsage(self._usage))

    def _start_call(self, call_id: str, name: str) -> None:
        if call_id not in self._started_calls:
            self._started_calls.add(call_id)
            self._emit(events.ToolCallStarted(call_id, name))

    def _message(self, data: JsonObject) -> None:
        blocks = data["message"]["content"]
        if self._rewind is None:
            for block in blocks:
                if (event_type := _TEXT_EVENTS.get(block["type"])) and block["text"]:
                    self._emit(event_type(block["text"]))
        self._attempt_failed = False
        self._count(data)
        for block in blocks:
            if block["type"] == "tool-call" and not data.get("interrupted"):
                self._start_call(block["id"], block["name"])
                args = self.exact_arguments(block["id"], _arguments(block["arguments"]))
                self._emit(events.ToolCall(block["id"], block["name"], args))

    def _result(self, message: JsonObject) -> None:
        call_id, is_error = message["toolCallId"], message.get("isError", False)
        texts = [block["text"] for block in message["content"] if block["type"] == "text"]
        content = "\n".join(texts) if texts else "(image)"
        if is_error:
            content = ERROR_PREFIX + content.removeprefix("Error: ")
        self._emit(events.ToolResult(call_id, content, is_error))
        if (details := self.details.pop(call_id, None)) is not None:
            self._emit(events.ToolDetails(call_id, details))

    def _retry(self, data: JsonObject) -> None:
        if self._streamed and self._rewind:
            self._rewind()
        self._begin_attempt()
        delay, reason = round(data["delayMs"]), data["failure"]["message"]
        self._emit(events.Retry(data["retry"], data["maxRetries"], delay, reason))

    def _turn_end(self, reason: JsonObject) -> None:
        match reason["kind"]:
            case "completed":
                self._stop_reason = "stop"
            case "max-tokens":
                self._stop_reason = "length"
            case "error":
                error = reason["error"]
                transient = error["code"] in _TRANSIENT_FAILURES
                self.failure = self.failure or TurnFailure(error["message"], transient)
            case "aborted":
                cause = reason.get("reason") or {}
                why = ": ".join(str(cause[key]) for key in ("kind", "reason") if cause.get(key)) or "unknown"
                self.failure = self.failure or TurnFailure(f"the runtime aborted the turn ({why})")
            case other:
                self.failure = self.failure or TurnFailure(f"the runtime ended the turn as '{other}'")


def _usage(counts: JsonObject) -> _Usage | None:
    """Oda counts cached input apart, and gives zeros where the provider gave nothing."""
    cached, written = counts.get("cacheReadTokens", 0), counts.get("cacheWriteTokens", 0)
    prompt, completion = counts.get("inputTokens", 0) + cached + written, counts.get("outputTokens", 0)
    if not prompt and not completion:
        return None
    return _Usage(prompt, completion, prompt + completion, cached, written)


def _arguments(text: str) -> object:
    try:
        return parse(text.encode() or b"{}")
    except TurngateError:
        return None
