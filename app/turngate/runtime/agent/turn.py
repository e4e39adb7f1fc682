"""One turn of a session, from its input to its one ending.

Every way to end is synchronous: when `interrupt` returns, the history is settled, the listener has been
given every event, and nothing more of this turn will follow.
"""

import asyncio
from typing import Protocol

from turngate.protocol import events
from turngate.protocol.conversation.chat_form import to_chat
from turngate.protocol.conversation.messages import Message, SystemMessage, UserMessage
from turngate.protocol.conversation.parts import Content
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.turn_options import NO_OPTIONS, CutPoint, TurnOptions
from turngate.runtime.agent.conversation import Conversation
from turngate.runtime.agent.history import is_note
from turngate.runtime.agent.loop import AgentLoop, Inbox
from turngate.runtime.agent.outcome import TurnOutcome, failure
from turngate.runtime.agent.session import AgentSession, RuntimeContext, TurnContext
from turngate.runtime.agent.subagents import TURN_ENDED, SubagentManager


class TurnListener(Protocol):
    """A transport's side of one turn."""

    follows_history: bool
    """Whether it takes `history` calls, in place of `messages_updated` events."""

    def event(self, event: events.Event) -> None: ...

    def history(self, messages: list[Message], replace: bool) -> None: ...

    async def backpressure(self) -> None:
        """Return once the client has room for more of the stream."""

    def ended(self, outcome: TurnOutcome) -> None: ...


class AgentTurn:
    def __init__(
        self,
        runtime: RuntimeContext,
        session: AgentSession,
        listener: TurnListener,
        options: TurnOptions = NO_OPTIONS,
    ) -> None:
        self._session = session
        self._listener = listener
        self._strict = runtime.strict
        self._silent = False
        self.ended = False
        self._task: asyncio.Task[None] | None = None
        self._snapshot_history = list(session.history)
        """The input and the last snapshot. Under `--strict`, a turn that does not succeed keeps only this."""
        self._options = options
        self._conversation = Conversation(session.history, self._history_changed)
        context = TurnContext(
            runtime, session, self._emit, listener.backpressure, options, self._conversation
        )
        self.inbox = Inbox()
        self._subagents = SubagentManager(context, self.inbox)
        self._agent = AgentLoop(
            context,
            system_prompt=session.system_prompt,
            conversation=self._conversation,
            inbox=self.inbox,
            emit=self._emit,
            subagents=self._subagents if session.subagents else None,
        )

    @property
    def tool_specs(self) -> list[JsonObject]:
        """The tools that the main agent's model is offered."""
        return self._agent.tool_specs

    def start(self, content: Content) -> None:
        """The first event follows once the caller has yielded, so its reply can go first."""
        message = UserMessage(content)
        if not self._strict:
            message = self._conversation.input_for(content, after_error=self._options.after_error)
        self._conversation.new_context = self._options.context
        self._snapshot_history.append(message)
        self.inbox.put(message)
        self._task = asyncio.create_task(self._run(0))

    def resume(self, step: int) -> None:
        """Go on from the history as it stands, whose last model round was `step`."""
        cut = self._options.cut or CutPoint()
        self._agent.resume(cut)
        self._subagents.report_lost(cut.subagents, self._conversation.history)
        self._task = asyncio.create_task(self._run(step))

    def interrupt(self, reason: events.CancelReason) -> None:
        if not self.ended:
            self._stop_work(reason)
            self._end(TurnOutcome("interrupted"))

    def abort(self, error: str) -> None:
        """End with no further event, for a client that has no room for any."""
        if not self.ended:
            self._silent = True
            self._stop_work("interrupted")
            self._end(TurnOutcome("error", error))

    async def _run(self, step: int) -> None:
        try:
            response = await self._agent.run(step)
        except Exception as cause:
            outcome = failure(cause, self._session.id)
            self._stop_work("interrupted", failed=True)
            self._emit(events.Error("error", outcome.error or ""))
        else:
            outcome = TurnOutcome("completed")
            self._snapshot(self._conversation.history[:-1])
            self._session.history = self._conversation.history
            detail = None if self._strict else response.finish_detail
            self._emit(events.Done(response.finish_reason or "stop", response.usage, detail))
        self._end(outcome)

    def _stop_work(self, reason: events.CancelReason, *, failed: bool = False) -> None:
        """Stop all work, and leave a history that a strict provider accepts."""
        agent, subagents, keep = self._agent, self._subagents, not self._strict
        agent.model.report_request()
        if self._task:
            self._task.cancel()
        if keep:
            agent.tool_executor.record_answers()
            subagents.record_answers()
        for request_id in sorted(agent.tool_executor.withdraw() + subagents.cancel()):
            self._emit(events.ToolRequestCancelled(request_id, reason))
        if keep:
            subagents.report_cancelled(TURN_ENDED)
            agent.tool_executor.fail_open_calls()
            agent.model.keep_partial_text(failed=failed)
            agent.read_inbox()
        self._session.history = list(self._conversation.history) if keep else self._snapshot_history

    def _end(self, outcome: TurnOutcome) -> None:
        if not self.ended:
            self.ended = self._silent = True
            self._session.turns += 1
            self._listener.ended(outcome)

    def _emit(self, event: events.Event) -> None:
        if not self._silent:
            self._listener.event(event)

    def _history_changed(self, messages: list[Message], replace: bool) -> None:
        if self._listener.follows_history and not self._silent:
            self._listener.history(messages, replace)
        elif replace or is_note(messages[0]):
            self._snapshot(self._conversation.history)

    def _snapshot(self, messages: list[Message]) -> None:
        self._snapshot_history = list(messages)
        if not self._listener.follows_history:
            system = SystemMessage(self._session.system_prompt)
            self._emit(events.MessagesUpdated([to_chat(message) for message in (system, *messages)]))
