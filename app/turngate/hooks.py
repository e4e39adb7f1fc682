"""What an application's `before_turn` and `before_tool` are given, and how they say no."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Final, Literal


class Refused(Exception):
    """Raise it in a hook. Its message is shown to the user, and from `before_tool` to the model too."""


@dataclass(slots=True, kw_only=True)
class TurnRequest:
    """A message that has not been stored yet. `before_turn` may set `input` and `context`."""

    session_id: Final[str]
    owner: Final[str | None]
    attributes: Final[Mapping[str, str]]
    agent: Final[str | None]
    is_steer: Final[bool]
    """The message joins a running turn. Its `input` must stay text, and its `context` is not used."""
    origin: Final[Literal["app"] | None]
    """With `app`, the message is the application's own note, and not the user's words."""
    input: str | list[dict[str, Any]]
    """Text, or content parts as the API takes them. The conversation keeps what is here afterwards."""
    context: str | None
    """For the model alone. None keeps the session's last context, and an empty text clears it."""

    @property
    def text(self) -> str:
        """The words of `input`."""
        if isinstance(self.input, str):
            return self.input
        return "\n".join(part["text"] for part in self.input if part["type"] == "text")


@dataclass(slots=True, kw_only=True)
class ToolCall:
    """A call that matches its tool's schema, and that nobody has run. `before_tool` may set `approval`."""

    session_id: Final[str]
    owner: Final[str | None]
    attributes: Final[Mapping[str, str]]
    name: Final[str]
    args: Final[Mapping[str, Any]]
    approval: bool = False
    """True has a person approve this very call. False leaves that to the tool's declaration."""


BeforeTurn = Callable[[TurnRequest], Awaitable[None] | None]
BeforeTool = Callable[[ToolCall], Awaitable[None] | None]
