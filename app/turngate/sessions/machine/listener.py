"""Turns a runtime's reports about one turn into log events and steps of the state machine. No I/O."""

from collections.abc import Callable
from functools import partial

import msgspec

from turngate.drivers.base import DELTA_TAGS
from turngate.protocol.events import CommitRequest, NoResume, OutputCheck
from turngate.protocol.jsonio import JsonObject, decode, encode
from turngate.protocol.log_events import FinishReason, Item, StopReason, TurnRewound
from turngate.protocol.models.requests import ModelRequestSent
from turngate.protocol.tools import Answer
from turngate.sessions.machine import records
from turngate.sessions.machine.effects import (
    CheckOutput,
    ConfirmCommit,
    ReportRetry,
    ReportTiming,
    SendResult,
)
from turngate.sessions.machine.meter import DELTA_OVERHEAD, Meter, reported_usage, request_tokens
from turngate.sessions.machine.records import Ending
from turngate.sessions.machine.retry_cause import retry_cause
from turngate.sessions.machine.sent_files import SentFiles
from turngate.sessions.machine.turn_records import HistoryEdit
from turngate.sessions.machine.turns import SessionMachine

_ERROR_FIELDS = {"error": "message", "retry": "reason", "subagent_end": "error", "done": "detail"}
"""The fields that may quote a provider's error, from which secrets are removed."""
_FINISH_REASONS: dict[str, FinishReason] = {
    "stop": "stop",
    "tool_calls": "stop",
    "length": "length",
    "budget_exceeded": "length",
    "content_filter": "content_filter",
}
"""By the `stop_reason` of a `done` event. Any other word becomes the detail of an unknown reason."""
_MAX_DETAIL_LENGTH = 2000
_REQUEST_TAGS = ("tool_request", "tool_request_cancelled", "permission_request")
_PARSED_TAGS = frozenset(
    (
        *("step", "turn_usage", "request_provenance", "messages_updated", *_ERROR_FIELDS, *_REQUEST_TAGS),
        *("subagent", "subagent_plan", "subagent_queued", "subagent_start"),
    )
)
"""The events that change the state. Any other is logged as the bytes that came."""


