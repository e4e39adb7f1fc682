"""A session's turns, as a state machine with no I/O.

Each method changes the state and appends events and effects to the outbox in one step, so every commit is
consistent. The caller then runs the effects. How a turn ends is in `endings.py`, and changes to the
whole conversation are in `conversation.py`.
"""

from typing import Any

from msgspec.structs import replace

from turngate.drivers.base import Capabilities
from turngate.protocol import log_events
from turngate.protocol.conversation.parts import Content, preview_of, text_of
from turngate.protocol.conversation.tagged_text import escape_note_tags
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import new_id
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.limits import MAX_MESSAGE_BYTES, MAX_QUEUED_TURNS
from turngate.protocol.models.token_estimate import estimate_tokens
from turngate.protocol.tools import Answer
from turngate.protocol.turn_options import NO_OPTIONS, TurnOptions
from turngate.sessions.machine import effects, records
from turngate.sessions.machine.config import Config
from turngate.sessions.machine.conversation import ConversationChanges
from turngate.sessions.machine.endings import INTERRUPTED, Attempt
from turngate.sessions.machine.records import Ending, OpenTurn, TurnInput
from turngate.sessions.machine.turn_records import HistoryEdit

MAX_UNREAD_STEERS = 32


class SessionMachine(ConversationChanges):
    @property
    def portable(self) -> bool:
        """Whether nothing would be lost if the session left this gateway and its runtime now."""
        if self.calls.gateway_is_acting:
            return False
        if not self.attempt:
            return True
        turn = self.state.turns[0]
        # A subagent's work exists only in the process until the main agent has read its report.
        streams = turn.can_continue_answer and not turn.subagent_runs and not self.log.config.ephemeral
        return self._can_resume(turn) and not turn.subagents and (streams or bool(self.calls.open()))

    # From clients

    def check_room(self, *, queue: bool) -> None:
        if not queue:
            self.require_idle()
        if len(self.state.turns) > MAX_QUEUED_TURNS:
            raise TurngateError("quota", f"{MAX_QUEUED_TURNS} turns are already queued", retry_after=1)

    def accept(
        self,
        given: TurnInput,
        *,
        queue: bool,
        metered: bool,
        scheduled_id: str | None = None,
        encoded: bytes = b"",
    ) -> OpenTurn:
        """`encoded` is `given` as JSON, if the caller has that already."""
        self.check_room(queue=queue)
        if scheduled_id:
            self.schedule.take(scheduled_id)
        turn = OpenTurn(scheduled_id or new_id("turn"), self.log.seq + 1, self.log.now(), metered)
        self.state.turns.append(turn)
        self.log.event(log_events.TurnAccepted(turn_id=turn.id, input=given.content, origin=given.origin))
        self.log.put(records.INPUT + turn.id, encoded or given)
        if self.state.preview == "":
            self.state.preview = preview_of(given.content)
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

    def with_pages(self, config: Config) -> Config:
        return replace(config, pages=self.calls.page_tools(config))

    def pages_changed(self) -> None:
        """A page has come, gone, acted or changed its tools."""
        self.configure(self.log.config, is_activity=False)
        self._emit(effects.OfferTools())
        self.calls.review_pages()  # This is last, since it may send a result that starts a round.

    def configure(self, new: Config, *, is_activity: bool = True) -> None:
        """Take a resolved configuration, and log what has changed. During a turn, only `pages` may change."""
        config, new = self.log.config, self.with_pages(new)
        if new == config:
            config.tools = new.tools  # These are shared with the preset's other sessions.
            return
        changed: dict[str, Any] = {"model": new.model} if new.model != config.model else {}
        if new.tools != config.tools:
            self.calls.forget_grants([tool.name for tool in config.tools if tool not in new.tools])
        if new.offered != config.offered:
            changed["tools"] = [tool.for_caller(encoded=True) for tool in new.offered]
        for name in Config.__struct_fields__:
            setattr(config, name, getattr(new, name))
        self.log.save_config(is_activity=is_activity)
        if changed:
            self.log.event(log_events.SessionUpdated(**changed))

    def set_own_tools(self, specs: list[JsonObject]) -> None:
        """Note the tools that the runtime has added to the session's, such as those for subagents."""
        if specs != self.log.config.own_tools:
            self.log.config.own_tools = specs
            if self.state.turns:  # Otherwise the session is new, and is about to be stored.
                self.log.save_config()

    def attach(
        self, capabilities: Capabilities, content: Content | None, options: TurnOptions = NO_OPTIONS
    ) -> None:
        """Give the active turn to a runtime: with its input, or with None to resume it."""
        turn = self.state.turns[0]
        self.attempt = Attempt(capabilities, options, is_first=not turn.started)
        if turn.started:
            turn.retries += not self.calls.open()
            self.log.save_state()
        else:
            turn.started, turn.deadline = True, self.log.now() + self._limits.turn_timeout
            self.log.event(log_events.TurnStarted(turn_id=turn.id))
            self.state.context_tokens += estimate_tokens(len(text_of(content).encode()))
            turn.model, turn.history_seq = self.log.config.model, self.log.seq
        if content is None:
            self.log.event(log_events.TurnResumed(turn_id=turn.id))
        self.attempt.make_resumable(turn)
        self.calls.tools_shown(first=True)
        self._emit(effects.SendTurn(content, turn.round, options))
        self._emit(effects.OfferTools())
        self.log.effects.extend(map(effects.SendSteer, self.state.unread_steers.values()))

    def end_restored_turns(self, restored_seq: int) -> None:
        """End the turns that were open in a backup. They may have gone on since, and must not run again."""
        for turn in [turn for turn in reversed(self.state.turns) if turn.accepted_seq <= restored_seq]:
            if turn is self.active:
                self.calls.assume_claimed()
            self.stop(turn, Ending("error", "the store was restored from a backup"))

    def suspend(self) -> None:
        """Take a `portable` turn off its runtime, for a drain. That is not counted against the turn."""
        if self.attempt:
            self.state.turns[0].retries = 0
            self.runtime_lost("suspended")

    def cut_off(self, reason: str) -> None:
        """A drain can wait no longer. No other gateway will have an ephemeral session, so its turn ends."""
        if self.log.config.ephemeral:
            turn = self.state.turns[0]
            turn.stopping = turn.stopping or Ending("error", reason, retryable=True)
        self.runtime_lost(reason)

    def recover(self) -> None:
        """Resume or end the turn that an earlier gateway left open."""
        self.calls.start_grace(again=True)
        if (turn := self.active) and turn.started:
            self.runtime_lost("the gateway restarted, or its store failed")
        self._emit(effects.ScheduleTurn())

    # From the runtime

    def input_acknowledged(self) -> None:
        turn = self.state.turns[0]
        if self.attempt and not turn.input_acknowledged:
            can = self.attempt.capabilities
            turn.input_acknowledged, turn.retries, self.state.recap_from = True, 0, None
            self.state.memory = "history" if can.history else "files" if can.resume else "process"
            self.log.save_state()

    def round_started(self) -> None:
        turn, limit, owner = self.state.turns[0], self._limits.steps_per_turn, self.log.config.owner
        turn.steps += 1
        if self.attempt and self.attempt.capabilities.live_tools:
            self.calls.tools_shown()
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
        if not edit.replace:
            turn.retries = 0
            if any(message.get("role") == "assistant" for message in edit.messages):
                turn.history_seq, turn.answering = self.log.seq, False
        self.log.edit_history(edit)

    def output_checked(self, check: effects.CheckOutput, problem: str | None) -> None:
        if self.attempt:
            self.attempt.output = None if problem else check.output
            self._emit(effects.SendResult(check.runtime_id, Answer(problem or "", problem is not None)))

    # From the clock

    def deadline(self) -> float | None:
        turn = self.active
        if turn is None or not turn.started or turn.stopping:
            return None
        return min(turn.deadline, self.calls.deadline() or turn.deadline)

    def clock_stepped(self, seconds: float) -> None:
        """The wall clock was set. Move the deadlines with it, so that each is as far away as it was."""
        if (turn := self.active) and turn.started:
            turn.deadline += seconds
            for call in self.calls.open():
                call.expires_at += seconds
                call.lapses_at = call.lapses_at and call.lapses_at + seconds
            self.calls.shift_page_deadlines(seconds)
            self.log.save_state()

    def tick(self) -> None:
        turn, limit = self.active, self._limits.turn_timeout
        if turn and turn.started and turn.deadline <= self.log.now():
            self.stop(turn, Ending("error", f"the turn ran past turn_timeout ({limit:g} seconds)"))
        else:
            self.calls.tick()
