"""Asking a person whether a call may run, and acting on the decision. No I/O."""

from collections.abc import Mapping

from msgspec import Raw

from turngate.protocol.conversation.transcript import DENIED_BY_USER
from turngate.protocol.edits import edited_arguments
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import digest
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.log_events import Decision, RequestAnswer, SessionUpdated
from turngate.protocol.tools import Answer, Approval, Tool
from turngate.sessions.machine.effects import SendDecision, SendEdit, SendSteer
from turngate.sessions.machine.records import Call, State
from turngate.sessions.machine.tools.requests import Requests
from turngate.sessions.machine.turn_records import HistoryEdit

_PROMPT_FIELDS = {"capability": "run", "path": None, "prompt_kind": "mcp"}


class Approvals(Requests):
    def read_edit(self, request_id: str, args: JsonObject) -> tuple[Tool, JsonObject] | None:
        """The tool and the arguments to check against its schema, or None if `args` change nothing."""
        call = self._pending(request_id, "permission")
        if (edited := edited_arguments(call.args, args)) is None:
            return None
        if call.edit_schema is not None:
            return Tool(call.tool_name, schema=Raw(encode(call.edit_schema))), edited
        if call.own_prompt or (tool := self._tool(call)) is None:
            detail = f"args: '{call.tool_name}' is the runtime's own tool, whose calls cannot be edited"
            raise TurngateError("unsupported", detail)
        return tool, edited

    def decide(self, answers: Mapping[str, RequestAnswer]) -> None:
        """Take decisions by request id: all of them or none. Their `args` must have been checked."""
        decided = [
            (self._pending(request_id, "permission"), answer) for request_id, answer in answers.items()
        ]
        for call, answer in decided:
            self._decide(call, answer)
        # This comes last, so that `allow_always` cannot overtake an edit or a denial that came with it.
        for call in self.open():
            if call.kind == "permission" and self._is_granted(call):
                self._resolve(call, "answered", RequestAnswer(decision="allow_once"))
                self._allow(call)

    def require_approval(self, request_id: str, key: str, approval: Approval, *, operator: bool) -> None:
        """A client's handler needs `approval`. If the call has not had it, ask now, and refuse the claim."""
        call = self._tool_request(request_id, key, operator)
        granted = approval != "always" and self._is_granted(call)
        if approval and not (call.approved or granted):
            if call.claim is not None:
                raise TurngateError("claimed", "this request was claimed without being approved")
            self._resolve(call, "superseded")
            call.always_asks = approval == "always"
            self._ask(call)
            raise TurngateError("not_pending", "this call was not approved, so it now waits for a decision")

    def forget_grants(self, tool_names: list[str]) -> None:
        """A tool whose declaration changes must be allowed again."""
        stale = {_grant(Call("", name)) for name in tool_names}
        self._set_grants([grant for grant in self._state.always_allowed if grant not in stale])

    def keep_grants(self, tool_names: list[str]) -> None:
        """Shorten the list of tools that are always allowed. Only a decision adds to it."""
        if added := set(tool_names) - set(allowed_tools(self._state)):
            detail = f"allowedTools: '{min(added)[:200]}' is not in the list, which only allow_always adds to"
            raise TurngateError("invalid_request", detail)
        self._set_grants(
            [grant for grant in self._state.always_allowed if _granted_name(grant) in tool_names]
        )

    def _is_granted(self, call: Call) -> bool:
        state = self._state
        granted = not call.always_asks and _grant(call) in state.always_allowed
        return granted and state.page_grants.get(_grant(call)) == _declaration_digest(call)

    def _ask(self, call: Call) -> None:
        self._open(call, "permission", call.extra | _PROMPT_FIELDS | {"offers_always": not call.always_asks})

    def _decide(self, call: Call, answer: RequestAnswer) -> None:
        self._resolve(call, "answered", answer)
        denied = answer.decision not in ("allow_once", "allow_always")
        self._give_reason(call, answer.reason, denied=denied)
        if denied:
            self._deny(call, f"{DENIED_BY_USER}: {answer.reason}" if answer.reason else DENIED_BY_USER)
            return
        call.approved, call.reason = True, answer.reason
        if answer.args is not None:
            self._edit(call, encode(answer.args))
        if answer.decision == "allow_always" and not call.always_asks and not self._is_granted(call):
            self._state.page_grants.pop(_grant(call), None)
            if declaration := _declaration_digest(call):
                self._state.page_grants[_grant(call)] = declaration
            self._set_grants(list(dict.fromkeys([*self._state.always_allowed, _grant(call)])))
        self._allow(call)

    def _give_reason(self, call: Call, reason: str | None, *, denied: bool) -> None:
        """Pass on the reason for a decision about one of the runtime's own tools."""
        if denied and call.takes_reason:
            call.reason = reason
        elif call.own_prompt and reason and call.runtime_id:
            # The runtime takes no reason with this decision, so the reason goes as a message.
            self._log.effects.append(SendSteer(f"About your call of '{call.tool_name}': {reason}"))

    def _edit(self, call: Call, args: bytes) -> None:
        """The stored history changes in the same commit, so a restored session never has the original."""
        call.args, call.edited = Raw(args), True
        if self._state.memory == "history" and not call.run_id:
            self._log.edit_history(HistoryEdit(self._turn_id, arguments={call.call_id: args.decode()}))

    def _allow(self, call: Call) -> None:
        if call.own_prompt:
            self._state.calls.remove(call)
            if call.edited and call.runtime_id:
                self._log.effects.append(SendEdit(call.runtime_id, call.args))
            # The runtime is never told `allow_always`, because it could not be made to forget that.
            self._send_decision(call, "allow_once")
        else:
            self._open(call, "tool", call.extra)

    def _deny(self, call: Call, why: str) -> None:
        if call.own_prompt:
            self._state.calls.remove(call)
            self._send_decision(call, "deny", call.reason)
        else:
            self._finish(call, Answer(f"tool '{call.tool_name}' {why}", True))

    def _send_decision(self, call: Call, decision: Decision, reason: str | None = None) -> None:
        if call.runtime_id:
            self._log.effects.append(SendDecision(call.runtime_id, decision, reason))

    def _set_grants(self, grants: list[str]) -> None:
        if grants != self._state.always_allowed:
            self._state.always_allowed = grants
            self._state.page_grants = {
                key: was for key, was in self._state.page_grants.items() if key in grants
            }
            self._log.event(SessionUpdated(allowed_tools=allowed_tools(self._state)))


def allowed_tools(state: State) -> list[str]:
    """The names of the tools that were given `allow_always`."""
    return list(dict.fromkeys(map(_granted_name, state.always_allowed)))


def _grant(call: Call) -> str:
    """What `allow_always` remembers. The prefix keeps apart a host tool and a runtime's own tool."""
    return f"{'own' if call.own_prompt else 'host'}:{call.tool_name}"


def _declaration_digest(call: Call) -> str | None:
    return None if call.page_tool is None else digest(encode(call.page_tool).decode())


def _granted_name(grant: str) -> str:
    return grant.partition(":")[2]
