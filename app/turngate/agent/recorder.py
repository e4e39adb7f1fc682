"""Turns what a framework does into a turn's events and the session's history."""

from collections.abc import Callable, Sequence
from typing import Literal

from turngate.agent.checkpoints import HistoryCheckpoints, State
from turngate.agent.continuation import Continuation
from turngate.protocol import events
from turngate.protocol.conversation.messages import (
    AssistantMessage,
    AssistantPart,
    Message,
    ReasoningPart,
    ToolCallPart,
    ToolMessage,
)
from turngate.protocol.conversation.parts import TextPart
from turngate.runtime.agent.requests import ToolReply
from turngate.runtime.agent.turn import TurnListener


class Recorder:
    """A round is one answer of the model and the results of its calls. Nothing is recorded once `closed`."""

    checkpoints: HistoryCheckpoints
    """Set before each run of the framework."""

    def __init__(self, history: list[Message], listener: TurnListener, *, resumable: bool) -> None:
        self.history = history
        self.step = 0
        self.closed = False
        self.open_calls: dict[str, ToolCallPart] = {}
        """The calls of the last answer that have no result yet, by id."""
        self.last_text = ""
        """The text of the last answer."""
        self.finish_reason = "stop"
        self._listener = listener
        self._resumable = resumable
        self._continuation: Continuation | None = None
        self._awaits_answer = False
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._started_calls: set[str] = set()
        self._reported = events.TokenUsage()

    def emit(self, event: events.Event) -> None:
        if not self.closed:
            self._listener.event(event)

    def record(self, message: Message) -> None:
        if not self.closed:
            self.history.append(message)
            if self._listener.follows_history:
                self._listener.history([message], False)

    def no_resume(self, scope: Literal["round", "turn"] = "round") -> None:
        """Tell the gateway not to resume the turn if the process is lost during this round, or at all."""
        if self._resumable:
            self.emit(events.NoResume(scope))

    def continue_answer(self, sent: str) -> None:
        """The round began in a process that was lost, and `sent` is its answer so far."""
        self._awaits_answer = True
        if sent:
            self._text, self._continuation = [sent], Continuation(sent)

    def begin_round(self, *, resumable: bool = False) -> None:
        """Does nothing if the round has begun already. It is `resumable` if the history holds its state."""
        if not self._awaits_answer:
            self._fail_open_calls("the agent gave this call no result")
            self._awaits_answer, self.step = True, self.step + 1
            self.emit(events.Step(self.step, 0))
            if not resumable:
                self.no_resume()

    def begin_request(self, state: Callable[[], State]) -> Continuation | None:
        """The agent is about to ask its model. Returns the answer that the model must carry on, if any.

        A new round first stores the framework's state, which tools and handoffs may have changed.
        """
        stores = self._resumable and not self._awaits_answer and not self.open_calls
        if checkpoint := self.checkpoints.write(state()) if stores else None:
            self._record_answer(AssistantMessage([], checkpoint))
        self.begin_round(resumable=checkpoint is not None)
        return self._continuation if self._continuation and not self._continuation.begun else None

    async def text(self, delta: str) -> None:
        if self._continuation and delta:
            delta = self._continuation.add(delta)
        if delta:
            self._text.append(delta)
            await self._stream(events.Token(delta))

    async def reasoning(self, delta: str) -> None:
        if delta and not self._continuation:  # That reasoning would be about the cut.
            self._reasoning.append(delta)
            await self._stream(events.Reasoning(delta))

    async def call_delta(self, call_id: str, name: str, delta: str) -> None:
        """A fragment of the arguments of a call that the model is writing."""
        if call_id not in self._started_calls:
            self._started_calls.add(call_id)
            self._flush_held_text()
            await self._stream(events.ToolCallStarted(call_id, name))
        if delta:
            await self._stream(events.ToolCallArgsDelta(call_id, delta))

    def discard_stream(self) -> None:
        """The framework has rejected the round's answer, and will ask for another."""
        if self._continuation is None or self._continuation.begun:
            self._text, self._reasoning, self._continuation = [], [], None
            self.emit(events.Rewind())

    async def answer(
        self, text: str = "", calls: Sequence[ToolCallPart] = (), state: State | None = None
    ) -> None:
        """The model's whole answer, and the framework's state with it. `text` is shown unless it streamed."""
        self.begin_round()
        if (cut := self._continuation) and not cut.streamed:
            self._continuation = None
            await self.text(text.removeprefix(cut.sent))
        elif not self._text:
            await self.text(text)
        self.end_stream(calls, state)

    def end_stream(
        self, calls: Sequence[ToolCallPart] = (), state: State | None = None, *, broken_off: bool = False
    ) -> None:
        """Record what has streamed as an answer, if there is anything."""
        if not broken_off:
            self._flush_held_text()
        self._continuation = None
        self.last_text, reasoning = "".join(self._text), "".join(self._reasoning)
        self._text, self._reasoning, self._awaits_answer = [], [], False
        self._started_calls.clear()
        parts: list[AssistantPart] = [ReasoningPart(reasoning)] if reasoning else []
        parts += [TextPart(self.last_text)] if self.last_text else []
        if self.last_text or calls or state is not None:
            checkpoint = None if state is None else self.checkpoints.write(state)
            self._record_answer(AssistantMessage([*parts, *calls], checkpoint))
        for call in calls:
            self.open_calls[call.id] = call
            self.emit(events.ToolCall(call.id, call.name, call.parse_arguments()))

    def result(self, call_id: str, answer: ToolReply) -> None:
        """Only the first result of an open call counts, so a framework may report it again."""
        if self.open_calls.pop(call_id, None):
            answer.report(call_id, self.record, self.emit)

    async def finish(self, state: State, output: str = "") -> None:
        """The run is over. `output` is its result, which is shown if the last answer did not say it."""
        if output and (self.open_calls or not self.last_text or isinstance(self.history[-1], ToolMessage)):
            await self.answer(output, state=state)
        else:
            self.save(state)

    def save(self, state: State) -> None:
        """Store the framework's state as the run leaves it."""
        self._fail_open_calls("the run ended before this call had a result")
        if self._text or state != self.checkpoints.state or self.history[-1].provider_data is None:
            self.end_stream(state=state)

    def usage_so_far(self, total: events.TokenUsage) -> None:
        """Report what a run's total has gained. An empty total begins a new run."""
        before, self._reported = self._reported, total
        names = total.__struct_fields__
        gains = (max((getattr(total, name) or 0) - (getattr(before, name) or 0), 0) for name in names)
        if (gained := events.TokenUsage(*gains)).total_tokens:
            self.emit(events.TurnUsage(gained))

    def _record_answer(self, message: AssistantMessage) -> None:
        self.no_resume()  # The agent's checks of the answer, and its own tools, come next.
        self.record(message)

    def _fail_open_calls(self, why: str) -> None:
        for call_id in list(self.open_calls):
            self.result(call_id, ToolReply(why, is_error=True))

    def _flush_held_text(self) -> None:
        if self._continuation and (held := self._continuation.flush()):
            self._text.append(held)
            self.emit(events.Token(held))

    async def _stream(self, event: events.Event) -> None:
        self.begin_round()
        self.emit(event)
        await self._listener.backpressure()
