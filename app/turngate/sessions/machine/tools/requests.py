"""The requests that a session's calls make of clients, and the results that go back to the runtime. No I/O.

A call has at most one open request at a time: first for permission, then for the tool itself. Each request
is resolved exactly once, in `_resolve`.
"""

import secrets
from collections.abc import Hashable

from msgspec.structs import replace

from turngate.protocol.conversation.parts import TextPart
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import digest, new_id
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.log_events import Item, Outcome, RequestAnswer, RequestResolved
from turngate.protocol.tools import Answer, Tool
from turngate.sessions.machine.effects import SendEdit, SendResult
from turngate.sessions.machine.outbox import Outbox
from turngate.sessions.machine.records import Call, RequestKind
from turngate.settings import Limits

GATEWAY_CLAIM_KEY = secrets.token_hex(32)
"""The only key that claims or answers a call with a `source`. It never leaves this process."""

CALL_FIELDS = ("type", "request_id", "call_id", "tool_name", "args")


class Requests:
    def __init__(self, log: Outbox, limits: Limits) -> None:
        self._log = log
        self._state = log.state
        self._limits = limits
        self._holders: dict[str, set[Hashable]] = {}
        """The sockets that hold the claim on each request."""
        self.sent_notes: dict[str, str] = {}
        """By call id, the `approval_note`s in this round's results. They are kept out of the log."""

    def open(self) -> list[Call]:
        return [call for call in self._state.calls if call.request_id]

    @property
    def _turn_id(self) -> str:
        return self._state.turns[0].id

    def _tool(self, call: Call) -> Tool | None:
        own = (tool for tool in self._log.config.tools if tool.name == call.tool_name)
        return call.page_tool or next(own, None)

    def _tool_timeout(self, call: Call) -> float:
        """Only the operator's tools may exceed the limit. Those of users' pages were capped when declared."""
        tool, limit = self._tool(call), self._limits.tool_timeout
        if tool is None or tool.timeout is None:
            return limit
        trusted = call.page_tool or tool.name in self._log.config.locked_tools
        return tool.timeout if trusted else min(tool.timeout, limit)

    def _add(self, call: Call) -> Call:
        call.number = self._state.calls[-1].number + 1 if self._state.calls else 0
        self._state.calls.append(call)
        return call

    def _pending(self, request_id: str, kind: RequestKind) -> Call:
        if (call := self._state.open_call(request_id)) and call.kind == kind:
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
        timeout = self._tool_timeout(call) if kind == "tool" else self._limits.permission_timeout
        call.request_id, call.kind, call.opened_at = new_id("req"), kind, self._log.now()
        call.expires_at = call.opened_at + timeout
        own = (f"{kind}_request", call.request_id, call.call_id, call.tool_name, call.args)
        event = dict(zip(CALL_FIELDS, own, strict=True)) | fields
        event = wrapper | {"event": event} if wrapper else event
        self._log.event(Item(turn_id=self._turn_id, event=event, executor=call.executor))

    def _resolve(self, call: Call, outcome: Outcome, answer: RequestAnswer | None = None) -> None:
        request_id = call.request_id or ""
        self._holders.pop(request_id, None)
        self._log.event(
            RequestResolved(turn_id=self._turn_id, request_id=request_id, outcome=outcome, answer=answer)
        )
        call.request_id = None  # Only now, so that whatever observes the event can find the call.

    def _finish(self, call: Call, result: Answer) -> None:
        """The call is kept until its result is in the stored history, if it is going to be there."""
        call.result = result
        if call.run_id or self._state.memory != "history":
            self._state.calls.remove(call)
        self._send_result(call)

    def _send_result(self, call: Call) -> None:
        if not (call.runtime_id and call.result):
            return
        if call.edited:
            self._log.effects.append(SendEdit(call.runtime_id, call.args))
        if (note := approval_note(call)) and not call.run_id:
            self.sent_notes[call.call_id] = note
        self._log.effects.append(SendResult(call.runtime_id, with_note(call, call.result)))


def approval_note(call: Call) -> str | None:
    """One line for the model on how its call was approved, if there is anything to say.

    Without it, a model takes an edit for its own mistake and makes the original call again.
    """
    said = []
    if call.edited:
        said.append(
            f"The user edited this call, and approved it with the arguments {bytes(call.args).decode()}"
        )
    if call.reason:
        said.append(f"The user approved it with the comment {encode(call.reason).decode()}")
    return f"[{'. '.join(said)}]" if said else None


def with_note(call: Call, result: Answer) -> Answer:
    """The result as the runtime is given it."""
    if (note := approval_note(call)) is None:
        return result
    content = result.content
    return replace(
        result, content=f"{note}\n{content}" if isinstance(content, str) else [TextPart(note), *content]
    )
