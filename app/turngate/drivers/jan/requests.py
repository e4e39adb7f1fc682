"""A turn's tool and permission requests: filling in what Jan leaves out, and sending the answers.

Jan's requests have no call id, and its permission prompts have no arguments. Both are taken from the
matching `tool_call` event of the same agent.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import new_id
from turngate.protocol.jsonio import JsonObject, decode, encode
from turngate.protocol.tools import Answer, Tool, advertised_name
from turngate.rpc.peer import Failure, OnReply, Peer, RpcError

EARLY_REQUEST_WAIT = 1.0
"""Seconds that a subagent's request waits for its `tool_call` event, which may arrive after it."""

_CALL_TAGS = frozenset(("tool_call", "tool_result", "permission_request"))
_CHECK_TAGS = frozenset(("output_check", "commit_request"))
"""The gateway itself answers these, as if they were tool requests."""
REQUEST_TAGS = _CALL_TAGS | {"tool_request", "tool_request_cancelled", "subagent"} | _CHECK_TAGS


class _Event(msgspec.Struct):
    """The few fields that are read from an event that is passed on unchanged."""

    type: str = ""
    id: str = ""
    request_id: str = ""
    name: str = ""
    run_id: str | None = None
    args: msgspec.Raw = msgspec.Raw(b"null")
    event: "_Event | None" = None


@dataclass
class _Call:
    id: str
    name: str
    encoded_args: msgspec.Raw
    prompted: bool = False
    requested: bool = False

    @property
    def args(self) -> Any:
        return decode(self.encoded_args)


_decode_event = msgspec.json.Decoder(_Event).decode


