"""Tool calls from the runtime's request to their result: checks, approvals, claims and deadlines. No I/O.

A call has at most one open request at a time: first for permission, then for the tool itself. Each request
is resolved exactly once, in `_resolve`, and a claim on a call that is not `read` is never given up.
"""

import secrets
from collections.abc import Hashable

import msgspec

from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import digest, new_id
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.log_events import (
    Decision,
    Item,
    Outcome,
    RequestAnswer,
    RequestResolved,
    ToolClaimed,
    ToolReleased,
)
from turngate.protocol.parts import Content
from turngate.protocol.tools import Tool
from turngate.protocol.transcript import MAY_HAVE_RUN, for_model
from turngate.sessions.machine import records
from turngate.sessions.machine.effects import CheckArguments, ReportTiming, SendDecision, SendResult
from turngate.sessions.machine.outbox import Outbox
from turngate.sessions.machine.records import Answer, Call, RequestKind
from turngate.settings import Limits

GATEWAY_CLAIM_KEY = secrets.token_hex(32)
"""The only key that claims or answers a call with a `source`. It never leaves this process."""

_CALL_FIELDS = ("type", "request_id", "call_id", "tool_name", "args")
_APPROVAL_FIELDS = {"capability": "run", "path": None, "prompt_kind": "mcp", "offers_always": True}


