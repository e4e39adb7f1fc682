"""One agent's events in Oda's vocabulary. Oda has no deltas, so they are gathered into whole messages."""

import itertools
import time
from collections.abc import Callable

from turngate.protocol import events
from turngate.protocol.jsonio import JsonObject, encode
from turngate.runtime.agent.session import new_uuid
from turngate.runtime.transports.oda.blocks import text_block

Notify = Callable[[str, JsonObject], None]


def user_message(blocks: list[JsonObject], source: str = "user") -> JsonObject:
    return {"id": new_uuid(), "role": "user", "content": blocks, "source": {"kind": source}}


class SessionEvents:
    """Sends the `session.event` and `session.status` notifications of a session or of a subagent."""

    def __init__(self, session_id: str, notify: Notify) -> None:
        self.session_id = session_id
        self.last_answer: list[JsonObject] = []
        self.notify = notify
        self._seq = itertools.count()
        self._turn = self._step = 0
        self._compacting = False
        self._deltas: dict[str, list[str]] = {}
        """The reasoning and the text of the message under way, by type of block."""
        self._calls: list[JsonObject] = []
        self._usage: JsonObject = {}

    def send(self, kind: str, data: JsonObject) -> None:
        event = {"type": kind, "seq": next(self._seq), "time": time.time_ns() // 10**6, "data": data}
        self.notify("session.event", {"sessionId": self.session_id, "event": event})

    def status(self, status: str) -> None:
        self.notify("session.status", {"sessionId": self.session_id, "status": status})

    def inbox_changed(self, start: int, inserted: list[JsonObject], **more: object) -> None:
        self.send(
            "agent/inbox/spliced", {"target": "next-turn", "start": start, "inserted": inserted, **more}
        )

    def start_turn(self, prompt: JsonObject) -> None:
        self._turn, self._step = self._turn + 1, 0
        self.send("turn/start", {"turn": self._turn})
        self.inbox_changed(0, [], removedCount=1)
        self.send("user/message", prompt)

    def end_turn(self, reason: JsonObject) -> None:
        self.flush_message(interrupted=reason["kind"] in ("aborted", "error"))
        self._end_step()
        self.send("turn/end", {"turn": self._turn, "reason": reason})

    def translate(self, event: events.Event) -> None:
        match event:
            case events.Token(text):
                self._deltas.setdefault("text", []).append(text)
            case events.Reasoning(text):
                self._deltas.setdefault("reasoning", []).append(text)
            case events.ToolCall(call_id, name, args):
                self._calls.append({"id": call_id, "name": name, "arguments": encode(args).decode()})
            case events.TurnUsage(usage) if self._compacting:
                self._send_in_step("compaction/summary", usage=_usage(usage))
            case events.TurnUsage(usage):
                self._usage = {"usage": _usage(usage)}
            case events.Step(index):
                self.flush_message()
                self._end_step()
                self._step = index
                self._send_in_step("step/start")
            case events.ToolResult(call_id, content, is_error):
                self.flush_message()
                result = {"toolCallId": call_id, "content": [text_block(content)], "isError": is_error}
                self._send_in_step("tool/result", message={"id": new_uuid(), "role": "tool", **result})
            case events.Retry(attempt, max_attempts, delay_ms, reason):
                failure = {"code": "SERVER", "message": reason}
                self._send_in_step("assistant/attempt")
                self._send_in_step(
                    "llm/retry", retry=attempt, maxRetries=max_attempts - 1, delayMs=delay_ms, failure=failure
                )
            case events.Compaction("started", cause):
                self._compacting = True
                if cause == "context_overflow":
                    self._send_in_step("assistant/attempt")
                self._send_in_step("compaction/start")
            case events.Compaction(phase):
                self._compacting = False
                self._send_in_step("compaction/end", **({"error": "failed"} if phase == "failed" else {}))
            case events.Parked() | events.SubagentStart():
                self.flush_message()

    def flush_message(self, *, interrupted: bool = False) -> None:
        """Send what the model has said since the last message, if anything."""
        blocks = [{"type": kind, "text": "".join(pieces)} for kind, pieces in self._deltas.items()]
        blocks += [{"type": "tool-call", **call} for call in self._calls]
        if blocks or self._usage:
            message = {"id": new_uuid(), "role": "assistant", "content": blocks}
            cut = {"interrupted": True} if interrupted else {}
            self._send_in_step("assistant/message", message=message, **self._usage, **cut)
            self.last_answer = blocks
        for call in self._calls:
            self._send_in_step("tool/call", callId=call["id"], name=call["name"], arguments=call["arguments"])
        self._deltas, self._calls, self._usage, self._compacting = {}, [], {}, False

    def _end_step(self) -> None:
        if self._step:
            self._send_in_step("step/end")

    def _send_in_step(self, kind: str, **data: object) -> None:
        self.send(kind, {"turn": self._turn, "step": self._step, **data})


def _usage(usage: events.TokenUsage) -> JsonObject:
    """Oda's `inputTokens` leaves out the tokens that were read from the cache or written to it."""
    prompt, output = usage.prompt_tokens or 0, usage.completion_tokens or 0
    read, written = usage.cached_tokens or 0, usage.cache_write_tokens or 0
    return {
        "inputTokens": prompt - read - written,
        "outputTokens": output,
        "totalTokens": usage.total_tokens or prompt + output,
        "cacheReadTokens": read,
        "cacheWriteTokens": written,
    }