class JanRequests:
    def __init__(
        self,
        peer: Peer,
        tools: Sequence[Tool],
        emit: Callable[[str, bytes | msgspec.Raw], object],
        fail: Callable[[str], None],
    ) -> None:
        self._peer = peer
        self._tools = tools
        self._emit = emit
        self._fail = fail
        self._calls: dict[str | None, list[_Call]] = {}
        """Calls with no result yet, by subagent run."""
        self._early: list[JsonObject] = []
        self._early_timer: asyncio.TimerHandle | None = None
        self._open: set[str] = set()
        """Jan's answers name no session, so only an id that this turn was given is ever sent."""
        self.edits: dict[str, msgspec.Raw] = {}
        """By request id, the edited arguments to send with its result or its decision."""

    def on_event(self, tag: str, raw: msgspec.Raw) -> None:
        if tag == "tool_request":
            self._on_tool_request(raw)
            return
        if tag == "tool_request_cancelled":
            self._release_early()
        outer = _decode_event(raw)
        if tag in _CHECK_TAGS:
            self._open.add(outer.request_id)
        run_id, event = (outer.run_id, outer.event) if tag == "subagent" and outer.event else (None, outer)
        kind = event.type if event is not outer else tag
        if kind == "permission_request":
            whole = decode(raw)
            self._complete_prompt(whole if event is outer else whole["event"], run_id)
            self._emit(tag, encode(whole))
            return
        self._emit(tag, raw)
        if kind == "tool_call":
            self._calls.setdefault(run_id, []).append(_Call(event.id, event.name, event.args))
            self._early = [request for request in self._early if not self._relay_matched(request)]
        elif kind == "tool_result":
            calls = self._calls.get(run_id, [])
            if finished := next((call for call in calls if call.id == event.id), None):
                calls.remove(finished)

    def next_round(self) -> None:
        self._calls.pop(None, None)

    def close(self) -> None:
        """Forget every open request, because the runtime's turn is over."""
        self._early.clear()
        self._release_early()
        self._calls.clear()
        self._open.clear()

    def respond_tool(self, request_id: str, answer: Answer) -> None:
        def answered(_: Any, failure: Failure | None) -> None:
            if failure is not None and not _not_pending(failure):
                # The request is still open, and Jan would wait on it for ever.
                message = f"the tool ran, but its result could not be delivered: {failure}"
                params = {"requestId": request_id, "content": message, "isError": True}
                self._peer.call("tool/respond", params, self._fail_if_undelivered)

        params = {
            "content": answer.content,
            "isError": answer.is_error,
            "details": answer.details or None,
            "context": answer.context,
        }
        self._respond("tool/respond", request_id, params, answered)

    def respond_permission(self, request_id: str, decision: str, reason: str | None) -> None:
        params = {"decision": decision, "reason": reason}
        self._respond("permission/respond", request_id, params, self._fail_if_undelivered)

    def _respond(self, method: str, request_id: str, params: JsonObject, on_reply: OnReply) -> None:
        if request_id in self._open:
            self._open.remove(request_id)
            params = {"requestId": request_id, **params, "args": self.edits.pop(request_id, None)}
            self._peer.call(method, {key: it for key, it in params.items() if it is not None}, on_reply)

    def _fail_if_undelivered(self, _: Any, failure: Failure | None) -> None:
        if isinstance(failure, TurngateError):
            self._fail(f"an answer could not be sent to the runtime: {failure}")

    def _on_tool_request(self, raw: msgspec.Raw) -> None:
        request = decode(raw)
        _require_names(request)
        self._open.add(request["request_id"])
        if "call_id" in request and "args" in request:
            self._emit("tool_request", raw)
        elif self._relay_matched(request):
            return
        elif request.get("run_id") is None:
            self._relay_unmatched(request)
        else:
            self._early.append(request)
            if self._early_timer is None:
                self._early_timer = asyncio.get_running_loop().call_later(
                    EARLY_REQUEST_WAIT, self._release_early
                )

    def _candidates(self, request: JsonObject) -> list[_Call]:
        name = advertised_name(request["tool_name"])
        calls = self._calls.get(request.get("run_id"), ())
        return [call for call in calls if call.name == name and not call.requested]

    def _relay_matched(self, request: JsonObject) -> bool:
        call = next((call for call in self._candidates(request) if call.args == request.get("args")), None)
        if call is not None:
            self._relay(request, call)
        return call is not None

    def _relay_unmatched(self, request: JsonObject) -> None:
        self._relay(request, next(iter(self._candidates(request)), None))

    def _relay(self, request: JsonObject, call: _Call | None) -> None:
        if call is not None:
            call.requested = True
        request.setdefault("call_id", call.id if call else new_id("call"))
        request.setdefault("args", {})
        self._emit("tool_request", encode(request))

    def _release_early(self) -> None:
        if self._early_timer is not None:
            self._early_timer.cancel()
            self._early_timer = None
        early, self._early = self._early, []
        for request in early:
            self._relay_unmatched(request)

    def _complete_prompt(self, prompt: JsonObject, run_id: str | None) -> None:
        _require_names(prompt)
        self._open.add(prompt["request_id"])
        name = prompt["tool_name"]
        calls = [call for call in self._calls.get(run_id, ()) if call.name == name]
        call = max(calls, key=lambda call: _match_score(call, prompt), default=None)
        if call is not None:
            call.prompted = True
        prompt.setdefault("call_id", call.id if call else new_id("call"))
        prompt.setdefault("args", (call.args if call else None) or {})
        prompt["tool_name"] = next((tool.name for tool in self._tools if tool.advertised == name), name)


def _match_score(call: _Call, prompt: JsonObject) -> tuple[bool, ...]:
    """A person approves what they are shown, so what a prompt says of its call outweighs the calls' order."""
    args = call.args
    texts = [value for value in args.values() if isinstance(value, str)] if isinstance(args, dict) else []
    path = prompt.get("path")
    return (
        call.id == prompt.get("call_id"),
        prompt.get("command") in texts or path in texts,
        isinstance(path, str) and any(path.endswith("/" + text.lstrip("./")) for text in texts),
        not call.prompted,
    )


def _require_names(request: JsonObject) -> None:
    if not (isinstance(request.get("request_id"), str) and isinstance(request.get("tool_name"), str)):
        raise msgspec.ValidationError("a request needs request_id and tool_name")


def _not_pending(failure: Failure) -> bool:
    data = failure.data if isinstance(failure, RpcError) else None
    return isinstance(data, dict) and data.get("kind") == "not_pending"
