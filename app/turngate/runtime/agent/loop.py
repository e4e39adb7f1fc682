"""The agent loop: ask the model, run its calls, and go round until it has nothing more to do or to read."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from typing import Protocol

from turngate.protocol import events
from turngate.protocol.content import Message
from turngate.protocol.jsonio import encode
from turngate.protocol.tools import Tool
from turngate.runtime.agent import compaction
from turngate.runtime.agent.calls import OwnTool, Toolbox
from turngate.runtime.agent.history import sendable, unanswered_calls
from turngate.runtime.agent.session import Scope
from turngate.runtime.providers.base import Endpoint, ModelRequest, ProviderError
from turngate.runtime.providers.reply import Reply

MAX_UNREAD = 1024
MAX_COMPACTIONS_PER_STEP = 4
PREFLIGHT_SHARE = 0.85
"""How full a known context window may get before the history is compacted."""

Report = Callable[[list[Message], bool], None]
"""Hears the messages that the history gained or, with true, that it was replaced by."""


class StepLimitError(Exception):
    """The model wanted another round, and the session allows no more."""


class Subagents(Protocol):
    """What an agent needs to know of those that it dispatches."""

    @property
    def tools(self) -> Sequence[OwnTool]: ...

    @property
    def at_work(self) -> bool: ...


class Inbox:
    """What the model reads before its next request: the input, steers, and notes."""

    def __init__(self) -> None:
        self.unread: deque[tuple[Message, events.Event | None]] = deque()
        self.arrived = asyncio.Event()

    @property
    def full(self) -> bool:
        return len(self.unread) >= MAX_UNREAD

    def put(self, message: Message, on_read: events.Event | None = None) -> None:
        self.unread.append((message, on_read))
        self.arrived.set()


class Agent:
    """One conversation for the length of one turn: the session's own, or a subagent's."""

    def __init__(
        self,
        scope: Scope,
        *,
        system_prompt: str,
        history: Sequence[Message],
        tools: Sequence[Tool],
        inbox: Inbox,
        emit: events.Emit,
        report: Report = lambda messages, replace: None,
        subagents: Subagents | None = None,
        run_id: str | None = None,
    ) -> None:
        self._scope = scope
        self._system: Message = {"role": "system", "content": system_prompt}
        self._inbox = inbox
        self._emit = emit
        self._report = report
        self._subagents = subagents
        self._run_id = run_id
        self._streaming: Reply | None = None
        self.history = list(history)
        self.toolbox = Toolbox(scope, tools, subagents.tools if subagents else (), emit, self._record, run_id)

    def resume_calls(self) -> None:
        """Make `run` begin with the calls that the history leaves unanswered."""
        self.toolbox.take(unanswered_calls(self.history), announce=False)

    async def run(self, step: int = 0) -> Reply:
        """Go on after round `step`, to the final answer. Nothing is unread at the moment this returns."""
        session = self._scope.session
        while True:
            await self.toolbox.run()
            self.read_inbox()
            if step >= session.max_steps > 0:
                raise StepLimitError(f"the run reached its limit of {session.max_steps} model rounds")
            step += 1
            self._emit(events.Step(step, session.max_steps))
            reply = await self._answer(self._scope.engine.config.endpoint(session.model))
            message = reply.message()
            self._streaming = None
            self._record(message)
            if reply.calls:
                self.toolbox.take(message["tool_calls"], announce=True)
                await asyncio.sleep(0)  # a round that needs no I/O must not keep other turns waiting
            elif not self._inbox.unread:
                if not (self._subagents and self._subagents.at_work):
                    return reply
                self._emit(events.Parked())
                await self._inbox.arrived.wait()

    def read_inbox(self) -> None:
        self._inbox.arrived.clear()
        while self._inbox.unread:
            message, on_read = self._inbox.unread.popleft()
            self._record(message)
            if on_read:
                self._emit(on_read)

    def keep_partial_text(self) -> None:
        """Record what the model had said when it was cut off. Half-written calls are dropped."""
        if self._streaming and self._streaming.text:
            self._record({"role": "assistant", "content": self._streaming.text})
        self._streaming = None

    def _record(self, message: Message) -> None:
        self.history.append(message)
        self._report([message], False)

    async def _answer(self, endpoint: Endpoint) -> Reply:
        if endpoint.context_window:
            window = endpoint.context_window * compaction.CHARACTERS_PER_TOKEN * PREFLIGHT_SHARE
            room = int(window) - compaction.size_of([self._system]) - len(encode(self.toolbox.specs))
            if compaction.size_of(self.history) > room > 0:
                await self._compact(endpoint, "preflight", room)
        compactions = 0
        while True:
            self._streaming = reply = Reply(self._emit)
            messages = [self._system, *sendable(self.history)]
            request = ModelRequest(self._scope.session.id, messages, self.toolbox.specs, self._run_id)
            try:
                return await self._complete(endpoint, request, reply)
            except ProviderError as error:
                compactions += 1
                if not error.overflow or reply.begun or compactions > MAX_COMPACTIONS_PER_STEP:
                    raise
                if not await self._compact(endpoint, "context_overflow", compaction.size_of(self.history)):
                    raise

    async def _complete(self, endpoint: Endpoint, request: ModelRequest, reply: Reply) -> Reply:
        await self._scope.engine.models.complete(endpoint, request, reply, self._emit, self._scope.pace)
        return reply

    async def _compact(self, endpoint: Endpoint, reason: events.CompactionReason, too_large: int) -> bool:
        """Whether anything could be shortened. If the summary fails, the history stays as it was."""

        async def ask(messages: list[Message]) -> Reply:
            request = ModelRequest(self._scope.session.id, messages, run_id=self._run_id)
            return await self._complete(endpoint, request, Reply(lambda event: None))

        work = compaction.plan(self.history, too_large)
        if work is None:
            return False
        self._emit(events.Compaction("started", reason))
        try:
            summary, usage = await compaction.summarize(work, ask)
        except ProviderError:
            self._emit(events.Compaction("failed", reason))
            if reason == "preflight":
                return False  # the size was only an estimate, so the request may yet pass
            raise
        self.history = [compaction.summary_message(summary), *work.newer] if work.older else work.newer
        self._report(self.history, True)
        estimate = compaction.size_of(work.older) // compaction.CHARACTERS_PER_TOKEN
        report = events.CompactionReport(
            endpoint.model, (usage and usage.prompt_tokens) or estimate, summary, usage
        )
        self._emit(events.Compaction("finished", reason, len(work.older), report if work.older else None))
        return True
