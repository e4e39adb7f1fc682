"""Changes to a conversation as a whole: inheriting one, resetting, truncating and restoring it. No I/O."""

from msgspec.structs import replace

from turngate.protocol import log_events
from turngate.protocol.conversation.parts import preview_of_first_input
from turngate.protocol.errors import TurngateError
from turngate.sessions.machine import effects, records
from turngate.sessions.machine.endings import TurnEndings
from turngate.sessions.machine.records import Ending
from turngate.sessions.machine.turn_records import EndedTurn, HistoryEdit, Truncation


class ConversationChanges(TurnEndings):
    def require_idle(self) -> None:
        if self.state.turns:
            raise TurngateError("turn_active", "this session has an active turn; retry after turn/completed")

    def inherit(self, event: log_events.SessionImported) -> None:
        """Begin a new session with an earlier conversation. The model gets a recap, or `inherit_history`."""
        self.log.event(event)
        self.state.preview = preview_of_first_input(event.messages)
        if event.messages:
            self.log.put(records.numbered(records.ORDER, 1), EndedTurn("", 1, 1, 1, Ending("completed")))
            self.state.recap_from = 1

    def inherit_history(self, edit: HistoryEdit) -> None:
        self.state.memory, self.state.recap_from = "history", None
        self.log.edit_history(edit)

    def reset(self) -> None:
        self.require_idle()
        self._forget_history()
        self.state.recap_from = None
        self.calls.keep_grants([])
        for prefix in (records.ORDER, records.TRUNCATION, records.DROPPED, records.REMOVED):
            self.log.drop(prefix)
        self.state.preview = ""
        self.log.event(log_events.SessionReset())
        self.log.touch()

    def truncate(self, dropped: Truncation) -> None:
        """Take turns out of the conversation. The next turn restores the runtime from what is left."""
        self.require_idle()
        log, state = self.log, self.state
        log.event(log_events.SessionTruncated(before_turn_id=dropped.before_turn_id))
        log.touch()
        if not dropped.turns:
            return
        log.put(records.numbered(records.TRUNCATION, log.seq), replace(dropped, edits=[], seq=log.seq))
        state.last_turn_failed = dropped.last_turn_failed
        if not dropped.keeps_turns:
            state.preview = ""
        for turn in dropped.turns:
            log.drop(records.numbered(records.ORDER, turn.first_seq), turn)
        if dropped.inherited and dropped.inherited.message_count:
            log.put(records.numbered(records.ORDER, 1), dropped.inherited)
        for index, edit in enumerate(dropped.edits):
            log.drop(records.numbered(records.HISTORY, dropped.kept_edits + index), edit)
            log.put(records.numbered(records.numbered(records.DROPPED, log.seq), index), edit)
        if state.memory == "history" and dropped.kept_edits:
            state.history_edits, state.history_base = dropped.kept_edits, dropped.history_base
        else:
            self._forget_history()
            state.recap_from = 1 if dropped.keeps_turns else None
        self._emit(effects.DropRuntime())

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

    def _forget_history(self) -> None:
        state = self.state
        state.memory, state.history_edits, state.history_base, state.context_tokens = "none", 0, 0, 0
        state.context_in_input = False
        self.log.drop(records.HISTORY)
