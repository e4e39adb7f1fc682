"""One turn of a hosted agent, from its input to its one ending. The RPC server drives it."""

import asyncio
import inspect
import logging

from turngate.agent.adapter import AgentError, FrameworkAdapter, Run
from turngate.agent.checkpoints import HistoryCheckpoints
from turngate.agent.context import CURRENT_TURN
from turngate.agent.host import HostRequests
from turngate.agent.public_turn import PublicTurn
from turngate.agent.recorder import Recorder
from turngate.protocol import events
from turngate.protocol.conversation.messages import UserMessage, unanswered_calls
from turngate.protocol.conversation.parts import Content
from turngate.protocol.conversation.transcript import CUT_SHORT
from turngate.protocol.turn_options import SessionIdentity, TurnOptions
from turngate.protocol.utils.trace_context import in_trace
from turngate.runtime.agent.loop import Inbox
from turngate.runtime.agent.outcome import TurnOutcome
from turngate.runtime.agent.requests import NOT_RUN, ToolReply
from turngate.runtime.agent.session import AgentSession, RuntimeContext
from turngate.runtime.agent.turn import TurnListener

logger = logging.getLogger(__name__)

_RETRYABLE_STATUSES = (408, 429, 500, 502, 503, 504, 529)


class HostedTurn:
    """Every way to end is synchronous, whatever the agent's code does once it is cancelled."""

    def __init__(
        self,
        adapter: FrameworkAdapter,
        runtime: RuntimeContext,
        session: AgentSession,
        listener: TurnListener,
        options: TurnOptions,
    ) -> None:
        self.inbox = Inbox()
        self.ended = False
        self._adapter = adapter
        self._session = session
        self._listener = listener
        self._identity = options.identity or SessionIdentity(session.id)
        self._cut_text = options.cut.text if options.cut else None
        # Only a gateway sends an identity, and only a gateway has a store to commit to.
        stored = options.identity is not None
        self._recorder = Recorder(session.history, listener, resumable=stored and adapter.can_resume)
        self._host = HostRequests(runtime, session, self._recorder, commits=stored)
        self._task: asyncio.Task[None] | None = None

    def start(self, content: Content) -> None:
        self.inbox.put(UserMessage(content))
        self._task = asyncio.create_task(self._run(resumed=False))

    def resume(self, step: int) -> None:
        self._recorder.step = step
        self._recorder.open_calls = {call.id: call for call in unanswered_calls(self._session.history)}
        if self._cut_text is not None:
            self._recorder.continue_answer(self._cut_text)
        self._task = asyncio.create_task(self._run(resumed=True))

    def interrupt(self, reason: events.CancelReason) -> None:
        self._end(TurnOutcome("interrupted"), reason)

    def abort(self, error: str) -> None:
        self._end(TurnOutcome("error", error))

    async def _run(self, *, resumed: bool) -> None:
        try:
            if resumed:
                await self._answer_open_calls()
                await self._run_agent()
            while self.inbox.unread:
                self._read_inbox()
                await self._run_agent()
        except AgentError as error:
            self._end(TurnOutcome("error", str(error), error.retryable))
        except BaseException as error:  # The agent's code may also call sys.exit(), or cancel itself.
            if not self.ended:
                logger.exception("the agent failed", extra={"session_id": self._identity.id})
                retryable = getattr(error, "status_code", None) in _RETRYABLE_STATUSES
                self._end(TurnOutcome("error", "the agent failed; the gateway's log says why", retryable))
        else:
            self._end(TurnOutcome("completed"))

    async def _run_agent(self) -> None:
        recorder, history = self._recorder, self._session.history
        resumed = not isinstance(history[-1], UserMessage)
        recorder.checkpoints = HistoryCheckpoints(self._adapter.framework, history)
        recorder.usage_so_far(events.TokenUsage())
        recorder.begin_round(resumable=True)
        await self._host.commit()  # From here on, a crash makes the gateway resume the turn or end it.
        turn = PublicTurn(self._identity, history, self._host)
        CURRENT_TURN.set(turn)
        if inspect.isawaitable(deps := self._adapter.make_deps(turn)):
            deps = await deps
        with in_trace(self._identity.traceparent):
            await self._adapter.run(Run(turn, deps, recorder, self._host, resumed))
        recorder.end_stream()

    async def _answer_open_calls(self) -> None:
        """The gateway knows what became of the session's tools. The agent's own are never run again."""
        calls = list(self._recorder.open_calls.values())
        for call in calls:
            if call.name not in self._host.tools:
                self._recorder.result(call.id, ToolReply(CUT_SHORT, is_error=True))
        await asyncio.gather(*(self._host.run_tool(call) for call in calls if call.name in self._host.tools))

    def _read_inbox(self) -> None:
        while self.inbox.unread:
            self._recorder.record(self.inbox.unread.popleft()[0])

    def _end(self, outcome: TurnOutcome, reason: events.CancelReason = "interrupted") -> None:
        if self.ended:
            return
        self.ended, recorder = True, self._recorder
        if self._task and self._task is not asyncio.current_task():
            self._task.cancel()
        requested = self._host.withdraw(reason)
        for call in list(recorder.open_calls.values()):
            may_have_run = call.id in requested or call.name not in self._host.tools
            recorder.result(call.id, ToolReply(CUT_SHORT if may_have_run else NOT_RUN, is_error=True))
        recorder.end_stream(broken_off=True)
        self._read_inbox()
        if outcome.stop_reason == "completed":
            recorder.emit(events.Done(recorder.finish_reason, None))
        elif outcome.error:
            recorder.emit(events.Error("error", outcome.error))
        recorder.closed = True
        self._session.turns += 1
        self._listener.ended(outcome)