class RuntimeListener:
    """The `TurnSink` of the machine's current attempt. Once that is over, it ignores whatever still comes."""

    def __init__(
        self, machine: SessionMachine, run_effects: Callable[[], None], sent_files: SentFiles
    ) -> None:
        assert machine.attempt is not None
        self._machine = machine
        self._run_effects = run_effects
        self._sent_files = sent_files
        self._attempt = machine.attempt
        self._turn = machine.state.turns[0]
        self._log = machine.log
        self._delta_templates = machine.attempt.delta_templates
        self._meter = machine.attempt.meters[None]
        # A resumed answer began in another process, and a rewind takes back that part too.
        self._round_seq = self._turn.history_seq if self._turn.answering else machine.log.seq
        self._finish: tuple[FinishReason | None, str | None] = None, None
        self._proxied = False
        """Whether the model proxy counts this attempt's steps and tokens, in place of the runtime."""

    def event(self, tag: str, raw: bytes | msgspec.Raw) -> None:
        """Every token passes through here, so a delta is counted and logged without being parsed."""
        if template := self._delta_templates.get(tag):
            self._meter.answer_bytes += len(raw) - DELTA_OVERHEAD
            self._log.delta(template, raw)
            return
        if not self._current:
            return
        self._machine.input_acknowledged()
        if tag in _PARSED_TAGS:
            self._parsed(decode(raw) | {"type": tag})
        elif tag in DELTA_TAGS:
            if tag == "token" and self._turn.retries:
                self._turn.retries = 0
                self._log.save_state()
            if not self._delta_templates and self._attempt.is_first:
                self._log.effects.append(
                    ReportTiming("first_token", self._log.now() - self._turn.accepted_at)
                )
            self._delta_templates[tag] = self._log.item_template(self._turn.id, tag)
            self.event(tag, raw)
        elif tag == "model_request_sent":
            self._keep_request(msgspec.json.decode(raw, type=ModelRequestSent))
        elif tag == "commit_request":
            request_id = msgspec.json.decode(raw, type=CommitRequest).request_id
            self._log.save_state()
            self._log.effects.append(ConfirmCommit(partial(self._confirm_commit, request_id)))
        elif tag == "no_resume":
            self._turn.can_continue_answer = False
            self._turn.never_resumes |= msgspec.json.decode(raw, type=NoResume).scope == "turn"
            self._log.save_state()
        elif tag == "proxied_request":
            if self._proxied or not self._turn.round:  # Otherwise the runtime's `step` has counted it.
                self._machine.round_started()
            self._proxied = True
            self._attempt.meters.clear()
        elif tag == "proxied_usage":
            self._charge_proxied(decode(raw))
        elif tag == "rewind":
            self.rewind()
        elif tag == "output_check":
            check = msgspec.json.decode(raw, type=OutputCheck)
            schema = msgspec.Raw(encode(self._attempt.options.output_schema))
            self._log.effects.append(CheckOutput(check.request_id, schema, check.output.copy()))
        else:
            if tag == "tool_result" and (notes := self._machine.calls.sent_notes):
                raw = _without_note(decode(raw), notes)
            if tag == "tool_result" and self._sent_files.texts:
                raw = encode(self._sent_files.in_result(decode(raw)))
            self._log.delta(self._log.item_template(self._turn.id, tag), raw)
        self._run_effects()

    def history(self, messages: list[JsonObject], replace: bool) -> None:
        if self._current:
            messages = self._sent_files.in_history(messages)
            self._machine.history_reported(HistoryEdit(self._turn.id, messages, replace))

    def rewind(self) -> None:
        if self._current:
            self._log.event(TurnRewound(turn_id=self._turn.id, after_seq=self._round_seq))

    def ended(self, stop_reason: StopReason, error: str | None = None, retryable: bool = False) -> None:
        if self._current:
            self._machine.runtime_ended(Ending(stop_reason, error, retryable, *self._finish))
            self._run_effects()

    def lost(self, reason: str) -> None:
        if self._current:
            self._machine.runtime_lost(reason)
            self._run_effects()

    @property
    def _current(self) -> bool:
        return self._machine.attempt is self._attempt

    def _parsed(self, event: JsonObject) -> None:
        nested = event["type"] == "subagent" and isinstance(event.get("event"), dict)
        inner, wrapper = (event["event"], event) if nested else (event, None)
        tag = str(inner.get("type"))
        if tag in _REQUEST_TAGS:
            self._request(tag, inner, wrapper)
            return
        if tag == "messages_updated":
            return
        if tag in _ERROR_FIELDS and isinstance(inner.get(field := _ERROR_FIELDS[tag]), str):
            inner[field] = self._machine.redact(inner[field])
        if tag == "retry":
            self._log.effects.append(ReportRetry(self._turn.id, retry_cause(str(inner.get("reason")))))
        if tag == "tool_result":
            self._sent_files.in_result(inner)
        if nested and tag not in _PARSED_TAGS:
            self._log.delta(self._log.item_template(self._turn.id, "subagent"), encode(event))
        else:
            self._log.event(Item(turn_id=self._turn.id, event=event))
        if not wrapper:
            self._track_progress(tag, event)
        if not self._proxied:
            meter = self._attempt.meters[str(wrapper.get("run_id"))] if wrapper else self._meter
            self._count_tokens(tag, inner, meter)

    def _charge_proxied(self, event: JsonObject) -> None:
        if event["estimated"]:
            self._turn.estimate += reported_usage(event["usage"])
        else:
            self._turn.usage += reported_usage(event["usage"])
        self._log.touch()

    def _confirm_commit(self, request_id: str) -> None:
        if self._current and not self._turn.stopping:
            self._log.effects.append(SendResult(request_id, Answer("", False)))
            self._run_effects()

    def _keep_request(self, sent: ModelRequestSent) -> None:
        for name, piece in sent.pieces.items():
            self._log.put(records.BODY_PIECE + name, piece)
        if sent.request:
            state = self._machine.state
            state.model_requests += 1
            prefix = records.numbered(records.MODEL_REQUEST, self._turn.accepted_seq)
            self._log.put(records.numbered(prefix, state.model_requests), sent.request)

    def _request(self, tag: str, event: JsonObject, wrapper: JsonObject | None) -> None:
        calls, turn = self._machine.calls, self._turn
        if turn.stopping:
            return  # The runtime cancels it when the interrupt arrives. No client may run it meanwhile.
        if wrapper and tag == "tool_request":
            event.setdefault("run_id", wrapper.get("run_id"))
        if tag == "tool_request_cancelled":
            calls.withdrawn(str(event.get("reason")), runtime_id=str(event.get("request_id")))
        elif tag == "permission_request":
            turn.can_continue = False  # The runtime's own tool may run, and resuming would run it again.
            calls.prompt_requested(event, wrapper)
        else:
            turn.in_tools = turn.in_tools or not event.get("run_id")
            calls.tool_requested(event)

    def _track_progress(self, tag: str, event: JsonObject) -> None:
        turn, run_id = self._turn, str(event.get("run_id"))
        if tag == "step":
            turn.round, turn.in_tools, self._round_seq = turn.round + 1, False, self._log.seq
            self._attempt.output, turn.answering = None, True
            self._attempt.make_resumable(turn)
            self._machine.calls.forget()
            if not self._attempt.capabilities.history:
                self._machine.state.unread_steers.clear()  # The driver sees to it that they are read.
        elif tag == "done":
            word = str(event.get("stop_reason") or "stop")
            detail = event.get("detail") or (
                None if word in ("tool_calls", *_FINISH_REASONS.values()) else word
            )
            self._finish = _FINISH_REASONS.get(word), str(detail)[:_MAX_DETAIL_LENGTH] if detail else None
        elif tag in ("subagent_queued", "subagent_start") and run_id not in turn.subagents:
            turn.subagents.append(run_id)
            turn.subagent_runs[str(event.get("name"))] = run_id
        elif tag == "subagent_plan" and turn.can_continue_answer:
            for planned in event.get("pending") or ():
                turn.subagent_runs.setdefault(planned["name"], "")
        elif tag == "subagent_end" and run_id in turn.subagents:
            turn.subagents.remove(run_id)
            self._machine.calls.withdrawn("interrupted", run_id=run_id)

    def _count_tokens(self, tag: str, event: JsonObject, meter: Meter) -> None:
        state = self._machine.state
        if tag in DELTA_TAGS:
            meter.answer_bytes += len(str(event.get("text") or event.get("delta") or "").encode())
        elif tag == "request_provenance":
            meter.prompt_tokens = request_tokens(event)
            model = f"{event.get('provider')}/{event.get('model')}"
            meter.fallback = model if model in self._attempt.options.fallback_models else None
            if meter is self._meter:
                self._turn.model = meter.fallback or self._log.config.model
        elif tag == "turn_usage" and (usage := reported_usage(event.get("usage"))).total_tokens:
            meter.charge(self._turn, usage)
            if meter is self._meter:
                state.context_tokens = usage.total_tokens
            self._log.touch()
        elif tag == "step":
            meter.charge(self._turn)
            meter.prompt_tokens = state.context_tokens if meter is self._meter else 0
            self._machine.round_started()


def _without_note(result: JsonObject, notes: dict[str, str]) -> bytes:
    """Remove the `approval_note`, so that clients get the result as its tool gave it and can parse it."""
    if (note := notes.pop(str(result.get("id")), None)) and isinstance(result.get("content"), str):
        before, _, after = result["content"].partition(note)
        result["content"] = before + after.removeprefix("\n")
    return encode(result)
