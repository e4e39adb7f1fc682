"""The interface that each chat protocol implements, and what the implementations share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel

from turngate.api.adapters.request_models import AguiMessage, ChatMessage
from turngate.api.adapters.sse_events import sse_event
from turngate.api.middleware.posted_history import OMITTED
from turngate.api.request_models import PermissionAnswer
from turngate.protocol.conversation.content import check_caller_content, labelled_image
from turngate.protocol.conversation.parts import Content, FilePart, FileReference, Part, TextPart
from turngate.protocol.conversation.reducer import TurnReducer
from turngate.protocol.conversation.transcript import LoggedCall, StreamedText, ToolOutput
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import is_id
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.limits import MAX_MESSAGE_BYTES, MAX_REASON_LENGTH
from turngate.protocol.log_events import Decision, RequestAnswer, TurnCompleted
from turngate.protocol.tools import Approval
from turngate.sessions.commands.posted_messages import MAX_NEW_MESSAGES, Post, Prompt

M = TypeVar("M", AguiMessage, ChatMessage)

TOO_LARGE = ToolOutput("The tool ran, but its result is too large to be read.", True)


class Adapter(ABC):
    """Reads one request's body and writes its response's events. `TurnStream` calls these methods.

    Posted history is not trusted. It supplies prompts, tool results and decisions; the rest of it only
    shows what the client already has, so that nothing is sent twice.
    """

    name: ClassVar[str]
    headers: ClassVar[Mapping[str, str]] = {}

    def __init__(self) -> None:
        self.post: Post | None = None
        """Set if the history ends with a user's message."""
        self.tools: list[JsonObject] | None = None
        """The page's declarations. A new turn replaces those of earlier posts with them."""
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
    def posted_output(self, call: LoggedCall) -> ToolOutput | None:
        """The page's result for a call, if the request has one."""

    @abstractmethod
    def posted_decision(self, call: LoggedCall) -> RequestAnswer | None: ...

    def gives_up(self, call: LoggedCall) -> bool:
        """Whether the page says that it will have no result for a call that was handed over."""
        return False

    def output_details(self, call: LoggedCall) -> JsonObject | None:
        """What to keep with a posted output, so that it can be shown again as it was."""
        return None

    def needs_approval(self, tool_name: str) -> Approval:
        """What the page's own handler needs, whatever the session declares."""
        asked = [tool["approval"] for tool in self.tools or () if tool["name"].strip() == tool_name]
        return "always" if "always" in asked else any(asked)

    @abstractmethod
    async def start(self, turn: TurnReducer | None) -> None:
        """`turn` is the turn so far, or None if there is none to follow."""

    @abstractmethod
    def on_text(self, part: StreamedText) -> None: ...

    @abstractmethod
    def on_call(self, call: LoggedCall) -> None:
        """The call is new, or has just got its output."""

    @abstractmethod
    def on_running_elsewhere(self, call: LoggedCall) -> None:
        """A back end or another client runs the call. This may be called many times for one call."""

    # Each of the rest ends the response.

    @abstractmethod
    def request_calls(self, calls: list[LoggedCall]) -> None:
        """Hand these calls to the page, which runs them and posts their results."""

    @abstractmethod
    def await_results(self, calls: list[LoggedCall]) -> None:
        """An earlier response handed these over. The page may answer them, but must not run them again."""

    @abstractmethod
    def request_approvals(self, calls: list[LoggedCall]) -> None: ...

    @abstractmethod
    def finish(self, ending: TurnCompleted | None) -> None:
        """The turn completed or was interrupted, or there was none."""

    @abstractmethod
    def fail(self, message: str, code: str) -> None: ...


def split_prompts(
    messages: list[M], is_prompt: Callable[[M], bool], content_of: Callable[[M], Any]
) -> tuple[list[M], list[Prompt]]:
    """A posted history as its earlier messages, and the new user messages that end it.

    The last of those must be valid. An invalid one before it is left out.
    """
    first = len(messages)
    while first and is_prompt(messages[first - 1]):
        first -= 1
    prompts = []
    for message in messages[first:][-MAX_NEW_MESSAGES:]:
        try:
            if is_trimmed(message):
                raise TurngateError("too_large", f"the last message is over {MAX_MESSAGE_BYTES} bytes")
            content = check_caller_content(content_of(message), "the last message")
            prompts.append(Prompt(message.id, simplest(content)))
        except TurngateError:
            if message is messages[-1]:
                raise
    return messages[:first], prompts


def is_trimmed(posted: Any) -> bool:
    """Whether a part of it was left out when the body was read."""
    if isinstance(posted, BaseModel):
        posted = posted.__dict__
    if isinstance(posted, dict | list):
        return any(map(is_trimmed, posted.values() if isinstance(posted, dict) else posted))
    return isinstance(posted, str) and posted == OMITTED


def page_declaration(name: str, description: str | None, parameters: Any, more: JsonObject) -> JsonObject:
    extra = {key: more.get(key) for key in ("capability", "approval", "timeout")}
    return {"name": name, "description": description, "parameters": parameters or None} | extra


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


def simplest(content: Content) -> Content:
    """A lone text part becomes plain text."""
    if isinstance(content, list) and len(content) == 1 and isinstance(content[0], TextPart):
        return content[0].text
    return content
