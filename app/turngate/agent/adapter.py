"""What the host needs of each framework's module."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from turngate.agent.context import Turn, current
from turngate.agent.host import HostRequests
from turngate.agent.public_turn import PublicTurn
from turngate.agent.recorder import Recorder
from turngate.protocol.errors import StartupError


class GuardrailError(Exception):
    """The agent's own guardrail stopped the turn. The message is ours, and may be shown to a user."""


@dataclass(frozen=True)
class Run:
    """One run of the agent, from a history that ends in an input or in results, to its final answer."""

    turn: PublicTurn
    recorder: Recorder
    host: HostRequests
    resumed: bool
    """Whether it continues a turn whose process was lost. Every call in the history then has a result."""


class Adapter(ABC):
    """Wraps one agent, and runs it for any number of sessions at once."""

    framework: ClassVar[str]
    """Names its checkpoints in stored histories, so it never changes."""
    takes_tools = True
    takes_images = True
    takes_edits = False
    can_resume = True

    @abstractmethod
    async def run(self, run: Run) -> None: ...


def dependency_factory(kind: Any, setting: str) -> Callable[[], Any]:
    """How to make the object that an agent's tools expect with each run, given the type that it declares."""
    if kind in (None, type(None), object, Any, Turn):
        return current if kind is Turn else lambda: None
    try:
        inspect.signature(kind).bind()
    except (TypeError, ValueError):
        raise StartupError(
            f"the agent's {setting} must be turngate.agent.Turn, or a class that needs no arguments; "
            "its defaults may call turngate.agent.current()"
        ) from None
    factory: Callable[[], Any] = kind
    return factory
