"""One Oda agent's events in Jan's vocabulary.

Only what is named here passes: Oda's own events also carry the system prompt and the server's paths.
"""

from collections.abc import Callable
from dataclasses import dataclass

from turngate.protocol.edits import same_arguments
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject, parse

_TEXT_TAGS = {"text": "token", "reasoning": "reasoning"}
_DELTA_TAGS = {"text-delta": "token", "reasoning-delta": "reasoning"}
_TRANSIENT_FAILURES = frozenset({"EMPTY_RESPONSE", "RATE_LIMIT", "SERVER", "TIMEOUT", "TRANSPORT"})


@dataclass(frozen=True)
class Failure:
    message: str
    retryable: bool = False


class Translator:
    """Translates the events of the top-level agent, or of one subagent, during one gateway turn."""

    def __init__(self, emit: Callable[[JsonObject], None], rewind: Callable[[], None] | None) -> None:
        """Without `rewind`, streamed text could not be taken back, so only whole messages are emitted."""
        self._emit = emit
        self._rewind = rewind
        self.step = 0
        self._streamed = False
        self._attempt_failed = False
        self._started_calls: set[str] = set()
        self._written: dict[str, list[str]] = {}
        """By call id, the pieces of its arguments as the model wrote them."""
        self._usage: JsonObject | None = None
        self._stop_reason = "stop"
        self.failure: Failure | None = None
        self.details: dict[str, JsonObject] = {}
        """By call id: the `details` of a host tool's answer, kept until Oda reports its result."""

    def delta(self, chunk: JsonObject) -> None:
        if chunk["type"] not in _DELTA_TAGS:
            self._written.setdefault(chunk["id"], []).append(chunk["argumentsDelta"])
        if self._rewind is None:
            return
        self._streamed = True
        if tag := _DELTA_TAGS.get(chunk["type"]):
            if chunk["text"]:
                self._emit({"type": tag, "text": chunk["text"]})
            return
        self._start_call(chunk["id"], chunk.get("name", ""))
        if chunk["argumentsDelta"]:
            self._emit({"type": "tool_call_args_delta", "id": chunk["id"], "delta": chunk["argumentsDelta"]})

    def event(self, kind: str, data: JsonObject) -> None:
        match kind:
            case "step/start":
                self.step += 1
                self._begin_attempt()
                self._emit({"type": "step", "index": self.step, "max": 0})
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

    def exact_arguments(self, call_id: str, reported: object) -> object:
        """Oda reads arguments in JavaScript, which rounds large integers. The model's own text has them."""
        written = _arguments("".join(self._written.get(call_id, ())))
        return written if same_arguments(reported, written) else reported

    def done(self) -> JsonObject:
        return {"type": "done", "stop_reason": self._stop_reason, "usage": self._usage}

    def _begin_attempt(self) -> None:
        self._streamed = self._attempt_failed = False
        self._started_calls.clear()
        self._written.clear()

    def _compaction(self, phase: str) -> None:
        reason = "context_overflow" if self._attempt_failed else "preflight"
        self._emit({"type": "compaction", "phase": phase, "reason": reason})

    def _count(self, data: JsonObject) -> None:
        self._usage = _usage(data.get("usage", {}))
        if self._usage:
            self._emit({"type": "turn_usage", "usage": self._usage})

    def _start_call(self, call_id: str, name: str) -> None:
        if call_id not in self._started_calls:
            self._started_calls.add(call_id)
            self._emit({"type": "tool_call_started", "id": call_id, "name": name})

    def _message(self, data: JsonObject) -> None:
        blocks = data["message"]["content"]
        if self._rewind is None:
            for block in blocks:
                if (tag := _TEXT_TAGS.get(block["type"])) and block["text"]:
                    self._emit({"type": tag, "text": block["text"]})
        self._attempt_failed = False
        self._count(data)
        for block in blocks:
            if block["type"] == "tool-call" and not data.get("interrupted"):
                self._start_call(block["id"], block["name"])
                args = self.exact_arguments(block["id"], _arguments(block["arguments"]))
                self._emit({"type": "tool_call", "id": block["id"], "name": block["name"], "args": args})

    def _result(self, message: JsonObject) -> None:
        call_id, is_error = message["toolCallId"], message.get("isError", False)
        texts = [block["text"] for block in message["content"] if block["type"] == "text"]
        content = "\n".join(texts) if texts else "(image)"
        if is_error:
            content = "ERROR: " + content.removeprefix("Error: ")
        self._emit({"type": "tool_result", "id": call_id, "content": content, "is_error": is_error})
        if (details := self.details.pop(call_id, None)) is not None:
            self._emit({"type": "tool_details", "id": call_id, "details": details})

    def _retry(self, data: JsonObject) -> None:
        if self._streamed and self._rewind:
            self._rewind()
        self._begin_attempt()
        self._emit(
            {
                "type": "retry",
                "attempt": data["retry"],
                "max_attempts": data["maxRetries"],
                "delay_ms": round(data["delayMs"]),
                "reason": data["failure"]["message"],
            }
        )

    def _turn_end(self, reason: JsonObject) -> None:
        match reason["kind"]:
            case "completed":
                self._stop_reason = "stop"
            case "max-tokens":
                self._stop_reason = "length"
            case "error":
                error = reason["error"]
                transient = error["code"] in _TRANSIENT_FAILURES
                self.failure = self.failure or Failure(error["message"], transient)
            case "aborted":
                cause = reason.get("reason") or {}
                why = ": ".join(str(cause[key]) for key in ("kind", "reason") if cause.get(key)) or "unknown"
                self.failure = self.failure or Failure(f"the runtime aborted the turn ({why})")
            case other:
                self.failure = self.failure or Failure(f"the runtime ended the turn as '{other}'")


def _usage(counts: JsonObject) -> JsonObject | None:
    """Oda counts cached input apart, and gives zeros where the provider gave nothing."""
    cached, written = counts.get("cacheReadTokens", 0), counts.get("cacheWriteTokens", 0)
    prompt, completion = counts.get("inputTokens", 0) + cached + written, counts.get("outputTokens", 0)
    if not prompt and not completion:
        return None
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
        "cached_tokens": cached,
        "cache_write_tokens": written,
    }


def _arguments(text: str) -> object:
    try:
        return parse(text.encode() or b"{}")
    except TurngateError:
        return None
