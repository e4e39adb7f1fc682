"""What an agent's own code knows of the turn that it runs in."""

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, Protocol


class ToolError(Exception):
    """One of the session's tools failed, was denied or timed out. The message is meant for a model."""


class Turn(Protocol):
    """One turn of one session."""

    @property
    def session_id(self) -> str: ...

    @property
    def owner(self) -> str | None:
        """The session's user, or None if it is the operator's."""

    @property
    def attributes(self) -> Mapping[str, str]:
        """The session's attributes, which only the operator controls."""

    @property
    def input(self) -> str:
        """The text of the message to answer, after the page's context if there is any."""

    @property
    def history(self) -> list[dict[str, Any]]:
        """The messages before that one, in OpenAI's chat form."""

    @property
    def tools(self) -> list[dict[str, Any]]:
        """The session's page, server and MCP tools: the `name`, `description` and `parameters` of each."""

    async def call(self, name: str, /, **args: Any) -> str:
        """Run one of `tools`, and return the text of its result. Raises `ToolError`."""


CURRENT_TURN: ContextVar[Turn] = ContextVar("turn")


def current() -> Turn:
    """The turn that the calling code runs in. Tasks and `asyncio.to_thread` inherit it."""
    try:
        return CURRENT_TURN.get()
    except LookupError:
        raise RuntimeError("turngate.agent.current() was called outside a turn") from None
