"""A session's turns, as a state machine with no I/O.

Each method changes the state and appends events and effects to the outbox in one step, so every commit is
consistent. The caller then runs the effects. Each accepted turn ends exactly once, in `_end`.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import msgspec

from turngate.drivers.base import Capabilities
from turngate.protocol import log_events
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import new_id
from turngate.protocol.limits import MAX_MESSAGE_BYTES, MAX_QUEUED_TURNS
from turngate.protocol.parts import Content, text_of
from turngate.protocol.tagged_text import escape_note_tags
from turngate.protocol.token_estimate import estimate_tokens
from turngate.protocol.turn_options import NO_OPTIONS, TurnOptions
from turngate.sessions.machine import effects, records
from turngate.sessions.machine.calls import Calls
from turngate.sessions.machine.meter import Meter, tokens_by_model
from turngate.sessions.machine.outbox import Outbox
from turngate.sessions.machine.records import (
    Answer,
    Config,
    Cut,
    EndedTurn,
    Ending,
    HistoryEdit,
    OpenTurn,
    TurnInput,
)
from turngate.sessions.machine.schedule import Schedule
from turngate.settings import Limits
from turngate.store.base import UsageRow

MAX_UNREAD_STEERS = 32
MAX_RETRIES = 3
"""How often a turn with no open request moves to another process. The turn may be what crashes them."""

INTERRUPTED = Ending("interrupted")


class Attempt:
    """The active turn's time on one runtime process."""

    def __init__(self, capabilities: Capabilities, options: TurnOptions) -> None:
        self.capabilities = capabilities
        self.options = options
        self.output: msgspec.Raw | None = None
        """The latest round's answer, if it has passed the output schema."""
        self.meters: defaultdict[str | None, Meter] = defaultdict(Meter)
        """By a subagent's `run_id`. The main agent's key is None."""
        self.delta_templates: dict[str, bytes] = {}
        """The frame for each kind of delta so far. Emptying this stops the logging of deltas."""


