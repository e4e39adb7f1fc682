"""The turns of one session that wait for their time. No I/O.

Such a turn is not among `State.turns`, so the session is not busy. It leaves the schedule in the same step in
which it is accepted or ended, and that is why it starts only once.
"""

from bisect import insort

from turngate.protocol import log_events
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import new_id
from turngate.protocol.limits import MAX_SCHEDULE_DAYS, MAX_SCHEDULED_TURNS
from turngate.protocol.usage import Usage
from turngate.protocol.utils.clock import iso
from turngate.sessions.machine import effects, records
from turngate.sessions.machine.outbox import Outbox
from turngate.sessions.machine.records import Ending, ScheduledTurnRecord, TurnInput
from turngate.sessions.machine.turn_records import EndedTurn

_DAY = 86400


class Schedule:
    __slots__ = ("_log", "_state")

    def __init__(self, log: Outbox) -> None:
        self._log = log
        self._state = log.state

    def find(self, turn_id: str | None) -> ScheduledTurnRecord | None:
        return next((turn for turn in self._state.scheduled if turn.id == turn_id), None)

    def due(self) -> ScheduledTurnRecord | None:
        """The earliest turn, if its time has come."""
        due_at = self._state.due_at
        return None if due_at is None or due_at > self._log.now() else self._state.scheduled[0]

    def check_room(self, run_at: float) -> None:
        """Raise unless a turn may be added for that time."""
        log = self._log
        if log.config.ephemeral:
            raise TurngateError(
                "invalid_request", "runAt: an ephemeral session may be gone by then; use a stored one"
            )
        if run_at > log.now() + MAX_SCHEDULE_DAYS * _DAY:
            raise TurngateError("invalid_request", f"runAt: it is more than {MAX_SCHEDULE_DAYS} days ahead")
        if len(self._state.scheduled) >= MAX_SCHEDULED_TURNS:
            detail = f"this session already has {MAX_SCHEDULED_TURNS} scheduled turns"
            raise TurngateError("quota", detail, retry_after=60)

    def add(self, given: TurnInput, run_at: float, *, metered: bool) -> ScheduledTurnRecord:
        """The input stays out of the log until the turn is accepted, because `before_turn` may change it."""
        log = self._log
        turn = ScheduledTurnRecord(new_id("turn"), run_at, log.seq + 1, metered)
        insort(self._state.scheduled, turn, key=lambda each: each.run_at)
        log.event(log_events.TurnScheduled(turn_id=turn.id, run_at=iso(run_at)))
        log.put(records.INPUT + turn.id, given)
        log.touch()
        return turn

    def take(self, turn_id: str) -> None:
        """The caller accepts the turn, or ends it, in the same step. Raises if it has been cancelled."""
        if (turn := self.find(turn_id)) is None:
            raise TurngateError("not_found", "the turn is no longer scheduled")
        self._state.scheduled.remove(turn)
        self._state.postponed_until = 0
        self._log.touch()

    def postpone(self, seconds: float) -> None:
        """The turn that is due cannot be accepted yet. Those after it wait too, and keep their order."""
        self._state.postponed_until = self._log.now() + seconds
        self._log.touch()

    def end(self, turn: ScheduledTurnRecord, ending: Ending) -> None:
        """End a turn that was never accepted. It takes no place in the conversation."""
        log, seq = self._log, self._log.seq + 1
        self.take(turn.id)
        log.end_turn(EndedTurn(turn.id, seq, seq, seq, ending))
        log.effects.append(effects.ReportEnding(ending.stop_reason, turn.id, Usage()))

    def end_all(self, ending: Ending) -> None:
        for turn in list(self._state.scheduled):
            self.end(turn, ending)

    def end_restored(self, restored_seq: int, restored_at: float) -> None:
        """End the turns out of a backup whose time came before the restore. They may have run since."""
        for turn in list(self._state.scheduled):
            if turn.seq <= restored_seq and turn.run_at <= restored_at:
                self.end(turn, Ending("error", "the store was restored from a backup after this turn's time"))
