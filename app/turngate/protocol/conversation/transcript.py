"""The parts of a conversation that `reducer.py` builds from the log, and their form in `GET /messages`."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from msgspec import to_builtins

from turngate.protocol.conversation.messages import ERROR_PREFIX
from turngate.protocol.conversation.parts import Content, TextPart
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.log_events import Origin, RequestAnswer
from turngate.protocol.tools import HOST_PREFIX

TextKind = Literal["text", "reasoning"]

NOT_RUN = "ERROR: the turn ended before this tool call was run."
CUT_SHORT = (
    "this call was cut short, and its outcome is unknown. It may have run. Do not repeat it without checking."
)
MAY_HAVE_RUN = (
    "The outcome of this tool call is unknown: a client took it and gave no result. "
    "It may have run. Do not repeat it without checking."
)
DENIED_BY_USER = "denied by user"
NOT_APPROVED_IN_TIME = "denied: nobody approved it in time"


class ToolOutput(NamedTuple):
    content: Content
    is_error: bool


NO_RESULT = ToolOutput("The call ended with no result.", True)
DENIED = ToolOutput("The call was not approved.", True)

_MAX_SEQ_DIGITS = 16
"""After a power cut or a restore, `seq` is a time in microseconds."""


def for_model(content: Content, is_error: bool) -> Content:
    """A tool's result as the model reads it."""
    if not is_error:
        return content
    if isinstance(content, str):
        return ERROR_PREFIX + content
    return [TextPart(ERROR_PREFIX.strip()), *content]


def lost_result(advertised_name: str, *, held_back: bool) -> str:
    """The result of a call whose runtime was lost before it had one. It runs its own tools unasked."""
    return NOT_RUN if held_back or advertised_name.startswith(HOST_PREFIX) else ERROR_PREFIX + CUT_SHORT


def message_id(first_seq: int, index: int) -> str:
    """A message's id is its position: the `seq` at which its turn begins, and its index in that turn."""
    return f"m{first_seq}.{index}"


def message_place(name: str) -> tuple[int, int] | None:
    first_seq, _, index = name.removeprefix("m").partition(".")
    if all(part.isascii() and part.isdigit() and len(part) <= _MAX_SEQ_DIGITS for part in (first_seq, index)):
        return int(first_seq), int(index)
    return None


@dataclass(eq=False, slots=True)
class StreamedText:
    """The text of one answer, or its reasoning, as deltas with their `seq`."""

    round: int
    kind: TextKind
    deltas: list[tuple[int, str]] = field(default_factory=list)
    taken_seq: int = 0
    taken: list[str] = field(default_factory=list)

    def take(self) -> str:
        """Remove and return the deltas so far. Only their text is kept, for `put_back`."""
        deltas, self.deltas = self.deltas, []
        if deltas:
            self.taken_seq = deltas[-1][0]
        self.taken.append("".join([text for _, text in deltas]))
        return self.taken[-1]

    def put_back(self) -> None:
        if text := "".join(self.taken):
            self.deltas.insert(0, (self.taken_seq, text))
        self.taken, self.taken_seq = [], 0


@dataclass(eq=False, slots=True)
class LoggedCall:
    """A tool call as the log tells it: from when the model writes it, through its requests, to its result."""

    round: int
    call_id: str
    advertised_name: str | None
    """None for a call that is in none of the main agent's answers, such as a subagent's."""
    args: Any
    run_id: str | None = None
    id: str = ""
    """Set once the call is requested or has a result. Unlike `call_id`, it is unique in the session."""
    name: str = ""
    """The declared name, which is set together with `id`."""
    on_server: bool = False
    request_id: str = ""
    """Its latest request. `needs_approval` says whether that is a permission request."""
    needs_approval: bool = False
    output: ToolOutput | None = None
    """The first result to be known, for display."""
    answered: bool = False
    """A client gave `output`, or claimed the call and left its outcome unknown."""
    answer: RequestAnswer | None = None
    """The result or the decision that closed its latest request."""

    @property
    def may_have_run(self) -> bool:
        """Whether a client took it, or the runtime was free to run it itself."""
        is_own = not self.request_id or self.needs_approval
        is_host = (self.advertised_name or "").startswith(HOST_PREFIX)
        return self.answered or (is_own and not is_host and self.output is not None and not self.denied)

    @property
    def denied(self) -> bool:
        return self.output is DENIED

    @property
    def held_back(self) -> bool:
        """Whether it was requested, and the runtime was not allowed to run it itself."""
        return bool(self.request_id) and (not self.needs_approval or self.output is not None)


@dataclass(slots=True)
class UserEntry:
    content: Content
    at: str
    origin: Origin | None = None

    def to_chat(self) -> JsonObject:
        message = {"role": "user", "content": to_builtins(self.content)}
        return message if self.origin is None else message | {"origin": self.origin}


@dataclass(slots=True)
class AssistantEntry:
    texts: dict[TextKind, StreamedText] = field(default_factory=dict)
    calls: list[LoggedCall] = field(default_factory=list)
    at: str = ""

    def __bool__(self) -> bool:
        return bool(self.calls) or any(text.deltas for text in self.texts.values())

    def text(self, kind: TextKind) -> str:
        return "".join([text for _, text in self.texts[kind].deltas]) if kind in self.texts else ""

    def to_chat(self) -> JsonObject:
        calls = [chat_call(call.call_id, call.advertised_name, call.args) for call in self.calls]
        message = {"role": "assistant", "content": self.text("text") or (None if calls else "")}
        optional = {"reasoning_content": self.text("reasoning"), "tool_calls": calls}
        return message | {key: value for key, value in optional.items() if value}


@dataclass(slots=True)
class ToolEntry:
    """A call's result as the model was told it."""

    call_id: str
    output: ToolOutput
    at: str
    details: JsonObject | None = None

    def to_chat(self) -> JsonObject:
        content, is_error = self.output
        message = {
            "role": "tool",
            "content": to_builtins(content),
            "tool_call_id": self.call_id,
            "isError": is_error,
        }
        return message if self.details is None else message | {"details": self.details}


def chat_call(call_id: str, name: str | None, args: Any) -> JsonObject:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": encode(args).decode()}}
