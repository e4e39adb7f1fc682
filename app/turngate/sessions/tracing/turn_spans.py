"""One turn's `invoke_agent` span, with those of its subagents.

The span's ids are stored with the turn, and it is exported only when the turn ends. So a turn that a restart
or another node carries on is still one span, from its acceptance to its end.
"""

from opentelemetry.context import get_current

from turngate.drivers.base import DELTA_TAGS
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.log_events import TurnCompleted
from turngate.sessions.machine.config import Config
from turngate.sessions.machine.records import OpenTurn
from turngate.sessions.tracing import conventions
from turngate.sessions.tracing.agent_spans import AgentSpans
from turngate.sessions.tracing.tracer import W3C, Tracer, end, traceparent_of

_OWN_SPAN = "span"
"""The key of the turn's own `traceparent` in `OpenTurn.trace`, which also has the caller's headers."""


class TurnSpans:
    def __init__(
        self, tracer: Tracer, session_id: str, config: Config, turn: OpenTurn, *, is_new: bool
    ) -> None:
        self._tracer, self._session_id, self._config = tracer, session_id, config
        self._with_text = tracer.with_text and not config.ephemeral
        self._inputs: list[str] = []
        carrier = dict(turn.trace or {})
        if is_new:
            W3C.inject(carrier, get_current())
        attributes = {
            "gen_ai.agent.name": config.agent,
            "gen_ai.conversation.id": session_id,
            **conventions.model_attributes(config.model),
            "turngate.turn.id": turn.id,
            "turngate.runtime": config.runtime,
        }
        parent, earlier = W3C.extract(carrier), carrier.get(_OWN_SPAN)
        span = tracer.start(
            "invoke_agent", config.agent, parent, turn.accepted_at, attributes, same_as=earlier
        )
        turn.trace = carrier | {_OWN_SPAN: traceparent_of(span) or ""}
        self.main = AgentSpans(tracer, span, session_id, config.model, with_text=self._with_text)
        self.subagents: dict[str, AgentSpans] = {}
        """By run id."""

    def agent(self, run_id: object) -> AgentSpans:
        return self.subagents.get(str(run_id), self.main)

    def add_input(self, text: str) -> None:
        if self._with_text:
            self._inputs.append(conventions.cut(text))
            self.main.span.set_attribute("gen_ai.input.messages", conventions.input_messages(self._inputs))

    def event(self, event: JsonObject, now: float) -> None:
        kind, run_id = event.get("type"), str(event.get("run_id"))
        if kind == "subagent_start":
            # The model chose the name, so it counts as conversation text.
            name = conventions.cut(event.get("name")) if self._with_text else "subagent"
            attributes = {"gen_ai.agent.name": name, "gen_ai.conversation.id": self._session_id}
            attributes |= conventions.model_attributes(self._config.model)
            span = self._tracer.start("invoke_agent", name, self.main.context, now, attributes)
            self.subagents[run_id] = AgentSpans(
                self._tracer, span, self._session_id, self._config.model, with_text=self._with_text
            )
        elif kind == "subagent_end":
            self._end_subagent(run_id, now, "error" if event.get("error") else None)
        elif kind != "subagent":
            self.main.event(event, now)
        elif (agent := self.subagents.get(run_id)) and isinstance(inner := event.get("event"), dict):
            if inner.get("type") in DELTA_TAGS:
                agent.chunk(str(inner.get("text")) if inner["type"] == "token" else "", now)
            else:
                agent.event(inner, now)

    def end_children(self, now: float, error: str | None, finish_reason: str | None = None) -> None:
        for run_id in list(self.subagents):
            self._end_subagent(run_id, now, error or "interrupted")
        self.main.end_children(now, error, finish_reason)

    def end(self, ended: TurnCompleted, now: float) -> None:
        stop, finish = ended.stop_reason, ended.finish_reason or None
        self.end_children(now, None if stop == "completed" else stop, finish)
        attributes = {
            **conventions.usage_attributes(ended.usage),
            "gen_ai.response.finish_reasons": [str(finish or stop)],
            "turngate.turn.stop_reason": stop,
        }
        if self._with_text:
            answer = conventions.output_messages(self.main.answer, (), finish or stop)
            attributes["gen_ai.output.messages"] = answer
        detail = ended.error if self._with_text else None  # A provider's error may quote the conversation.
        end(self.main.span, now, attributes, "error" if stop == "error" else None, detail)

    def _end_subagent(self, run_id: str, now: float, error: str | None) -> None:
        if agent := self.subagents.pop(run_id, None):
            agent.end_children(now, error)
            end(agent.span, now, {}, error)
