"""Rating a session's turns."""

from turngate.access.caller import Caller
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import is_id
from turngate.protocol.log_events import TurnRated
from turngate.protocol.views import Feedback
from turngate.sessions.commands.configuration import ConfigCommands
from turngate.sessions.machine import records


class FeedbackCommands(ConfigCommands):
    async def rate(self, caller: Caller, turn_id: str, feedback: Feedback | None) -> None:
        """Replace the feedback on a turn that has ended, or on one that the session inherited."""
        async with self._changing(caller):
            if self.machine.schedule.find(turn_id) or self.state.open_turn(turn_id):
                raise TurngateError("turn_active", "a turn can be rated once it has ended")
            await self._require_turn(turn_id)
            key, ratings = records.FEEDBACK + turn_id, self.state.ratings
            earlier = await self.archive.record(key, Feedback)
            if feedback == earlier:
                return
            self.check()
            if earlier:
                ratings[earlier.rating] -= 1
                self.log.drop(key, earlier)
            if feedback:
                ratings[feedback.rating] = ratings.get(feedback.rating, 0) + 1
                self.log.put(key, feedback)
            rating, comment = (feedback.rating, feedback.comment) if feedback else (None, None)
            self.log.event(TurnRated(turn_id=turn_id, rating=rating, comment=comment))
            self.log.touch()

    async def _require_turn(self, turn_id: str) -> None:
        try:
            await self.ended_turn(turn_id)
        except TurngateError:
            inherited = await self.archive.first_messages()
            if not (is_id(turn_id) and any(message["turnId"] == turn_id for message in inherited)):
                raise
