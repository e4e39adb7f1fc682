"""The interface that each chat protocol implements, and what the implementations share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from turngate.api.adapters.sse_events import sse_event
from turngate.api.request_models import PermissionAnswer
from turngate.protocol.content import check_caller_content, labelled_image
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import is_id
from turngate.protocol.limits import MAX_REASON_LENGTH
from turngate.protocol.log_events import Decision, RequestAnswer, TurnCompleted
from turngate.protocol.parts import Content, FilePart, FileReference, Part, TextPart
from turngate.protocol.reducer import TurnReducer
from turngate.protocol.tools import Approval
from turngate.protocol.transcript import StreamedText, ToolCall, ToolOutput


class Prompt(NamedTuple):
    """The user message at the end of a posted history."""

    id: str
    content: Content


class Adapter(ABC):
    """Reads one request's body and writes its response's events. `TurnStream` calls these methods.

    Posted history is not trusted. It supplies a prompt, tool results and decisions; the rest of it only
    shows what the client already has, so that nothing is sent twice.
    """

    name: ClassVar[str]
    headers: ClassVar[Mapping[str, str]] = {}

    def __init__(self) -> None:
        self.prompt: Prompt | None = None
        self.context: str | None = None
        """The page's context. It goes with the prompt, or else with the results of the page's tools."""
        self.anchor_id: str | None = None
        """The posted message or call that identifies the turn to follow. None means the running turn."""
        self._buffer: list[bytes] = []

    def take_output(self) -> bytes:
        chunks, self._buffer = self._buffer, []
        return b"".join(chunks)

    def _emit(self, kind: str, /, **fields: Any) -> None:
        self._buffer.append(sse_event(kind, **fields))

    @abstractmethod
    def posted_output(self, call: ToolCall) -> ToolOutput | None: ...

    @abstractmethod
    def posted_decision(self, call: ToolCall) -> RequestAnswer | None: ...

    def needs_approval(self, tool_name: str) -> Approval:
        """What the page's own handler needs, whatever the session declares."""
        return False

    async def declare_tools(self) -> None:
        """Runs before a new turn starts. It raises `turn_active` if a change needs an idle session."""
        return

    @abstractmethod
    async def start(self, turn: TurnReducer | None) -> None:
        """`turn` is the turn so far, or None if there is none to follow."""

    @abstractmethod
    def on_text(self, part: StreamedText) -> None: ...

    @abstractmethod
    def on_call(self, call: ToolCall) -> None:
        """The call is new, or has just got its output."""

    @abstractmethod
    def on_running_elsewhere(self, call: ToolCall) -> None:
        """A back end or another client runs the call. This may be called many times for one call."""

    # Each of the rest ends the response.

    @abstractmethod
    def request_calls(self, calls: list[ToolCall]) -> None: ...

    @abstractmethod
    def request_approvals(self, calls: list[ToolCall]) -> None: ...

    @abstractmethod
    def finish(self, ending: TurnCompleted | None) -> None:
        """The turn completed or was interrupted, or there was none."""

    @abstractmethod
    def fail(self, message: str, code: str) -> None: ...


def turn_id_in(name: str) -> str | None:
    """The gateway's ids for messages and calls begin with the id of their turn."""
    turn_id = name.partition("-")[0]
    return turn_id if turn_id.startswith("turn_") and is_id(turn_id) else None


def read_decision(decision: Decision, args: Any = None, reason: Any = None) -> RequestAnswer:
    """A posted decision, held to the rules of the REST route."""
    if args is not None and not isinstance(args, dict):
        raise TurngateError("invalid_request", "the edited arguments of a call must be an object")
    if reason is not None and not (isinstance(reason, str) and len(reason) <= MAX_REASON_LENGTH):
        raise TurngateError(
            "invalid_request", f"reason: must be text of at most {MAX_REASON_LENGTH} characters"
        )
    return PermissionAnswer(decision=decision, args=args, reason=reason).answer()


def posted_file(source: str | None, filename: Any) -> Part:
    """A page's attachment, given as a `data:` URL or as the id of one of the session's files."""
    if source and is_id(source):
        return FilePart(FileReference(source))
    name = filename if isinstance(filename, str) else None
    return labelled_image(source or "") or FilePart(FileReference(filename=name, file_data=source))


def user_content(content: str | list[Any]) -> Content:
    """Check a prompt's content, and turn a lone text part into plain text."""
    checked = check_caller_content(content, "the last message")
    if isinstance(checked, list) and len(checked) == 1 and isinstance(checked[0], TextPart):
        return checked[0].text
    return checked