class Calls:
    def __init__(self, log: Outbox, limits: Limits) -> None:
        self._log = log
        self._state = log.state
        self._limits = limits
        self._unchecked: list[Call] = []
        """Calls whose arguments are being checked. They are not stored: a resumed turn asks again."""
        self._holders: dict[str, set[Hashable]] = {}
        """The sockets that hold the claim on each request."""

    def open(self) -> list[Call]:
        return [call for call in self._state.calls if call.request_id]

    @property
    def gateway_is_acting(self) -> bool:
        """Whether the gateway itself is running a call that could not be run again."""
        return any(call.source and call.claim and not call.read for call in self.open())

    # From the runtime

    def tool_requested(self, event: JsonObject) -> None:
        call = _call_from(event)
        if earlier := self._asked_before(call):
            earlier.runtime_id = call.runtime_id
            self._send_result(earlier)
        elif tool := next((tool for tool in self._log.config.tools if tool.name == call.tool_name), None):
            self._unchecked.append(call)
            self._log.effects.append(CheckArguments(call, tool))
        else:
            self._finish(self._add(call), Answer(f"there is no host tool '{call.tool_name}'", True))

    def checked(self, call: Call, tool: Tool, problem: str | None) -> None:
        """Offer the call to clients, or tell the model what is wrong with its arguments."""
        if call not in self._unchecked:
            return  # It was cancelled meanwhile.
        self._unchecked.remove(call)
        self._add(call)
        call.executor, call.source, call.read = tool.executor, tool.source, tool.capability == "read"
        by_default = self._log.config.permissions == "jan" and not call.read
        needs_approval = by_default if tool.approval is None else tool.approval
        if problem:
            refusal = f"arguments for host tool '{tool.name}' do not match its schema: {problem}"
            self._finish(call, Answer(refusal, True))
        elif needs_approval and _grant(call) not in self._state.always_allowed:
            self._open(call, "permission", call.extra | _APPROVAL_FIELDS)
        else:
            self._open(call, "tool", call.extra)

    def prompt_requested(self, event: JsonObject, wrapper: JsonObject | None) -> None:
        """The runtime asks permission for one of its own tools. A subagent's prompt comes in `wrapper`."""
        call = _call_from(event)
        call.own_prompt = True
        if _grant(call) in self._state.always_allowed:
            self._send_decision(call, "allow_once")
            return
        fields, call.extra = call.extra, {"run_id": wrapper.get("run_id")} if wrapper else {}
        self._open(self._add(call), "permission", fields, wrapper)

    def withdrawn(self, reason: str, *, runtime_id: str | None = None, run_id: str | None = None) -> None:
        """The runtime no longer waits for one request, or for those of a subagent."""
        for call in (*self._unchecked, *self.open()):
            if call.runtime_id == runtime_id if runtime_id else call.extra.get("run_id") == run_id:
                call.runtime_id = None
                self._cancel(call, reason)

    def forget(self, call_id: str | None = None) -> None:
        """Drop results that have reached the history: one call's, or every finished call's."""
        self._state.calls = [c for c in self._state.calls if c.request_id or call_id not in (None, c.call_id)]

    # From clients

    def claim(self, request_id: str, key: str, holder: Hashable | None, *, operator: bool) -> None:
        """`holder` is the claiming socket, or None over REST."""
        call = self._tool_request(request_id, key, operator)
        if call.claim is None:
            call.claim, call.by_socket = digest(key), True
            self._log.event(ToolClaimed(turn_id=self._turn_id, request_id=request_id))
        call.lapses_at = None
        if holder is None:
            call.by_socket = False
        else:
            self._holders.setdefault(request_id, set()).add(holder)
        self._log.save_state()

    def expire_claim(self, request_id: str) -> None:
        self._expire_claim(self._pending(request_id, "tool"))

    def holder_left(self, holder: Hashable) -> None:
        for holders in self._holders.values():
            holders.discard(holder)
        self.start_grace()

    def start_grace(self, *, again: bool = False) -> None:
        """Start `claim_grace` for the claims whose sockets have all closed."""
        for call in self.open():
            unheld = call.by_socket and not self._holders.get(call.request_id or "")
            if unheld and (again or call.lapses_at is None):
                call.lapses_at = self._log.now() + self._limits.claim_grace
                self._log.save_state()

    def answer(self, request_id: str, answer: Answer, key: str | None, *, operator: bool) -> None:
        call = self._tool_request(request_id, key, operator)
        if key is not None:
            self._log.put(records.ANSWERED + request_id, digest(key))
        self._log.effects.append(ReportTiming("tool", self._log.now() - call.opened_at))
        self._resolve(call, "answered", RequestAnswer(answer.content, answer.is_error, answer.details))
        self._finish(call, answer)

    def decide(self, request_id: str, decision: Decision) -> None:
        call = self._pending(request_id, "permission")
        self._resolve(call, "answered", RequestAnswer(decision=decision))
        if decision == "allow_always" and _grant(call) not in self._state.always_allowed:
            self._state.always_allowed.append(_grant(call))
        if call.own_prompt or decision == "deny":
            self._end_prompt(call, decision, f"tool '{call.tool_name}' denied by user")
        else:
            self._open(call, "tool", call.extra)

    def forget_grants(self, tool_names: list[str]) -> None:
        """A tool whose declaration changes must be allowed again."""
        stale = {_grant(Call("", name)) for name in tool_names}
        self._state.always_allowed = [grant for grant in self._state.always_allowed if grant not in stale]

    # From the turn and the clock

    def deadline(self) -> float | None:
        times = [time for call in self.open() for time in (call.expires_at, call.lapses_at) if time]
        return min(times, default=None)

    def tick(self) -> None:
        now = self._log.now()
        for call in self.open():
            if call.expires_at <= now:
                self._time_out(call)
            elif call.lapses_at is not None and call.lapses_at <= now:
                self._expire_claim(call)

    def cancel_all(self, reason: str) -> None:
        for call in (*self._unchecked, *self.open()):
            self._cancel(call, reason)

    def assume_claimed(self) -> None:
        """After a restore, any open call may have been claimed and run since the backup."""
        for call in self.open():
            call.claim = call.claim or "unknown"

    def runtime_gone(self) -> None:
        """From now on results are kept, until the runtime of a resumed turn asks for them again."""
        self._unchecked.clear()
        for call in self._state.calls:
            call.runtime_id = None

    def results(self) -> dict[str, Content]:
        """Results that a lost runtime may not have put in the history, by call id."""
        found = ((call.call_id, call.result) for call in self._state.calls)
        return {call_id: for_model(result.content, result.is_error) for call_id, result in found if result}

    @property
    def _turn_id(self) -> str:
        return self._state.turns[0].id

    def _add(self, call: Call) -> Call:
        call.number = self._state.calls[-1].number + 1 if self._state.calls else 0
        self._state.calls.append(call)
        return call

    def _asked_before(self, asked: Call) -> Call | None:
        """The call that a resumed turn asks for again."""
        if asked.extra.get("run_id"):
            return None
        waiting = (call for call in self._state.calls if call.runtime_id is None)
        return next((call for call in waiting if call.call_id == asked.call_id), None)

    def _pending(self, request_id: str, kind: RequestKind) -> Call:
        for call in self._state.calls:
            if call.request_id == request_id and call.kind == kind:
                return call
        raise TurngateError("not_pending", f"no {kind} request with this requestId is pending")

    def _tool_request(self, request_id: str, key: str | None, operator: bool) -> Call:
        call = self._pending(request_id, "tool")
        if call.source and digest(key or "") != digest(GATEWAY_CLAIM_KEY):
            raise TurngateError("forbidden", f"the gateway runs tool '{call.tool_name}' itself")
        if call.executor == "server" and not operator:
            raise TurngateError("forbidden", f"only the operator may run server tool '{call.tool_name}'")
        if call.claim is not None and (key is None or digest(key) != call.claim):
            raise TurngateError("claimed", "another client has claimed this request; only its claimKey works")
        return call

    def _open(
        self, call: Call, kind: RequestKind, fields: JsonObject, wrapper: JsonObject | None = None
    ) -> None:
        timeout = self._limits.tool_timeout if kind == "tool" else self._limits.permission_timeout
        call.request_id, call.kind, call.opened_at = new_id("req"), kind, self._log.now()
        call.expires_at = call.opened_at + timeout
        own = (f"{kind}_request", call.request_id, call.call_id, call.tool_name, call.args)
        event = dict(zip(_CALL_FIELDS, own, strict=True)) | fields
        event = wrapper | {"event": event} if wrapper else event
        self._log.event(Item(turn_id=self._turn_id, event=event, executor=call.executor))

    def _resolve(self, call: Call, outcome: Outcome, answer: RequestAnswer | None = None) -> None:
        request_id, call.request_id = call.request_id or "", None
        self._holders.pop(request_id, None)
        self._log.event(
            RequestResolved(turn_id=self._turn_id, request_id=request_id, outcome=outcome, answer=answer)
        )

    def _time_out(self, call: Call) -> None:
        if call.kind == "permission":
            self._resolve(call, "timeout")
            self._end_prompt(call, "deny", f"tool '{call.tool_name}' denied: nobody approved it in time")
        elif not self._resolve_if_may_have_run(call):
            self._resolve(call, "timeout")
            seconds = self._limits.tool_timeout
            self._finish(call, Answer(f"tool '{call.tool_name}' timed out after {seconds:g} seconds", True))

    def _expire_claim(self, call: Call) -> None:
        if not self._resolve_if_may_have_run(call):
            call.claim, call.by_socket, call.lapses_at = None, False, None
            self._log.event(ToolReleased(turn_id=self._turn_id, request_id=call.request_id or ""))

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

    def _resolve_if_may_have_run(self, call: Call) -> bool:
        if call.claim is None or call.read:
            return False
        self._resolve(call, "unknown")
        self._finish(call, Answer(MAY_HAVE_RUN, True))
        return True

    def _end_prompt(self, call: Call, decision: Decision, refusal: str) -> None:
        if call.own_prompt:
            self._state.calls.remove(call)
            self._send_decision(call, decision)
        else:
            self._finish(call, Answer(refusal, True))

    def _finish(self, call: Call, result: Answer) -> None:
        """The call is kept until its result is in the stored history, if it is going to be there."""
        call.result = result
        if call.extra.get("run_id") or self._state.memory != "history":
            self._state.calls.remove(call)
        self._send_result(call)

    def _send_decision(self, call: Call, decision: Decision) -> None:
        if call.runtime_id:
            self._log.effects.append(SendDecision(call.runtime_id, decision))

    def _send_result(self, call: Call) -> None:
        if call.runtime_id and call.result:
            self._log.effects.append(SendResult(call.runtime_id, call.result))


def _call_from(event: JsonObject) -> Call:
    extra = {key: value for key, value in event.items() if key not in _CALL_FIELDS}
    call_id, name, runtime_id = (str(event.get(key)) for key in ("call_id", "tool_name", "request_id"))
    return Call(call_id, name, msgspec.Raw(encode(event.get("args"))), extra, runtime_id)


def _grant(call: Call) -> str:
    """What `allow_always` remembers. A host tool cannot borrow a grant made to one of the runtime's own."""
    return f"{'own' if call.own_prompt else 'host'}:{call.tool_name}"
