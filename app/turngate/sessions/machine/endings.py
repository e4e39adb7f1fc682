"""How a turn stops, survives the loss of its runtime, or ends. No I/O.

Each accepted turn ends exactly once, in `_end`.
"""

from collections import defaultdict
from collections.abc import Callable

import msgspec

from turngate.drivers.base import Capabilities
from turngate.protocol import events, log_events
from turngate.protocol.turn_options import TurnOptions
from turngate.sessions.machine import effects, records
from turngate.sessions.machine.meter import Meter, tokens_by_model
from turngate.sessions.machine.outbox import Outbox
from turngate.sessions.machine.records import Ending, OpenTurn
from turngate.sessions.machine.schedule import Schedule
from turngate.sessions.machine.tools.calls import Calls
from turngate.sessions.machine.turn_records import Cut, EndedTurn, HistoryEdit
from turngate.settings import Limits

INTERRUPTED = Ending("interrupted")
SUBAGENT_LOST = "its runtime was lost"


class Attempt:
    """The active turn's time on one runtime process."""

    def __init__(self, capabilities: Capabilities, options: TurnOptions, *, is_first: bool) -> None:
        self.capabilities = capabilities
        self.options = options
        self.is_first = is_first
        self.output: msgspec.Raw | None = None
        """The latest round's answer, if it has passed the output schema."""
        self.meters: defaultdict[str | None, Meter] = defaultdict(Meter)
        """By a subagent's `run_id`. The main agent's key is None."""
        self.delta_templates: dict[str, bytes] = {}
        """The frame for each kind of delta so far. Emptying this stops the logging of deltas."""

    def make_resumable(self, turn: OpenTurn) -> None:
        """A round starts with no call under way, so the turn can be resumed if the runtime is able to."""
        turn.can_continue = self.capabilities.continue_turns and self.capabilities.history
        turn.can_continue_answer = turn.can_continue and self.capabilities.continue_answers