class SessionMachine:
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

    @property
    def portable(self) -> bool:
        """Whether nothing would be lost if the session left this gateway and its runtime now."""
        if self.calls.gateway_is_acting:
            return False
        return not self.attempt or (self._can_resume(self.state.turns[0]) and bool(self.calls.open()))

    def require_idle(self) -> None:
        if self.state.turns:
            raise TurngateError("turn_active", "this session has an active turn; retry after turn/completed")

    # From clients

    def check_room(self, *, queue: bool) -> None:
        if not queue:
            self.require_idle()
        if len(self.state.turns) > MAX_QUEUED_TURNS:
            raise TurngateError("quota", f"{MAX_QUEUED_TURNS} turns are already queued", retry_after=1)

    def accept(
        self, given: TurnInput, *, queue: bool, metered: bool, scheduled_id: str | None = None
    ) -> OpenTurn:
        self.check_room(queue=queue)
        if scheduled_id:
            self.schedule.take(scheduled_id)
        turn = OpenTurn(scheduled_id or new_id("turn"), self.log.seq + 1, self.log.now(), metered)
        self.state.turns.append(turn)
        self.log.event(log_events.TurnAccepted(turn_id=turn.id, input=given.content, origin=given.origin))
        self.log.put(records.INPUT + turn.id, given)
        self.log.touch()
        if turn is self.active:
            turn.first_seq = turn.accepted_seq
            self._emit(effects.ScheduleTurn())
        return turn

    def steerable_turn(self) -> OpenTurn:
        if (turn := self.active) is None or turn.stopping:
            raise TurngateError("no_active_turn", "there is no running turn to steer")
        return turn

    def steer(self, text: str) -> OpenTurn:
        turn, unread = self.steerable_turn(), self.state.unread_steers
        if len(unread) >= MAX_UNREAD_STEERS or sum(map(len, unread.values()), len(text)) > MAX_MESSAGE_BYTES:
            raise TurngateError("quota", "the model has not read the earlier steers yet", retry_after=1)
        self.log.event(log_events.TurnSteered(turn_id=turn.id, input=text))
        self.log.touch()
        text = escape_note_tags(text)
        unread[self.log.seq], turn.steered = text, True
        if self.attempt:
            self._emit(effects.SendSteer(text))
        return turn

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

    def reset(self) -> None:
        self.require_idle()
        self._forget_history()
        self.state.recap_from = None
        self.calls.keep_grants([])
        self.log.drop(records.ORDER)
        self.log.event(log_events.SessionReset())
        self.log.touch()

    def delete(self) -> None:
        self.state.deleted = True
        self.schedule.end_all(INTERRUPTED)
        for turn in reversed(self.state.turns[1:]):
            self._end(turn, INTERRUPTED)
        if active := self.active:
            active.stopping = INTERRUPTED
            self.runtime_lost("deleted")
        self.log.event(log_events.SessionDeleted())
        self.log.touch()

    # From the session

    def configure(self, new: Config) -> None:
        """Take a resolved configuration while no turn is under way, and tell clients what has changed."""
        config = self.log.config
        if new == config:
            config.tools = new.tools  # These are shared with the preset's other sessions.
            return
        changed: dict[str, Any] = {"model": new.model} if new.model != config.model else {}
        if new.tools != config.tools:
            self.calls.forget_grants([tool.name for tool in config.tools if tool not in new.tools])
            changed["tools"] = [tool.for_caller(encoded=True) for tool in new.tools]
        for name in Config.__struct_fields__:
            setattr(config, name, getattr(new, name))
        self.log.save_config()
        if changed:
            self.log.event(log_events.SessionUpdated(**changed))

    def reopened(self, *, exact: bool, resume: str | None) -> None:
        """The session is in a new process: with its `exact` history, or else with none."""
        state = self.state
        if not exact and state.memory != "none":
            self._forget_history()
            state.recap_from = 1
        if state.memory != "none" or state.recap_from is not None:
            self.log.event(
                log_events.SessionRestored(fidelity="exact" if state.recap_from is None else "recap")
            )
        if resume != state.resume:
            state.resume = resume
            self.log.save_state()

    def attach(
        self, capabilities: Capabilities, content: Content | None, options: TurnOptions = NO_OPTIONS
    ) -> None:
        """Give the active turn to a runtime: with its input, or with None to resume it."""
        turn = self.state.turns[0]
        if not turn.started:
            turn.started, turn.deadline = True, self.log.now() + self._limits.turn_timeout
            self.log.event(log_events.TurnStarted(turn_id=turn.id))
            self.state.context_tokens += estimate_tokens(len(text_of(content).encode()))
            turn.model = self.log.config.model
        turn.can_continue = capabilities.continue_turns and capabilities.history
        self.attempt = Attempt(capabilities, options)
        self._emit(effects.SendTurn(content, turn.round, options))
        self.log.effects.extend(map(effects.SendSteer, self.state.unread_steers.values()))

    def end_restored_turns(self, restored_seq: int) -> None:
        """End the turns that were open in a backup. They may have gone on since, and must not run again."""
        for turn in [turn for turn in reversed(self.state.turns) if turn.accepted_seq <= restored_seq]:
            if turn is self.active:
                self.calls.assume_claimed()
            self.stop(turn, Ending("error", "the store was restored from a backup"))

    def recover(self) -> None:
        """Resume or end the turn that an earlier gateway left open."""
        self.calls.start_grace(again=True)
        if (turn := self.active) and turn.started:
            self.runtime_lost("the gateway restarted, or its store failed")
        self._emit(effects.ScheduleTurn())

    def detach(self, *, failed: bool = False) -> None:
        """Ignore the runtime from now on. Model requests that it left unreported are estimated."""
        if self.attempt:
            self.attempt.delta_templates.clear()
            for meter in self.attempt.meters.values():
                meter.charge(self.state.turns[0], failed=failed)
        self.attempt = None
        self.calls.runtime_gone()

    # From the runtime

    def input_acknowledged(self) -> None:
        turn = self.state.turns[0]
        if self.attempt and not turn.input_acknowledged:
            can = self.attempt.capabilities
            turn.input_acknowledged, self.state.recap_from = True, None
            self.state.memory = "history" if can.history else "files" if can.resume else "process"
            self.log.save_state()

    def round_started(self) -> None:
        turn, limit, owner = self.state.turns[0], self._limits.steps_per_turn, self.log.config.owner
        turn.steps += 1
        self.log.touch()
        if turn.steps > limit:
            self.stop(turn, Ending("error", f"the turn reached steps_per_turn ({limit} model rounds)"))
        elif turn.metered and owner is not None:
            self._emit(effects.CheckQuotas(turn, owner))

    def history_reported(self, edit: HistoryEdit) -> None:
        """Store the edit, and drop the results and steers that it shows to be in the history."""
        turn, unread = self.state.turns[0], self.state.unread_steers
        for message in edit.messages if turn.input_acknowledged and not edit.replace else ():
            if message.get("role") == "tool":
                self.calls.forget(str(message.get("tool_call_id")))
            elif message.get("role") == "user" and message.get("content") in unread.values():
                del unread[next(seq for seq, text in unread.items() if text == message["content"])]
        self.input_acknowledged()
        turn.history_seq = self.log.seq
        self.log.edit_history(edit)

    def output_checked(self, check: effects.CheckOutput, problem: str | None) -> None:
        if self.attempt:
            self.attempt.output = None if problem else check.output
            self._emit(effects.SendResult(check.runtime_id, Answer(problem or "", problem is not None)))

    def runtime_ended(self, ending: Ending) -> None:
        turn, attempt = self.state.turns[0], self.attempt
        output = attempt.output if attempt and ending.stop_reason == "completed" else None
        if (
            attempt
            and attempt.options.output_schema is not None
            and ending.stop_reason == "completed"
            and output is None
        ):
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
        if self.attempt or turn.input_acknowledged:  # A session being restored would lack the `Cut` below.
            self._emit(effects.DropRuntime())
        self.detach()
        waiting = bool(self.calls.open())
        if turn.input_acknowledged:
            again = self._can_resume(turn) and (waiting or turn.retries < MAX_RETRIES)
        else:
            again = not turn.stopping and not turn.retries
        if again:
            turn.retries += not waiting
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

    # From the clock

    def deadline(self) -> float | None:
        turn = self.active
        if turn is None or not turn.started or turn.stopping:
            return None
        return min(turn.deadline, self.calls.deadline() or turn.deadline)

    def tick(self) -> None:
        turn, limit = self.active, self._limits.turn_timeout
        if turn and turn.started and turn.deadline <= self.log.now():
            self.stop(turn, Ending("error", f"the turn ran past turn_timeout ({limit:g} seconds)"))
        else:
            self.calls.tick()

    def _can_resume(self, turn: OpenTurn) -> bool:
        return turn.can_continue and turn.in_tools and not turn.subagents and not turn.stopping

    def _needs_recap(self, turn: OpenTurn) -> None:
        if turn.input_acknowledged and self.state.memory != "history" and self.state.recap_from is None:
            self.state.recap_from = turn.first_seq

    def _forget_history(self) -> None:
        state = self.state
        state.memory, state.history_edits, state.history_base, state.context_tokens = "none", 0, 0, 0
        state.context_in_input = False
        self.log.drop(records.HISTORY)

    def _end(self, turn: OpenTurn, ending: Ending, output: msgspec.Raw | None = None) -> None:
        log, state = self.log, self.state
        was_active = turn is self.active
        if was_active:
            self.calls.cancel_all("interrupted")
            state.calls, state.unread_steers = [], {}
        reason, retryable = ending.stop_reason, ending.retryable
        error = self.redact(ending.error or "the turn failed") if reason == "error" else None
        log.event(
            log_events.TurnCompleted(
                turn_id=turn.id,
                stop_reason=reason,
                error=error,
                retryable=retryable,
                usage=turn.usage,
                finish_reason=ending.finish_reason,
                finish_detail=ending.finish_detail,
                model=turn.model,
                output=msgspec.UNSET if output is None else output,
            )
        )
        state.turns.remove(turn)
        state.usage += turn.usage

        ending = msgspec.structs.replace(ending, error=error)
        ended = EndedTurn(
            turn.id, turn.accepted_seq, turn.first_seq or log.seq, log.seq, ending, turn.usage, turn.model
        )
        log.drop(records.INPUT + turn.id)
        log.put(records.TURN + turn.id, ended)
        if turn.started:
            log.put(records.numbered(records.ORDER, turn.first_seq), ended)
            batch = log.save_state()
            config, estimated = log.config, turn.estimate.total_tokens > 0
            for model, used in tokens_by_model(turn, config.model).items():
                batch.usage.append(
                    UsageRow(
                        config.owner,
                        log.session_id,
                        turn.id,
                        model,
                        log.now(),
                        used,
                        estimated,
                        config.attributes,
                    )
                )
            if turn.input_acknowledged:
                state.last_turn_failed = reason == "error"
            batch.settled = (turn.first_seq, log.seq)
        log.touch()
        self._emit(effects.ReportEnding(reason, turn.id, turn.usage + turn.estimate))
        if was_active:
            if following := self.active:
                following.first_seq = log.seq + 1
            self._emit(effects.ScheduleTurn())
