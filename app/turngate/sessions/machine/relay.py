"""What one runtime says about one turn, on its way into the log. No I/O."""

from typing import TYPE_CHECKING

import msgspec

from turngate.drivers.base import DELTA_TAGS, Capabilities, RuntimeSession, StopReason
from turngate.protocol.content import Message
from turngate.protocol.jsonio import JsonObject, decode
from turngate.sessions.machine.meter import DELTA_OVERHEAD, Meter, reported
from turngate.sessions.machine.records import Ending, HistoryEdit, Memory, Turn

if TYPE_CHECKING:
    from turngate.sessions.machine.core import Core

_ERROR_FIELDS = {"error": "message", "retry": "reason", "subagent_end": "error"}
_PARSED = frozenset(
    (
        *("step", "turn_usage", "request_provenance", "messages_updated", *_ERROR_FIELDS),
        *("tool_request", "tool_request_cancelled", "permission_request"),
        *("subagent", "subagent_queued", "subagent_start"),
    )
)


class Relay:
    """The `TurnSink` of a turn's stay on one runtime. Once closed it ignores whatever still comes."""

    def __init__(self, core: "Core", turn: Turn, link: RuntimeSession, capabilities: Capabilities) -> None:
        self.link = link
        self.capabilities = capabilities
        self._core = core
        self._log = core.log
        self._turn = turn
        self._open = True
        self._delta_templates: dict[str, bytes] = {}
        self._meter = Meter()
        self._child_meters: dict[str, Meter] = {}
        self._round_seq = core.log.seq

    def close(self) -> None:
        self._open = False
        self._delta_templates.clear()
        for meter in (self._meter, *self._child_meters.values()):
            self._turn.estimate += meter.take()

    def event(self, tag: str, raw: bytes | msgspec.Raw) -> None:
        """Every token passes through here, so a delta is counted and logged without being parsed."""
        if template := self._delta_templates.get(tag):
            self._meter.answer_bytes += len(raw) - DELTA_OVERHEAD
            self._log.delta(template, raw)
            return
        if not self._open:
            return
        self._hear()
        if tag in _PARSED:
            self._parsed(decode(raw) | {"type": tag})
        elif tag in DELTA_TAGS:
            if not self._delta_templates and not self._turn.retries:
                self._core.watcher.observe("first_token", self._log.now() - self._turn.accepted_at)
            self._delta_templates[tag] = self._log.item_template(self._turn.id, tag)
            self.event(tag, raw)
        else:
            self._log.delta(self._log.item_template(self._turn.id, tag), raw)

    def history(self, messages: list[Message], replace: bool) -> None:
        if not self._open:
            return
        turn = self._turn
        for message in () if replace or not turn.heard else messages:
            if message.get("role") == "tool":
                self._core.calls.forget(str(message.get("tool_call_id")))
            elif message.get("role") == "user" and message.get("content") in turn.unread_steers:
                turn.unread_steers.remove(message["content"])
        self._hear()
        turn.history_seq = self._log.seq
        self._core.edit_history(HistoryEdit(turn.id, messages, replace))

    def rewind(self) -> None:
        if self._open:
            self._log.event("turn/rewound", turnId=self._turn.id, afterSeq=self._round_seq)

    def ended(self, stop_reason: StopReason, error: str | None = None, retryable: bool = False) -> None:
        if self._open:
            self._core.runtime_ended(Ending(stop_reason, error, retryable))

    def lost(self, reason: str) -> None:
        if self._open:
            self._core.runtime_lost(reason)

    def _hear(self) -> None:
        if not self._turn.heard:
            self._turn.heard = True
            can = self.capabilities
            memory: Memory = "history" if can.history else "files" if can.resume else "process"
            self._log.state.memory, self._log.state.recap_from = memory, None
            self._log.save_state()

    def _parsed(self, event: JsonObject) -> None:
        nested = event["type"] == "subagent" and isinstance(event.get("event"), dict)
        inner, wrapper = (event["event"], event) if nested else (event, None)
        tag = str(inner.get("type"))
        if tag in ("tool_request", "permission_request", "tool_request_cancelled"):
            self._request(tag, inner, wrapper)
            return
        if tag == "messages_updated":
            return
        if tag in _ERROR_FIELDS and isinstance(inner.get(field := _ERROR_FIELDS[tag]), str):
            inner[field] = self._core.redact(inner[field])
        if nested and tag not in _PARSED:
            self._log.delta(self._log.item_template(self._turn.id, "subagent"), msgspec.json.encode(event))
        else:
            self._log.item(self._turn.id, event)
        if wrapper:
            self._count(tag, inner, self._child_meters.setdefault(str(wrapper.get("run_id")), Meter()))
        else:
            self._follow(tag, event)
            self._count(tag, event, self._meter)

    def _request(self, tag: str, event: JsonObject, wrapper: JsonObject | None) -> None:
        calls, turn = self._core.calls, self._turn
        if turn.stopping:
            return  # the runtime cancels it when the interrupt arrives; no client may run it meanwhile
        if wrapper and tag == "tool_request":
            event.setdefault("run_id", wrapper.get("run_id"))
        if tag == "tool_request_cancelled":
            calls.withdrawn(str(event.get("reason")), runtime_id=str(event.get("request_id")))
        elif tag == "permission_request":
            turn.can_continue = False  # the runtime's own tool may run, and would run again
            calls.prompt_requested(event, wrapper)
        else:
            turn.in_tools = turn.in_tools or not event.get("run_id")
            calls.tool_requested(event)

    def _follow(self, tag: str, event: JsonObject) -> None:
        turn, run_id = self._turn, str(event.get("run_id"))
        if tag == "step":
            turn.round, turn.in_tools, self._round_seq = turn.round + 1, False, self._log.seq
            self._core.calls.forget()
            if not self.capabilities.history:
                turn.unread_steers.clear()  # with no history to watch, the driver answers for them
        elif tag in ("subagent_queued", "subagent_start") and run_id not in turn.subagents:
            turn.subagents.append(run_id)
        elif tag == "subagent_end" and run_id in turn.subagents:
            turn.subagents.remove(run_id)
            self._core.calls.withdrawn("interrupted", run_id=run_id)

    def _count(self, tag: str, event: JsonObject, meter: Meter) -> None:
        if tag in DELTA_TAGS:
            meter.answer_bytes += len(str(event.get("text") or event.get("delta") or ""))
        elif tag == "request_provenance" and isinstance(size := event.get("body_bytes"), int):
            meter.request_bytes = size
        elif tag == "turn_usage" and (usage := reported(event.get("usage"))).total_tokens:
            meter.take()
            self._turn.usage += usage
            self._log.touch()
        elif tag == "step":
            self._turn.estimate += meter.take()
            self._core.stepped()
