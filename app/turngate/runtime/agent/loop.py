"""The agent loop: ask the model, run its calls, and go round until it has nothing more to do or to read."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from typing import Protocol

from turngate.protocol import events
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.messages import (
    AssistantMessage,
    Message,
    SystemMessage,
    replace_arguments,
    unanswered_calls,
)
from turngate.protocol.parts import TextPart
from turngate.protocol.tools import Tool
from turngate.runtime.agent import compaction
from turngate.runtime.agent.session import TurnContext
from turngate.runtime.agent.tool_executor import LocalTool, ToolExecutor
from turngate.runtime.providers.base import Endpoint, ModelRequest
from turngate.runtime.providers.errors import ProviderError
from turngate.runtime.providers.response import ResponseBuilder
from turngate.runtime.providers.sanitize import sanitize

MAX_UNREAD = 1024
MAX_COMPACTIONS_PER_STEP = 4
PREFLIGHT_SHARE = 0.85
"""How full a known context window may get before the history is compacted."""

HistoryListener = Callable[[list[Message], bool], None]
"""Is given the messages that were appended to the history or, if the flag is true, that replaced it."""


class StepLimitError(Exception):
    """The model wanted another round, and the session allows no more."""


class Subagents(Protocol):
    """What an agent needs to know of those that it dispatches."""

    @property
    def tools(self) -> Sequence[LocalTool]: ...

    @property
    def has_active(self) -> bool: ...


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
        context: TurnContext,
        *,
        system_prompt: str,
        history: Sequence[Message],
        tools: Sequence[Tool],
        inbox: Inbox,
        emit: events.Emit,
        on_history: HistoryListener = lambda messages, replace: None,
        subagents: Subagents | None = None,
        run_id: str | None = None,
    ) -> None:
        self._context = context
        self._system = SystemMessage(system_prompt)
        self._inbox = inbox
        self._emit = emit
        self._on_history = on_history
        self._subagents = subagents
        self._run_id = run_id
        self._streaming: ResponseBuilder | None = None
        self.history = list(history)
        self.tool_executor = ToolExecutor(
            context, tools, subagents.tools if subagents else (), emit, self._record, self._edit_call, run_id
        )

    def resume_calls(self) -> None:
        """Make `run` begin with the calls that the history leaves unanswered."""
        self.tool_executor.accept(unanswered_calls(self.history), announce=False)

    async def run(self, step: int = 0) -> ResponseBuilder:
        """Run from round `step + 1` to the final answer. The inbox is empty when this returns."""
        session = self._context.session
        max_steps = session.max_subagent_steps if self._run_id else session.max_steps
        while True:
            await self.tool_executor.run()
            self.read_inbox()
            if step >= max_steps > 0:
                raise StepLimitError(
                    f"reached the {max_steps}-turn limit while the model was still calling tools"
                )
            step += 1
            self._emit(events.Step(step, max_steps))
            endpoint = session.endpoint or self._context.runtime.config.endpoint(session.model)
            response = await self._request_answer(endpoint)
            message = response.message()
            self._streaming = None
            self._record(message)
            if response.calls:
                self.tool_executor.accept(message.tool_calls, announce=True)
                await asyncio.sleep(0)  # A round that needs no I/O must still let other turns run.
            elif not self._inbox.unread:
                if not (self._subagents and self._subagents.has_active):
                    return response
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
            self._record(AssistantMessage([TextPart(self._streaming.text)]))
        self._streaming = None

    def _edit_call(self, call_id: str, args: JsonObject) -> None:
        """The listener is not told, because the host made this change and knows of it."""
        replace_arguments(self.history, call_id, encode(args).decode())

    def _record(self, message: Message) -> None:
        self.history.append(message)
        self._on_history([message], False)

    async def _request_answer(self, endpoint: Endpoint) -> ResponseBuilder:
        if endpoint.context_window:
            window = endpoint.context_window * compaction.CHARACTERS_PER_TOKEN * PREFLIGHT_SHARE
            room = int(window) - compaction.size_of([self._system]) - len(encode(self.tool_executor.specs))
            if compaction.size_of(self.history) > room > 0:
                await self._compact(endpoint, "preflight", room)
        compactions = 0
        while True:
            self._streaming = response = ResponseBuilder(self._emit)
            messages = [self._system, *sanitize(self.history)]
            request = ModelRequest(self._context.session.id, messages, self.tool_executor.specs, self._run_id)
            try:
                return await self._complete(endpoint, request, response)
            except ProviderError as error:
                compactions += 1
                if not error.overflow or response.started or compactions > MAX_COMPACTIONS_PER_STEP:
                    raise
                if not await self._compact(endpoint, "context_overflow", compaction.size_of(self.history)):
                    raise

    async def _complete(
        self, endpoint: Endpoint, request: ModelRequest, response: ResponseBuilder
    ) -> ResponseBuilder:
        await self._context.runtime.models.complete(
            endpoint, request, response, self._emit, self._context.backpressure
        )
        return response

    async def _compact(self, endpoint: Endpoint, reason: events.CompactionReason, too_large: int) -> bool:
        """True if the history was shortened. If the summary fails, the history stays as it was."""

        async def ask(messages: list[Message]) -> ResponseBuilder:
            request = ModelRequest(self._context.session.id, messages, run_id=self._run_id)
            return await self._complete(endpoint, request, ResponseBuilder(lambda event: None))

        work = compaction.plan(self.history, too_large)
        if work is None:
            return False
        self._emit(events.Compaction("started", reason))
        try:
            summary, usage = await compaction.summarize(work, ask)
        except ProviderError:
            self._emit(events.Compaction("failed", reason))
            if reason == "preflight":
                return False  # The size was only an estimate, so the request may still pass.
            raise
        self.history = [compaction.summary_message(summary), *work.newer] if work.older else work.newer
        self._on_history(self.history, True)
        estimate = compaction.size_of(work.older) // compaction.CHARACTERS_PER_TOKEN
        report = events.CompactionReport(
            endpoint.model, (usage and usage.prompt_tokens) or estimate, summary, usage
        )
        self._emit(events.Compaction("finished", reason, len(work.older), report if work.older else None))
        return True
