"""What a session does when a scheduled turn is due: accept it as any other, postpone it, or end it."""

from turngate.access.caller import OPERATOR, Caller
from turngate.protocol.errors import TurngateError
from turngate.sessions.commands.turns import TurnCommands
from turngate.sessions.machine import records
from turngate.sessions.machine.records import Ending, ScheduledTurnRecord, TurnInput
from turngate.store.base import DamagedError

MAX_POSTPONEMENT = 60
"""A due turn waits for a quota that frees up within this many seconds. Any other quota ends the turn."""


class ScheduleCommands(TurnCommands):
    async def start_due_turn(self) -> bool:
        """Returns whether a turn was accepted. If this raises, the turn is still scheduled."""
        async with self.input_lock:
            await self.flush()
            if (turn := self.machine.schedule.due()) is None:
                return False
            try:
                await self._accept_scheduled(turn)
            except TurngateError as error:
                self.resources.check_open()
                if error.kind == "unavailable" and error.retryable:
                    raise
                self._postpone_or_end(turn, error)
                await self.flush()
                return False
        return True

    async def _accept_scheduled(self, turn: ScheduledTurnRecord) -> None:
        given = await self.archive.record(records.INPUT + turn.id, TurnInput)
        if given is None:
            raise DamagedError
        quota_holder = Caller(self.config.owner) if turn.metered else OPERATOR
        await self._accept(quota_holder, given, queue=True, scheduled_id=turn.id)

    def _postpone_or_end(self, turn: ScheduledTurnRecord, error: TurngateError) -> None:
        with self._step() as machine:
            if machine.schedule.find(turn.id) is None:
                return  # It was cancelled meanwhile.
            if error.kind == "quota" and error.retry_after and error.retry_after < MAX_POSTPONEMENT:
                machine.schedule.postpone(error.retry_after)
            else:
                machine.schedule.end(turn, Ending("error", machine.redact(error.detail), error.retryable))
