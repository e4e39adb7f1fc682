"""A session's turns, as a state machine with no I/O.

Every method changes the state and appends to the outbox in one step, so whatever is committed is whole.
Each accepted turn leaves through `_end`, once.
"""

from collections.abc import Callable
from typing import Protocol

from turngate.drivers.base import Capabilities, RuntimeSession
from turngate.protocol.content import Content
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import new_id
from turngate.protocol.limits import MAX_MESSAGE_BYTES, MAX_QUEUED_TURNS
from turngate.sessions.machine import records
from turngate.sessions.machine.calls import Calls
from turngate.sessions.machine.outbox import Outbox
from turngate.sessions.machine.records import Cut, EndedTurn, Ending, HistoryEdit, Turn, TurnInput
from turngate.sessions.machine.relay import Relay
from turngate.settings import Limits
from turngate.store.base import UsageRow

MAX_UNREAD_STEERS = 32
MAX_RETRIES = 3
"""How often a turn that waits for nobody is given to another process, in case it is what kills them."""

INTERRUPTED = Ending("interrupted")


class Watcher(Protocol):
    """The layer with I/O. None of these may call back into the core before it returns."""

    def turn_moved(self) -> None:
        """The active turn changed, or left its runtime."""

    def runtime_dropped(self) -> None:
        """The core is done with its `RuntimeSession`, which must be closed and not used again."""

    def turn_ended(self, turn: EndedTurn, billed: UsageRow) -> None: ...

    def stepped(self, turn: Turn) -> None: ...

    def observe(self, what: str, seconds: float) -> None: ...


