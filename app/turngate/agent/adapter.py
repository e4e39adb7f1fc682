"""What the host needs of each framework's module."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from turngate.agent.context import Turn
from turngate.agent.host import HostRequests
from turngate.agent.public_turn import PublicTurn
from turngate.agent.recorder import Recorder


class AgentError(Exception):
    """Ends a turn, as when the agent's guardrail refuses it. The message is ours, so users may see it."""

    def __init__(self, message: str, *, retryable: bool = False) -> None:
        super().__init__(message)
        self.retryable = retryable


@dataclass(frozen=True)
class Run:
    """One run of the agent, from a history that ends in an input or in results, to its final answer."""

    turn: PublicTurn
    deps: Any
    """What the agent's tools get: Pydantic AI's `deps`, or the other frameworks' `context`."""
    recorder: Recorder
    host: HostRequests
    resumed: bool
    """Whether it goes on from a later round than its first, in a new process. Every call then has a result.

    A run that was cut in its first round begins again with its input, and so with the checks on that.
    """


class FrameworkAdapter(ABC):
    """Wraps one agent, and runs it for any number of sessions at once."""

    framework: ClassVar[str]
    """Names its checkpoints in stored histories, so it never changes."""
    takes_tools = True
    follows_tools = True
    """Whether it asks for the session's tools again for each model request."""
    takes_images = True
    takes_edits = False
    """Whether an approval may change the arguments of one of the agent's own calls."""
    can_resume = True
    can_continue_answers = True
    """Whether it can also resume in the middle of an answer. See `Recorder.begin_request`."""
    deps_type: Any = Turn
    """The type of `Run.deps` that the agent declares."""
    make_deps: Callable[[Turn], Any]
    """Returns `Run.deps`, or an awaitable of it."""

    @abstractmethod
    async def run(self, run: Run) -> None: ...
