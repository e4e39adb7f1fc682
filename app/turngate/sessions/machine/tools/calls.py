"""Tool calls from the runtime's request to their result: the check of their arguments, and their deadlines.

There is no I/O here. What clients do with a call is in `approvals.py`, `claims.py` and `pages.py`.
"""

from typing import NamedTuple

import msgspec

from turngate.protocol.conversation.parts import Content
from turngate.protocol.conversation.transcript import NOT_APPROVED_IN_TIME, for_model
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.log_events import Item
from turngate.protocol.tools import Answer, Tool
from turngate.sessions.machine.effects import CheckArguments, CheckPrompt
from turngate.sessions.machine.outbox import Outbox
from turngate.sessions.machine.records import Call
from turngate.sessions.machine.tools.approvals import Approvals
from turngate.sessions.machine.tools.claims import Claims
from turngate.sessions.machine.tools.pages import Pages
from turngate.sessions.machine.tools.requests import CALL_FIELDS, with_note
from turngate.settings import Limits


class Verdict(NamedTuple):
    """What `before_tool` has said of a call."""

    denial: str | None = None
    approval: bool = False


NO_OBJECTION = Verdict()


class Calls(Approvals, Claims, Pages):
    def __init__(self, log: Outbox, limits: Limits) -> None:
        super().__init__(log, limits)
        self._unchecked: list[Call] = []
        """Calls that are being checked. They are not stored: a resumed turn asks again."""

    # From the runtime

    def tool_requested(self, event: JsonObject) -> None:
        call = _call_from(event)
        call.page_tool = self._page_tool(call)
        if earlier := self._asked_before(call):
            earlier.runtime_id = call.runtime_id
            self._send_result(earlier)
        elif tool := self._tool(call):
            self._unchecked.append(call)
            self._log.effects.append(CheckArguments(call, tool))
        else:
            self._finish(self._add(call), Answer(f"there is no host tool '{call.tool_name}'", True))

    def checked(self, call: Call, tool: Tool, problem: str | None, verdict: Verdict = NO_OBJECTION) -> None:
        """Offer the call to clients, or tell the model what is wrong with it."""
        if call not in self._unchecked:
            return  # It was cancelled meanwhile.
        self._unchecked.remove(call)
        self._add(call)
        call.executor, call.source, call.read = tool.executor, tool.source, tool.capability == "read"
        call.always_asks = tool.approval == "always" or verdict.approval
        if problem:
            refusal = f"arguments for host tool '{tool.name}' do not match its schema: {problem}"
            self._finish(call, Answer(refusal, True))
        elif verdict.denial:
            self._deny(call, f"denied by the application: {verdict.denial}")
        elif verdict.approval or (
            tool.needs_approval(self._log.config.permissions) and not self._is_granted(call)
        ):
            self._ask(call)
        else:
            self._open(call, "tool", call.extra)

    def prompt_requested(self, event: JsonObject, wrapper: JsonObject | None) -> None:
        """The runtime asks permission for one of its own tools. A subagent's prompt comes in `wrapper`."""
        call = _call_from(event)
        call.own_prompt, call.takes_reason = True, call.extra.pop("takes_reason", None) is True
        if isinstance(schema := call.extra.get("parameters"), dict):
            call.edit_schema = schema
        fields, call.extra = call.extra, {"run_id": wrapper.get("run_id")} if wrapper else {}
        self._unchecked.append(call)
        self._log.effects.append(CheckPrompt(call, fields, wrapper))

    def prompt_checked(self, prompt: CheckPrompt, verdict: Verdict = NO_OBJECTION) -> None:
        if (call := prompt.call) not in self._unchecked:
            return
        self._unchecked.remove(call)
        call.always_asks = verdict.approval
        if verdict.denial:
            self._give_reason(call, verdict.denial, denied=True)
            self._send_decision(call, "deny", call.reason)
        elif self._is_granted(call):
            self._send_decision(call, "allow_once")
        else:
            fields = prompt.fields | ({"offers_always": False} if verdict.approval else {})
            self._open(self._add(call), "permission", fields, prompt.wrapper)

    def withdrawn(self, reason: str, *, runtime_id: str | None = None, run_id: str | None = None) -> None:
        """The runtime no longer waits for one request, or for those of a subagent."""
        for call in (*self._unchecked, *self.open()):
            if call.runtime_id == runtime_id if runtime_id else call.run_id == run_id:
                call.runtime_id = None
                self._cancel(call, reason)

    def forget(self, call_id: str | None = None) -> None:
        """Drop results that have reached the history: one call's, or every finished call's."""
        if call_id is None:
            self.sent_notes.clear()
        self._state.calls = [c for c in self._state.calls if c.request_id or call_id not in (None, c.call_id)]

    # From the turn and the clock

    def deadline(self) -> float | None:
        times = [time for call in self.open() for time in (call.expires_at, call.lapses_at) if time]
        return min((*times, *filter(None, self._page_deadlines())), default=None)

    def tick(self) -> None:
        now = self._log.now()
        for call in self.open():
            if call.expires_at <= now:
                self._time_out(call)
            elif call.lapses_at is not None and call.lapses_at <= now:
                self._expire_claim(call)
        self.review_pages()

    def cancel_all(self, reason: str) -> None:
        self._send_held()
        for call in (*self._unchecked, *self.open()):
            self._cancel(call, reason)

    def runtime_gone(self) -> None:
        """From now on results are kept, until the runtime of a resumed turn asks for them again."""
        self._unchecked.clear()
        self._held, self._held_until = [], None
        for call in self._state.calls:
            call.runtime_id = None

    def results(self) -> dict[str, Content]:
        """Results that a lost runtime may not have put in the history, by call id."""
        found = ((c.call_id, with_note(c, c.result)) for c in self._state.calls if c.result)
        return {call_id: for_model(result.content, result.is_error) for call_id, result in found}

    def newest_context(self) -> str | None:
        """The context that came with one of those results."""
        contexts = (call.result.context for call in reversed(self._state.calls) if call.result)
        return next((context for context in contexts if context is not None), None)

    def _asked_before(self, asked: Call) -> Call | None:
        """The call that a resumed turn asks for again."""
        if asked.run_id:
            return None
        waiting = (call for call in self._state.calls if call.runtime_id is None)
        return next((call for call in waiting if call.call_id == asked.call_id), None)

    def _time_out(self, call: Call) -> None:
        if call.kind == "permission":
            self._resolve(call, "timeout")
            self._deny(call, NOT_APPROVED_IN_TIME)
        elif not self._resolve_if_may_have_run(call):
            self._resolve(call, "timeout")
            seconds = self._tool_timeout(call)
            self._finish(call, Answer(f"tool '{call.tool_name}' timed out after {seconds:g} seconds", True))

    def _cancel(self, call: Call, reason: str) -> None:
        if call in self._unchecked:
            self._unchecked.remove(call)
            return
        if call.kind == "tool":
            event = {"type": "tool_request_cancelled", "request_id": call.request_id, "reason": reason}
            self._log.event(Item(turn_id=self._turn_id, event=event))
        if not self._resolve_if_may_have_run(call):
            self._resolve(call, "cancelled")
            self._state.calls.remove(call)


def _call_from(event: JsonObject) -> Call:
    extra = {key: value for key, value in event.items() if key not in CALL_FIELDS}
    call_id, name, runtime_id = (str(event.get(key)) for key in ("call_id", "tool_name", "request_id"))
    return Call(call_id, name, msgspec.Raw(encode(event.get("args"))), extra, runtime_id)