class Core:
    def __init__(self, log: Outbox, limits: Limits, watcher: Watcher, redact: Callable[[str], str]) -> None:
        self.log = log
        self.state = log.state
        self.calls = Calls(log, limits, watcher.observe)
        self.watcher = watcher
        self.redact = redact
        self._limits = limits
        self._relay: Relay | None = None

    @property
    def active(self) -> Turn | None:
        return self.state.turns[0] if self.state.turns else None

    @property
    def attached(self) -> bool:
        """Whether the active turn is on a runtime."""
        return self._relay is not None

    @property
    def portable(self) -> bool:
        """Whether nothing would be lost if the runtime went away now."""
        turn = self.active
        return turn is None or not self.attached or (self._can_carry(turn) and bool(self.calls.open()))

    def require_idle(self) -> None:
        if self.state.turns:
            raise TurngateError("turn_active", "this session has an active turn; retry after turn/completed")

    # From clients

    def check_room(self, *, queue: bool) -> None:
        if not queue:
            self.require_idle()
        if len(self.state.turns) > MAX_QUEUED_TURNS:
            raise TurngateError("quota", f"{MAX_QUEUED_TURNS} turns are already queued", retry_after=1)

    def accept(self, given: TurnInput, *, queue: bool, metered: bool) -> Turn:
        self.check_room(queue=queue)
        turn = Turn(new_id("turn"), self.log.seq + 1, self.log.now(), metered)
        self.state.turns.append(turn)
        self.log.event("turn/accepted", turnId=turn.id, input=given.content)
        self.log.put(records.INPUT + turn.id, given)
        self.log.touch()
        if turn is self.active:
            turn.first_seq = turn.accepted_seq
            self.watcher.turn_moved()
        return turn

    def steer(self, text: str) -> None:
        turn = self.active
        if turn is None or turn.stopping:
            raise TurngateError("no_active_turn", "there is no running turn to steer")
        unread = turn.unread_steers
        if len(unread) >= MAX_UNREAD_STEERS or sum(map(len, unread), len(text)) > MAX_MESSAGE_BYTES:
            raise TurngateError("quota", "the model has not read the earlier steers yet", retry_after=1)
        unread.append(text)
        turn.steered = True
        self.log.event("turn/steered", turnId=turn.id, input=text)
        self.log.touch()
        if self._relay:
            self._relay.link.steer(text)

    def stop(self, turn: Turn, ending: Ending = INTERRUPTED) -> None:
        """End a turn that has not ended. One on a runtime ends when the runtime has stopped."""
        if turn is not self.active:
            self._end(turn, ending)
        elif turn.stopping is None:
            turn.stopping = ending
            self.log.save_state()
            if self.state.memory == "history":
                # A result sent now would start another round, and for one that it lacks the runtime would
                # write "not run". So results that are not in the history yet go there by a cut.
                self.calls.runtime_gone()
            self.calls.cancel_all("interrupted")
            if self._relay and self._relay.capabilities.interrupt and not self.calls.results():
                self._relay.link.interrupt()
            elif self.active is turn:
                self.runtime_lost("stopped")

    def reset(self) -> None:
        self.require_idle()
        self._forget_history()
        self.state.recap_from = None
        self.log.drop(records.ORDER)
        self.log.event("session/reset")
        self.log.touch()

    def delete(self) -> None:
        self.state.deleted = True
        for turn in reversed(self.state.turns[1:]):
            self._end(turn, INTERRUPTED)
        if active := self.active:
            active.stopping = INTERRUPTED
            self.runtime_lost("deleted")
        self.log.event("session/deleted")
        self.log.touch()

    # From the runner

    def reopened(self, *, exact: bool, resume: str | None) -> None:
        """The session is in a new process: with all that a runtime knew of it, or with nothing."""
        state = self.state
        if not exact and state.memory != "none":
            self._forget_history()
            state.recap_from = 1
        if state.memory != "none" or state.recap_from is not None:
            self.log.event("session/restored", fidelity="exact" if state.recap_from is None else "recap")
        if resume != state.resume:
            state.resume = resume
            self.log.save_state()

    def attach(self, link: RuntimeSession, capabilities: Capabilities, content: Content | None) -> None:
        """Give the active turn to a runtime: with its input, or with None to carry on where it was."""
        turn = self.state.turns[0]
        if not turn.started:
            turn.started, turn.deadline = True, self.log.now() + self._limits.turn_timeout
            self.log.event("turn/started", turnId=turn.id)
        turn.can_continue = capabilities.continue_turns and capabilities.history
        self._relay = relay = Relay(self, turn, link, capabilities)
        self.calls.link = link
        if content is None:
            link.continue_turn(turn.round, relay)
        else:
            link.start_turn(content, relay)
        for text in list(turn.unread_steers):
            link.steer(text)

    def recover(self) -> None:
        """Settle what an earlier gateway left open."""
        self.calls.start_grace(again=True)
        if (turn := self.active) and turn.started:
            self.runtime_lost("the gateway restarted, or its store failed")

    # From the runtime

    def stepped(self) -> None:
        turn, limit = self.state.turns[0], self._limits.steps_per_turn
        turn.steps += 1
        self.log.touch()
        if turn.steps > limit:
            self.stop(turn, Ending("error", f"the turn reached steps_per_turn ({limit} model rounds)"))
        else:
            self.watcher.stepped(turn)

    def edit_history(self, edit: HistoryEdit) -> None:
        if edit.replace:
            self.state.history_base = self.state.history_edits
        self.log.put(records.numbered(records.HISTORY, self.state.history_edits), edit)
        self.state.history_edits += 1

    def runtime_ended(self, ending: Ending) -> None:
        turn = self.state.turns[0]
        self._detach()
        if turn.stopping and ending.stop_reason != "completed":
            ending = turn.stopping
        if ending.stop_reason != "completed" and (self.state.memory == "process" or turn.steered):
            self._needs_recap(turn)
        self._end(turn, ending)

    def runtime_lost(self, reason: str) -> None:
        """The active turn has no runtime any more, if it had one. Carry it on elsewhere, or end it."""
        turn = self.state.turns[0]
        if self._relay or turn.heard:  # a session restored for this turn would lack the cut made below
            self.watcher.runtime_dropped()
        self._detach()
        waiting = bool(self.calls.open())
        if turn.heard:
            again = self._can_carry(turn) and (waiting or turn.retries < MAX_RETRIES)
        else:
            again = not turn.stopping and not turn.retries
        if again:
            turn.retries += not waiting
            self.log.save_state()
            self.watcher.turn_moved()
            return
        self.calls.cancel_all("interrupted")
        if turn.heard and self.state.memory == "history":
            cut = Cut(turn.history_seq, self.log.seq, self.calls.results(), turn.unread_steers)
            self.edit_history(HistoryEdit(turn.id, cut=cut))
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

    def close(self) -> None:
        """Hear no more from the runtime. What is stored decides how the turn goes on."""
        self._detach()

    def _can_carry(self, turn: Turn) -> bool:
        return turn.can_continue and turn.in_tools and not turn.subagents and not turn.stopping

    def _detach(self) -> None:
        if self._relay:
            self._relay.close()
        self._relay = None
        self.calls.runtime_gone()

    def _needs_recap(self, turn: Turn) -> None:
        if turn.heard and self.state.memory != "history" and self.state.recap_from is None:
            self.state.recap_from = turn.first_seq

    def _forget_history(self) -> None:
        self.state.memory, self.state.history_edits, self.state.history_base = "none", 0, 0
        self.log.drop(records.HISTORY)

    def _end(self, turn: Turn, ending: Ending) -> None:
        log, state = self.log, self.state
        was_active = turn is self.active
        if was_active:
            self.calls.cancel_all("interrupted")
            state.calls = []
        error = self.redact(ending.error or "the turn failed") if ending.stop_reason == "error" else None
        ending = Ending(ending.stop_reason, error, ending.retryable)
        told = {"stopReason": ending.stop_reason, "error": error, "retryable": ending.retryable}
        log.event("turn/completed", turnId=turn.id, **told, usage=turn.usage)
        state.turns.remove(turn)
        state.usage += turn.usage

        ended = EndedTurn(turn.id, turn.accepted_seq, turn.first_seq or log.seq, log.seq, ending, turn.usage)
        config, usage, estimated = log.config, turn.usage + turn.estimate, turn.estimate.total_tokens > 0
        billed = UsageRow(config.owner, log.session_id, turn.id, config.model, log.now(), usage, estimated)
        log.drop(records.INPUT + turn.id)
        log.put(records.TURN + turn.id, ended)
        if turn.started:
            log.put(records.numbered(records.ORDER, turn.first_seq), ended)
            log.bill(billed)
            log.settle(turn.first_seq)
        log.touch()
        self.watcher.turn_ended(ended, billed)
        if was_active:
            if following := self.active:
                following.first_seq = log.seq + 1
            self.watcher.turn_moved()
