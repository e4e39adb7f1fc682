"""One turn as chat libraries see it: what the model said, and each tool call's progress. No I/O."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from turngate.protocol.ids import is_id
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.tools import HOST_PREFIX, Tool
from turngate.protocol.transcript import MAY_HAVE_RUN
from turngate.sessions.machine.records import Answer

Kind = Literal["text", "reasoning"]

_KINDS: dict[str, Kind] = {"item/token": "text", "item/reasoning": "reasoning"}
_NO_RESULT = Answer("The call ended with no result.", True)
_DENIED = Answer("The call was not approved.", True)


def turn_of(name: str) -> str | None:
    """The turn that a message or call belongs to, if the gateway named it."""
    turn_id = name.partition("-")[0]
    return turn_id if turn_id.startswith("turn_") and is_id(turn_id) else None


def declared_name(advertised: str, tools: Iterable[Tool]) -> str:
    found = (tool.name for tool in tools if tool.advertised == advertised)
    return next(found, advertised.removeprefix(HOST_PREFIX))


@dataclass(eq=False, slots=True)
class TextPart:
    """One round's text, or its reasoning."""

    round: int
    kind: Kind
    unread: list[tuple[int, str]] = field(default_factory=list)
    read_seq: int = 0

    def read(self) -> str:
        """What has come since the last time."""
        unread, self.unread = self.unread, []
        if unread:
            self.read_seq = unread[-1][0]
        return "".join(text for _, text in unread)


@dataclass(eq=False, slots=True)
class ToolCallPart:
    """A tool call. It exists from when the runtime asks for it, not from when the model writes it."""

    round: int
    id: str
    """Made from its place in the log. Providers repeat theirs, and an old result would answer a new call."""
    name: str
    args: Any
    on_server: bool = False
    request_id: str = ""
    """Its latest request."""
    asking: bool = False
    """That request is for permission."""
    denied: bool = False
    result: Answer | None = None


class TurnView:
    """Feed it the log from the turn's `turn/accepted` on."""

    def __init__(self, turn_id: str, tools: list[Tool]) -> None:
        self.turn_id = turn_id
        self.input: Any = None
        self.parts: list[TextPart | ToolCallPart] = []
        self.waiting: dict[str, ToolCallPart] = {}
        """By open request."""
        self.ending: JsonObject | None = None
        self.taken_back = False
        """The runtime has withdrawn text that was already read."""
        self._tools = tools
        self._round = 0
        self._said: dict[Kind, TextPart] = {}
        self._announced: dict[str, JsonObject] = {}
        self._uses: dict[tuple[str | None, str], ToolCallPart] = {}
        self._changed: dict[TextPart | ToolCallPart, None] = {}

    def changes(self) -> list[TextPart | ToolCallPart]:
        """The parts that are new or have changed since the last time."""
        changed, self._changed = self._changed, {}
        return list(changed)

    def feed(self, frame: JsonObject) -> None:
        method, params = frame["method"], frame["params"]
        if params.get("turnId") != self.turn_id:
            return
        if kind := _KINDS.get(method):
            self._say(kind, params["seq"], params["event"].get("text"))
        elif method.startswith("item/"):
            self._item(params["event"], params)
        elif method == "request/resolved":
            self._resolved(params)
        elif method == "turn/accepted":
            self.input = params["input"]
        elif method == "turn/rewound":
            for said in self._said.values():
                said.unread = [delta for delta in said.unread if delta[0] <= params["afterSeq"]]
                self.taken_back |= said.read_seq > params["afterSeq"]
        elif method == "turn/completed":
            self.ending = params
            for part in self.parts:
                if isinstance(part, ToolCallPart):
                    self._finish(part, _NO_RESULT)

    def _say(self, kind: Kind, seq: int, text: Any) -> None:
        if text and isinstance(text, str):
            if (said := self._said.get(kind)) is None:
                said = self._said[kind] = TextPart(self._round, kind)
                self.parts.append(said)
            said.unread.append((seq, text))
            self._changed[said] = None

    def _item(self, event: JsonObject, params: JsonObject) -> None:
        run_id = str(event["run_id"]) if event.get("run_id") else None
        if event.get("type") == "subagent" and isinstance(event.get("event"), dict):
            event = event["event"]
        tag = event.get("type")
        if tag in ("tool_request", "permission_request"):
            use = self._uses.get(key := (run_id, event["call_id"]))
            if use is None or use.result or use.request_id in self.waiting:
                use = self._uses[key] = self._add(params["seq"], event["tool_name"], event["args"])
            use.on_server = params["executor"] == "server"
            use.request_id, use.asking = event["request_id"], tag == "permission_request"
            self.waiting[use.request_id] = use
        elif tag == "tool_result":
            self._result(run_id, event, params["seq"])
        elif tag == "tool_call" and not run_id:
            self._announced[str(event.get("id"))] = event
        elif tag == "step" and not run_id:
            self._round, self._said = self._round + 1, {}

    def _result(self, run_id: str | None, event: JsonObject, seq: int) -> None:
        call_id = str(event.get("id"))
        use = self._uses.pop((run_id, call_id), None)
        call = None if run_id else self._announced.pop(call_id, None)
        if use is None and call:  # one of the runtime's own tools, or a call that it refused
            use = self._add(seq, declared_name(str(call.get("name")), self._tools), call.get("args"))
        if use:
            text, failed = str(event.get("content", "")), bool(event.get("is_error"))
            self._finish(use, Answer(text.removeprefix("ERROR: ") if failed else text, failed))

    def _resolved(self, params: JsonObject) -> None:
        use, outcome = self.waiting.pop(params["requestId"], None), params["outcome"]
        if use is None:
            return
        if outcome in ("unknown", "cancelled"):
            self._finish(use, Answer(MAY_HAVE_RUN, True) if outcome == "unknown" else _NO_RESULT)
        elif use.asking and (outcome == "timeout" or params["answer"]["decision"] == "deny"):
            use.denied = True
            self._finish(use, _DENIED)
        elif not use.asking and outcome == "answered":
            self._finish(use, Answer(params["answer"]["content"], params["answer"]["isError"]))

    def _add(self, seq: int, name: str, args: Any) -> ToolCallPart:
        use = ToolCallPart(self._round, f"{self.turn_id}-{seq}", name, {} if args is None else args)
        self.parts.append(use)
        self._changed[use] = None
        return use

    def _finish(self, use: ToolCallPart, result: Answer) -> None:
        if use.result is None:
            use.result = result
            self._changed[use] = None
