"""What one protocol must say about one request: what its client posted, and how to word the response."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from turngate.api.adapters.events import event
from turngate.api.adapters.view import TextPart, ToolCallPart, TurnView
from turngate.protocol.content import Content, check_content
from turngate.protocol.jsonio import JsonObject
from turngate.sessions.machine.calls import Decision
from turngate.sessions.machine.records import Answer


@dataclass(frozen=True)
class Prompt:
    """The user message that a posted history ends with."""

    id: str
    content: Content
    context: str | None


def user_content(content: str | list[JsonObject]) -> Content:
    """Checked, and plain text where that says the same."""
    checked = check_content(content, "the last message")
    if isinstance(checked, list) and len(checked) == 1 and checked[0]["type"] == "text":
        return str(checked[0]["text"])
    return checked


def image_part(url: Any) -> JsonObject:
    return {"type": "image_url", "image_url": {"url": url}}


def media_type(data_url: str) -> str:
    return data_url.removeprefix("data:").partition(",")[0].partition(";")[0]


class Dialect(ABC):
    """Posted history is the client's word. Beyond a prompt and answers, it only tells what not to send."""

    name: ClassVar[str]
    headers: ClassVar[Mapping[str, str]] = {}

    def __init__(self) -> None:
        self.prompt: Prompt | None = None
        self.anchor: str | None = None
        """The id of the posted message that tells which turn to follow. None follows the running one."""
        self._out: list[bytes] = []

    def take(self) -> bytes:
        """What has been worded since the last time."""
        out, self._out = self._out, []
        return b"".join(out)

    def _emit(self, kind: str, /, **fields: Any) -> None:
        self._out.append(event(kind, **fields))

    # What was posted

    @abstractmethod
    def result(self, use: ToolCallPart) -> Answer | None: ...

    @abstractmethod
    def decision(self, use: ToolCallPart) -> Decision | None: ...

    async def declare_tools(self) -> None:
        """Called before a new turn starts. Raises `turn_active` if a change needs an idle session."""
        return

    # The response

    @abstractmethod
    async def begin(self, view: TurnView | None) -> None:
        """`view` is the turn so far, or None if there is none to follow."""

    @abstractmethod
    def say(self, said: TextPart) -> None: ...

    @abstractmethod
    def update(self, use: ToolCallPart) -> None:
        """The call is new, or has its result."""

    @abstractmethod
    def elsewhere(self, use: ToolCallPart) -> None:
        """A back end or another client runs the call. This may be told many times."""

    # Its last words

    @abstractmethod
    def hand_over(self, uses: list[ToolCallPart]) -> None: ...

    @abstractmethod
    def ask(self, uses: list[ToolCallPart]) -> None: ...

    @abstractmethod
    def finish(self, ending: JsonObject | None) -> None:
        """`ending` is that of a turn that completed or was interrupted."""

    @abstractmethod
    def fail(self, message: str, code: str) -> None: ...
