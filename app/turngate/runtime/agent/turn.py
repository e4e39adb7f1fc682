"""One turn of a session, from its input to its one ending.

Every way to end is synchronous: when `interrupt` returns, the history is settled, the listener has heard
everything, and nothing more of this turn will follow.
"""

import asyncio
from typing import Protocol

from turngate.protocol import events
from turngate.protocol.content import Content, Message
from turngate.runtime.agent.history import is_note, user_message
from turngate.runtime.agent.loop import Agent, Inbox
from turngate.runtime.agent.outcome import Outcome, failure
from turngate.runtime.agent.session import Engine, Scope, Session
from turngate.runtime.agent.subagents import Team


class Listener(Protocol):
    """A transport's side of one turn."""

    follows_history: bool
    """Whether it takes `history` calls, in place of `messages_updated` events."""

    def event(self, event: events.Event) -> None: ...

    def history(self, messages: list[Message], replace: bool) -> None: ...

    async def pace(self) -> None:
        """Return once the client has room for more of the stream."""

    def ended(self, outcome: Outcome) -> None: ...


class Turn:
    def __init__(self, engine: Engine, session: Session, listener: Listener) -> None:
        self._session = session
        self._listener = listener
        self._strict = engine.strict
        self._silent = False
        self._over = False
        self._task: asyncio.Task[None] | None = None
        self._reported = list(session.history)
        """The input and the last snapshot: all that Jan keeps of a turn that did not succeed."""
        scope = Scope(engine, session, self._emit, listener.pace)
        self.inbox = Inbox()
        self._team = Team(scope, self.inbox)
        self._agent = Agent(
            scope,
            system_prompt=session.system_prompt,
            history=session.history,
            tools=session.tools,
            inbox=self.inbox,
            emit=self._emit,
            report=self._history_changed,
            subagents=self._team if session.subagents else None,
        )

    def start(self, content: Content) -> None:
        """The first event follows once the caller has yielded, so its reply can go first."""
        message = user_message(content)
        self._reported.append(message)
        self.inbox.put(message)
        self._task = asyncio.create_task(self._run(0))

    def carry_on(self, step: int) -> None:
        self._agent.resume_calls()
        self._task = asyncio.create_task(self._run(step))

    def steer(self, content: Content) -> None:
        self.inbox.put(user_message(content))

    def interrupt(self, reason: events.CancelReason) -> None:
        if not self._over:
            self._unwind(reason)
            self._end(Outcome("interrupted"))

    def abort(self, error: str) -> None:
        """End with no further event, for a client that has no room for any."""
        if not self._over:
            self._silent = True
            self._unwind("interrupted")
            self._end(Outcome("error", error))

    async def _run(self, step: int) -> None:
        try:
            reply = await self._agent.run(step)
        except Exception as cause:
            outcome = failure(cause, self._session.id)
            self._unwind("interrupted")
            self._emit(events.Error("error", outcome.error or ""))
        else:
            outcome = Outcome("completed")
            self._snapshot(self._agent.history[:-1])
            self._session.history = self._agent.history
            self._emit(events.Done(reply.finish_reason or "stop", reply.usage))
        self._end(outcome)

    def _unwind(self, reason: events.CancelReason) -> None:
        """Stop all work, and leave a history that a strict provider accepts."""
        agent, team, keep = self._agent, self._team, not self._strict
        if self._task:
            self._task.cancel()
        if keep:
            agent.toolbox.keep_answers()
            team.keep_answers()
        for request_id in sorted(agent.toolbox.withdraw() + team.halt()):
            self._emit(events.ToolRequestCancelled(request_id, reason))
        if keep:
            team.report_halted("the turn ended")
            agent.toolbox.give_up()
            agent.keep_partial_text()
            agent.read_inbox()
        self._session.history = list(agent.history) if keep else self._reported

    def _end(self, outcome: Outcome) -> None:
        if not self._over:
            self._over = self._silent = True
            self._session.turns += 1
            self._listener.ended(outcome)

    def _emit(self, event: events.Event) -> None:
        if not self._silent:
            self._listener.event(event)

    def _history_changed(self, messages: list[Message], replace: bool) -> None:
        if self._listener.follows_history and not self._silent:
            self._listener.history(messages, replace)
        elif replace or is_note(messages[0]):
            self._snapshot(self._agent.history)

    def _snapshot(self, messages: list[Message]) -> None:
        self._reported = list(messages)
        if not self._listener.follows_history:
            system = {"role": "system", "content": self._session.system_prompt}
            self._emit(events.MessagesUpdated([system, *messages]))
