"""The agent loop: ask the model, run its calls, and go round until it has nothing more to do or to read."""

import asyncio
from collections import deque
from collections.abc import Sequence
from typing import Protocol

from msgspec.structs import replace

from turngate.protocol import events
from turngate.protocol.conversation.messages import (
    AssistantMessage,
    Message,
    ToolCallPart,
    field_of,
    unanswered_calls,
)
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.tools import Tool
from turngate.protocol.turn_options import CutPoint
from turngate.runtime.agent.conversation import Conversation
from turngate.runtime.agent.history import note
from turngate.runtime.agent.model_caller import ModelCaller
from turngate.runtime.agent.model_view import REFUSED, UNFINISHED, with_field
from turngate.runtime.agent.output import MAX_CORRECTIONS, output_problem
from turngate.runtime.agent.session import TurnContext
from turngate.runtime.agent.tool_executor import LocalTool, ToolExecutor
from turngate.runtime.providers.response import INCOMPLETE_REASONS, ResponseBuilder

MAX_UNREAD = 1024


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


class AgentLoop:
    """One conversation for the length of one turn: the session's own, or a subagent's."""

    def __init__(
        self,
        context: TurnContext,
        *,
        system_prompt: str,
        conversation: Conversation,
        inbox: Inbox,
        emit: events.Emit,
        subagents: Subagents | None = None,
        tools: Sequence[Tool] | None = None,
        run_id: str | None = None,
    ) -> None:
        self._context = context
        self._conversation = conversation
        self._inbox = inbox
        self._emit = emit
        self._subagents = subagents
        self._run_id = run_id
        self._corrections = 0
        self._fixed_tools = tools
        self._cut: CutPoint | None = None
        local_tools = subagents.tools if subagents else ()
        self.tool_executor = ToolExecutor(context, conversation, local_tools, emit, run_id)
        self.tool_executor.allow(self._host_tools)
        self.model = ModelCaller(context, conversation, system_prompt, emit, run_id)

    @property
    def _host_tools(self) -> Sequence[Tool]:
        """The session's tools may change during a turn. A subagent keeps those that it was given."""
        return self._context.session.tools if self._fixed_tools is None else self._fixed_tools

    @property
    def tool_specs(self) -> list[JsonObject]:
        return self.tool_executor.specs(self._host_tools)

    def resume(self, cut: CutPoint) -> None:
        """Make `run` begin with the answer that was cut, or the calls that the history leaves unanswered."""
        self._conversation.resume()
        self._cut, self.model.sent_text = cut, cut.text or ""
        self.tool_executor.accept(unanswered_calls(self._conversation.history), announce=())

    async def run(self, step: int = 0) -> ResponseBuilder:
        """Run from round `step + 1` to the final answer. The inbox is empty when this returns."""
        response = await self._finish_cut_round(self._cut, step) if self._cut else None
        while True:
            if response is None:
                await self.tool_executor.run()
                self.read_inbox()
                step += 1
                self._begin_round(step)
                response = await self._answer(step)
            if self.tool_executor.has_calls:
                await asyncio.sleep(0)  # A round that needs no I/O must still let other turns run.
            elif not self._inbox.unread:
                if self._subagents and self._subagents.has_active:
                    self._emit(events.Parked())
                    await self._inbox.arrived.wait()
                else:
                    await self._check_output(response)
                    if not self._inbox.unread:
                        return response
            response = None

    def read_inbox(self) -> None:
        self._inbox.arrived.clear()
        while self._inbox.unread:
            message, on_read = self._inbox.unread.popleft()
            self._conversation.record(message)
            if on_read:
                self._emit(on_read)

    async def _answer(self, step: int) -> ResponseBuilder:
        offered = self._host_tools
        response = await self.model.answer(step, self.tool_specs)
        # The calls may also use tools that were added while the model was answering.
        self.tool_executor.allow([*offered, *self._host_tools])
        message = self._message(response)
        self._conversation.record(message)
        self.tool_executor.accept(message.tool_calls)
        return response

    async def _finish_cut_round(self, cut: CutPoint, step: int) -> ResponseBuilder | None:
        """The answer of round `step`, unless the turn goes on with that round's calls or with the next."""
        if cut.text is not None:
            return await self._answer(step)
        last = self._conversation.history[-1]
        if not isinstance(last, AssistantMessage):
            return None
        if last.tool_calls:
            self.tool_executor.accept(last.tool_calls, announce=cut.unannounced)
            return None
        finish_reason = str(field_of(last, REFUSED) or field_of(last, UNFINISHED) or "stop")
        if finish_reason == "error":
            raise TurngateError("unavailable", "the model's answer broke off")
        response = ResponseBuilder()
        response.add_text(last.content)
        response.finish(finish_reason)
        return response

    def _begin_round(self, step: int) -> None:
        context = self._context
        max_steps = context.session.max_subagent_steps if self._run_id else context.session.max_steps
        if step > max_steps > 0:
            raise StepLimitError(
                f"reached the {max_steps}-turn limit while the model was still calling tools"
            )
        # A subagent may use at most half of the turn's remaining rounds, so that the others can finish.
        if self._run_id and 0 < context.options.max_rounds <= context.rounds + step:
            raise StepLimitError(f"it used up its share of the turn's model rounds, after {step - 1}")
        context.rounds += 1
        self._emit(events.Step(step, max_steps))

    def _message(self, response: ResponseBuilder) -> AssistantMessage:
        """No call of an answer that was cut short is run: the model had not finished deciding on them."""
        message = response.message()
        if response.finish_reason not in INCOMPLETE_REASONS or self._context.runtime.strict:
            return message
        message = replace(message, parts=[p for p in message.parts if not isinstance(p, ToolCallPart)])
        filtered = response.finish_reason == "content_filter"
        return with_field(message, REFUSED if filtered else UNFINISHED, response.finish_reason)

    async def _check_output(self, response: ResponseBuilder) -> None:
        """If the answer does not follow the turn's output schema, ask the model to correct it."""
        schema = None if self._run_id else self._context.options.output_schema
        if schema is None or response.finish_reason in INCOMPLETE_REASONS:
            return
        if problem := await output_problem(self._context, response.text):
            self._corrections += 1
            if self._corrections > MAX_CORRECTIONS:
                detail = (
                    f"the answer does not match outputSchema after {self._corrections} attempts: {problem}"
                )
                raise TurngateError("invalid_request", detail)
            advice = "Answer again, with only the corrected JSON."
            self._inbox.put(note(f"Your answer does not match the JSON Schema: {problem}\n{advice}"))