class TurnEndings:
    def __init__(self, log: Outbox, limits: Limits, redact: Callable[[str], str]) -> None:
        self.log = log
        self.state = log.state
        self.calls = Calls(log, limits)
        self.schedule = Schedule(log)
        self.redact = redact
        self.attempt: Attempt | None = None
        """None unless the active turn is on a runtime."""
        self._emit = log.effects.append
        self._limits = limits

    @property
    def active(self) -> OpenTurn | None:
        return self.state.turns[0] if self.state.turns else None

    def stop(self, turn: OpenTurn, ending: Ending = INTERRUPTED) -> None:
        """End an open turn. One that is on a runtime ends when the runtime has stopped."""
        if turn is not self.active:
            self._end(turn, ending)
        elif turn.stopping is None:
            turn.stopping = ending
            self.log.save_state()
            if self.state.memory == "history":
                # A result sent now would start another round, and for a result that it lacks the runtime
                # would write "not run". So we add these results to the history ourselves, in a `Cut`.
                self.calls.runtime_gone()
            self.calls.cancel_all("interrupted")
            if self.attempt and self.attempt.capabilities.interrupt and not self.calls.results():
                self._emit(effects.SendInterrupt())
            else:
                self.runtime_lost("stopped")

    def detach(self, *, failed: bool = False) -> None:
        """Ignore the runtime from now on. Model requests that it left unreported are estimated."""
        if self.attempt:
            self.attempt.delta_templates.clear()
            for meter in self.attempt.meters.values():
                meter.charge(self.state.turns[0], failed=failed)
        self.attempt = None
        self.calls.runtime_gone()

    def runtime_ended(self, ending: Ending) -> None:
        turn, attempt = self.state.turns[0], self.attempt
        output = attempt.output if attempt and ending.stop_reason == "completed" else None
        needs_output = attempt is not None and attempt.options.output_schema is not None
        if needs_output and ending.stop_reason == "completed" and output is None:
            error = f"there is no output: the answer was stopped (finishReason is {ending.finish_reason})"
            ending = msgspec.structs.replace(ending, stop_reason="error", error=error)
        self.detach(failed=ending.stop_reason == "error" and not turn.stopping)
        if turn.stopping and ending.stop_reason != "completed":
            ending = turn.stopping
        if ending.stop_reason != "completed" and (self.state.memory == "process" or turn.steered):
            self._needs_recap(turn)
        self._end(turn, ending, output)

    def runtime_lost(self, reason: str) -> None:
        """The active turn has no runtime any more, if it had one. Resume it elsewhere, or end it."""
        turn = self.state.turns[0]
        # A process that is still restoring the session is dropped too, as it would lack the `Cut` below.
        if self.attempt or turn.input_acknowledged:
            self._emit(effects.DropRuntime())
        self.detach()
        most = self._limits.resume_attempts  # The turn may be what crashes its runtimes.
        if turn.input_acknowledged:
            again = self._can_resume(turn) and (bool(self.calls.open()) or turn.retries < most)
        else:
            again = not turn.stopping and turn.retries < (most if turn.can_continue_answer else 1)
        if again:
            self._end_subagents(turn)
            self.log.save_state()
            self._emit(effects.ScheduleTurn())
            return
        self.calls.cancel_all("interrupted")
        if turn.input_acknowledged and self.state.memory == "history":
            cut = Cut(
                turn.history_seq, self.log.seq, self.calls.results(), [*self.state.unread_steers.values()]
            )
            cut.context = self.calls.newest_context()
            self.log.edit_history(HistoryEdit(turn.id, cut=cut))
        self._needs_recap(turn)
        self._end(turn, turn.stopping or Ending("error", f"the runtime was lost: {reason}", retryable=True))

    def _can_resume(self, turn: OpenTurn) -> bool:
        from_here = turn.can_continue_answer or (turn.in_tools and not turn.subagents)
        return turn.can_continue and from_here and not (turn.stopping or turn.never_resumes)

    def _end_subagents(self, turn: OpenTurn) -> None:
        """Subagents are lost with their process. The next runtime tells the main agent of that."""
        for name, run_id in turn.subagent_runs.items():
            if run_id in turn.subagents:
                self.calls.withdrawn("interrupted", run_id=run_id)
                ended = events.SubagentEnd(run_id, name, SUBAGENT_LOST)
                self.log.event(log_events.Item(turn_id=turn.id, event=ended))
        turn.subagents = []

    def _needs_recap(self, turn: OpenTurn) -> None:
        if turn.input_acknowledged and self.state.memory != "history" and self.state.recap_from is None:
            self.state.recap_from = turn.first_seq

    def _end(self, turn: OpenTurn, ending: Ending, output: msgspec.Raw | None = None) -> None:
        log, state = self.log, self.state
        was_active = turn is self.active
        if was_active:
            self.calls.cancel_all("interrupted")
            state.calls, state.unread_steers = [], {}
        reason, last_seq = ending.stop_reason, log.seq + 1
        error = self.redact(ending.error or "the turn failed") if reason == "error" else None
        ending = msgspec.structs.replace(ending, error=error)
        ended = EndedTurn(
            turn.id, turn.accepted_seq, turn.first_seq or last_seq, last_seq, ending, turn.usage, turn.model
        )
        log.end_turn(ended, output)
        state.turns.remove(turn)
        state.usage += turn.usage
        if turn.started:
            log.put(records.numbered(records.ORDER, turn.first_seq), ended)
            for model, used in tokens_by_model(turn, log.config.model).items():
                log.add_usage(turn.id, model, used, estimated=turn.estimate.total_tokens > 0)
            if turn.input_acknowledged:
                state.last_turn_failed = reason == "error"
            log.save_state().settled = (turn.first_seq, last_seq)
        log.touch()
        self._emit(effects.ReportEnding(reason, turn.id, turn.usage + turn.estimate, ended.frames))
        if was_active:
            if following := self.active:
                following.first_seq = log.seq + 1
            self._emit(effects.ScheduleTurn())
