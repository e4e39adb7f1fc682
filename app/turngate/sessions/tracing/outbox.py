"""An `Outbox` that also makes spans of what it logs. While tracing is off, sessions have the plain one."""

from contextlib import suppress
from typing import Any

import msgspec

from turngate.drivers.base import DELTA_TAGS
from turngate.protocol import log_events
from turngate.protocol.conversation.parts import text_of
from turngate.protocol.jsonio import decode
from turngate.sessions.machine.outbox import Outbox
from turngate.sessions.machine.records import Call
from turngate.sessions.tracing.agent_spans import AgentSpans
from turngate.sessions.tracing.tracer import Tracer, traceparent_of
from turngate.sessions.tracing.turn_spans import TurnSpans

_PARSED_TAGS = ("tool_call", "tool_result", "subagent", "parked")


class TracedOutbox(Outbox):
    __slots__ = ("_tags", "_tracer", "_turns")

    def __init__(self, tracer: Tracer, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._tracer = tracer
        self._tags: dict[bytes, str] = {}
        """The tag of each template of the active turn."""
        self._turns = {
            turn.id: TurnSpans(tracer, self.session_id, self.config, turn, is_new=False)
            for turn in self.state.turns
        }
        for call in self.state.calls:
            if call.request_id:
                self._agent(call).requested(call, call.opened_at)

    @property
    def _active(self) -> TurnSpans:
        return self._turns[self.state.turns[0].id]

    def _agent(self, call: Call) -> AgentSpans:
        return self._active.agent(call.run_id)

    def traceparent(self, call: Call | None = None) -> str | None:
        if call is None:
            return traceparent_of(self._active.main.span)
        span = self._agent(call).tools.get(call.call_id)
        return traceparent_of(span) if span else None

    def close(self) -> None:
        for turn in self._turns.values():
            turn.end_children(self.now(), "moved")

    def item_template(self, turn_id: str, tag: str) -> bytes:
        template = super().item_template(turn_id, tag)
        if tag in DELTA_TAGS or tag in _PARSED_TAGS:
            self._tags[template] = tag
        return template

    def delta(self, template: bytes, event: Any) -> None:
        super().delta(template, event)
        if tag := self._tags.get(template):
            with suppress(ValueError, RecursionError):  # Deltas are logged unchecked.
                self._delta(tag, event)

    def _delta(self, tag: str, event: Any) -> None:
        if tag in DELTA_TAGS:
            wanted = tag == "token" and self._tracer.with_text
            self._active.main.chunk(str(decode(event).get("text")) if wanted else "", self.now())
        else:
            self._active.event(decode(event) | {"type": tag}, self.now())

    def event(self, event: log_events.LogEvent) -> None:
        super().event(event)
        if isinstance(event, log_events.TurnAccepted) and (turn := self.state.open_turn(event.turn_id)):
            spans = TurnSpans(self._tracer, self.session_id, self.config, turn, is_new=True)
            self._turns[turn.id] = spans
            spans.add_input(text_of(event.input))
        elif isinstance(event, log_events.TurnScoped) and event.turn_id in self._turns:
            self._turn_event(self._turns[event.turn_id], event, self.now())

    def _turn_event(self, spans: TurnSpans, event: log_events.TurnScoped, now: float) -> None:
        match event:
            case log_events.Item(event=item) if event.executor:
                if call := self.state.open_call(item.get("event", item)["request_id"]):
                    self._agent(call).requested(call, now)
                    self._mark(call, "requested")
            case log_events.Item(event=item):
                spans.event(item if isinstance(item, dict) else msgspec.to_builtins(item), now)
            case log_events.ToolClaimed() if call := self.state.open_call(event.request_id):
                self._mark(call, "claimed")
            case log_events.RequestResolved(answer=answer) if call := self.state.open_call(event.request_id):
                self._mark(call, (answer.decision if answer else None) or event.outcome)
            case log_events.TurnSteered():
                spans.add_input(event.input)
            case log_events.TurnStarted():
                spans.main.span.add_event("turn.started")
            case log_events.TurnResumed():
                spans.main.span.add_event("turn.resumed")
                spans.main.end_chat(now, "runtime_lost")
            case log_events.TurnCompleted():
                if self.state.turns[0].id == event.turn_id:
                    self._tags.clear()
                self._turns.pop(event.turn_id).end(event, now)

    def _mark(self, call: Call, what: str) -> None:
        if span := self._agent(call).tools.get(call.call_id):
            span.add_event(f"{'approval' if call.kind == 'permission' else 'tool'}.{what}")
