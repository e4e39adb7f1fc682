"""The reducer from a turn's log events to its conversation. It does no I/O.

`GET /messages`, forks, recaps and the adapters all read this state. `web/client/session/transcript.js`
does the same job in a page, and both must pass the cases in `tests/protocol/conversations`.
"""

from collections.abc import Sequence
from typing import Any

from turngate.protocol import events
from turngate.protocol import log_events as log
from turngate.protocol.conversation.messages import ERROR_PREFIX
from turngate.protocol.conversation.parts import Content
from turngate.protocol.conversation.transcript import (
    DENIED,
    MAY_HAVE_RUN,
    NO_RESULT,
    AssistantEntry,
    LoggedCall,
    StreamedText,
    TextKind,
    ToolEntry,
    ToolOutput,
    UserEntry,
    for_model,
    lost_result,
    message_id,
)
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.tools import HOST_PREFIX, Tool

_TEXT_KINDS: dict[type, TextKind] = {events.Token: "text", events.Reasoning: "reasoning"}


def is_text(event: log.LogEvent) -> bool:
    """Whether it is a delta of an answer or of its reasoning."""
    return type(event) is log.Item and type(event.event) in _TEXT_KINDS


class TurnReducer:
    """Apply the log to it from the turn's `turn/accepted` on. It ignores the events of other turns."""

    def __init__(self, turn_id: str, tools: Sequence[Tool] = ()) -> None:
        self.turn_id = turn_id
        self.input: Content = ""
        self.origin: log.Origin | None = None
        self.parts: list[StreamedText | LoggedCall] = []
        """Texts and calls in the order in which they can be shown, including the calls of subagents."""
        self.pending: dict[str, LoggedCall] = {}
        """The calls that have an open request, by its id."""
        self.ending: log.TurnCompleted | None = None
        self.rewound_taken_text = False
        self._tools = tools
        self._at = ""
        self._round = 0
        self._entries: list[UserEntry | AssistantEntry | ToolEntry] = []
        self._draft = AssistantEntry()  # The answer that the model is writing.
        self._steers: list[UserEntry] = []  # These join the entries when the round ends.
        self._unreported: list[LoggedCall] = []  # The runtime has reported no result for these.
        self._changed: dict[StreamedText | LoggedCall, None] = {}

    def messages(self, first_seq: int) -> list[JsonObject]:
        """The turn so far in chat form. Once it has ended, each call is followed by exactly one result."""
        found = []
        for index, entry in enumerate([*self._entries, *filter(None, [self._draft]), *self._steers]):
            partial = {"partial": True} if entry is self._draft else {}
            place = {"turnId": self.turn_id, "createdAt": entry.at or self._at}
            found.append({"id": message_id(first_seq, index), **entry.to_chat(), **place, **partial})
        # A scheduled turn that never started has an ending, and no message.
        if found and self.ending and self.ending.stop_reason != "completed":
            found[-1].update(stopReason=self.ending.stop_reason, error=self.ending.error)
        if self.ending and self.ending.finish_reason:
            found[-1].update(
                finishReason=self.ending.finish_reason, finishDetail=self.ending.finish_detail or None
            )
        return found

    def text(self) -> str:
        """What the model wrote, with a blank line between its answers."""
        answers = (entry for entry in (*self._entries, self._draft) if isinstance(entry, AssistantEntry))
        return "\n\n".join(filter(None, (answer.text("text") for answer in answers)))

    def take_changes(self) -> list[StreamedText | LoggedCall]:
        """The parts that are new, have more text or have got their output since the last call."""
        changed, self._changed = self._changed, {}
        return list(changed)

    def put_back(self) -> None:
        """Undo what was taken, so that another response can begin from here without reading the log."""
        self._changed = dict.fromkeys(self.parts)
        for part in self.parts:
            if isinstance(part, StreamedText):
                part.put_back()

    def apply(self, event: log.LogEvent) -> None:
        if getattr(event, "turn_id", None) != self.turn_id:
            return
        self._at = event.at or self._at
        # Most events are deltas, so they are recognized without `match`, which is slow.
        if type(event) is log.Item and (kind := _TEXT_KINDS.get(type(event.event))):
            self._add_text(kind, event.seq, event.event.text)
            return
        match event:
            case log.Item():
                self._apply_item(event)
            case log.TurnAccepted():
                self.input, self.origin = event.input, event.origin
                self._entries.append(UserEntry(event.input, self._at, event.origin))
            case log.TurnSteered():
                self._steers.append(UserEntry(event.input, self._at))
            case log.TurnRewound():
                for text in self._draft.texts.values():
                    text.deltas = [delta for delta in text.deltas if delta[0] <= event.after_seq]
                    self.rewound_taken_text |= text.taken_seq > event.after_seq
            case log.RequestResolved() if call := self.pending.pop(event.request_id, None):
                self._resolve(call, event)
            case log.TurnCompleted():
                self.ending = event
                self._end_round()
                for part in self.parts:
                    if isinstance(part, LoggedCall):
                        self._set_output(part, NO_RESULT)

    def _apply_item(self, item: log.Item[Any]) -> None:
        match event := item.event:
            case events.Step():
                self._end_round()
                self._round += 1
            case events.ToolCall():
                call = LoggedCall(self._round, event.id, event.name, {} if event.args is None else event.args)
                self._draft.calls.append(call)
                self._unreported.append(call)
            case log.CallRequest():
                self._open_request(event, event.run_id or None, item)
            case events.ToolResult():
                self._report(event, None, item.seq)
            case events.ToolDetails() if self._entries:
                if isinstance(last := self._entries[-1], ToolEntry) and last.call_id == event.id:
                    last.details = event.details
            case events.Subagent(event=log.CallRequest() as request):
                self._open_request(request, event.run_id, item)
            case events.Subagent(event=events.ToolResult() as result):
                self._report(result, event.run_id, item.seq)

    def _add_text(self, kind: TextKind, seq: int, delta: str) -> None:
        if delta:
            if (text := self._draft.texts.get(kind)) is None:
                text = self._draft.texts[kind] = StreamedText(self._round, kind)
                self.parts.append(text)
            text.deltas.append((seq, delta))
            self._changed[text] = None

    def _open_request(self, request: log.CallRequest, run_id: str | None, item: log.Item[Any]) -> None:
        same_id = self._find(request.call_id, run_id)
        call = next((c for c in same_id if not c.output and c.request_id not in self.pending), None)
        if call is None:
            self._unreported.append(call := LoggedCall(self._round, request.call_id, None, {}, run_id))
        self._show(call, request.tool_name, item.seq)
        if request.args is not None:
            call.args = request.args
        call.request_id, call.on_server = request.request_id, item.executor == "server"
        call.needs_approval = isinstance(request, log.PermissionRequested)
        self.pending[call.request_id] = call
        if run_id is None and not call.needs_approval:
            self._end_draft()

    def _resolve(self, call: LoggedCall, event: log.RequestResolved) -> None:
        answer = call.answer = event.answer or log.RequestAnswer()
        if event.outcome == "cancelled":
            self._set_output(call, NO_RESULT)
        elif call.needs_approval:
            if event.outcome == "timeout" or answer.decision == "deny":
                self._set_output(call, DENIED)
            elif answer.args is not None:
                call.args = answer.args
        elif event.outcome in ("answered", "unknown"):  # After a timeout, the runtime reports the result.
            call.answered = True
            given = ToolOutput(answer.content or "", bool(answer.is_error))
            self._set_output(call, given if event.outcome == "answered" else ToolOutput(MAY_HAVE_RUN, True))

    def _report(self, result: events.ToolResult, run_id: str | None, seq: int) -> None:
        """Record the result that the runtime gave the model."""
        if (call := next(iter(self._find(result.id, run_id)), None)) is None:
            return
        self._unreported.remove(call)
        if not call.id:  # The runtime ran one of its own tools, or refused the call.
            self._show(call, declared_name(call.advertised_name or "", self._tools), seq)
        text, failed = result.content, result.is_error
        output = self._set_output(
            call, ToolOutput(text.removeprefix(ERROR_PREFIX) if failed else text, failed)
        )
        if call.advertised_name is not None:
            self._end_draft()
            # The runtime reports only text, while the client's answer may have had images.
            content = output.content if isinstance(output.content, list) else text
            self._entries.append(ToolEntry(call.call_id, ToolOutput(content, failed), self._at))

    def _find(self, call_id: str, run_id: str | None) -> list[LoggedCall]:
        return [call for call in self._unreported if call.call_id == call_id and call.run_id == run_id]

    def _show(self, call: LoggedCall, name: str, seq: int) -> None:
        if not call.id:
            call.id, call.name = f"{self.turn_id}-{seq}", name
            self.parts.append(call)
            self._changed[call] = None

    def _set_output(self, call: LoggedCall, output: ToolOutput) -> ToolOutput:
        if call.output is None:
            call.output = output
            self._changed[call] = None
        return call.output

    def _end_draft(self) -> None:
        if self._draft:
            self._draft.at = self._at
            self._entries.append(self._draft)
        self._draft = AssistantEntry()

    def _end_round(self) -> None:
        """Give a result to each call that the runtime left without one, as it does when it dies."""
        self._end_draft()
        for call in self._unreported:
            if call.advertised_name is not None:
                output = call.output if call.answered else None
                lost = lost_result(call.advertised_name, held_back=call.held_back)
                told = ToolOutput(for_model(*output), output.is_error) if output else ToolOutput(lost, True)
                self._entries.append(ToolEntry(call.call_id, told, self._at))
        self._unreported = [call for call in self._unreported if call.run_id]
        self._entries += self._steers
        self._steers = []


def declared_name(advertised: str, tools: Sequence[Tool]) -> str:
    found = (tool.name for tool in tools if tool.advertised == advertised)
    return next(found, advertised.removeprefix(HOST_PREFIX))
