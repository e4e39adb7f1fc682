"""What the gateway asks of a runtime, whichever it is.

A driver is handed everything it needs as arguments and never looks anything up. Its coroutines raise only
`TurngateError`: `unavailable` for a process that is gone or silent, `unsupported` for what the runtime
cannot do, and `invalid_tools`, `unknown_model`, `too_large` or `invalid_request` for a refusal.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import msgspec

from turngate.protocol.content import Content, Message
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.tools import Tool

StopReason = Literal["completed", "interrupted", "error"]


class Capabilities(msgspec.Struct, frozen=True, rename="camel"):
    """What a runtime can do, learnt in the handshake. The defaults are a stock Jan's."""

    concurrent_turns: bool = False
    history: bool = False
    """It reports its history through `TurnSink.history`, and `SessionSpec.history` restores it."""
    continue_turns: bool = msgspec.field(default=False, name="continue")
    resume: bool = False
    """It keeps sessions in files of its own, found again by `SessionSpec.resume`."""
    ephemeral: bool = True
    live_tokens: bool = True
    tools: bool = True
    interrupt: bool = True
    steer: bool = True
    model_change: bool = True
    system_prompt: bool = True
    subagents: bool = True
    images: bool = True


@dataclass(frozen=True)
class SessionSpec:
    model: str
    """Always `provider/model`."""
    system_prompt: str | None = None
    tools: Sequence[Tool] = ()
    subagents: bool = False
    history: Sequence[Message] = ()
    """Without the system prompt. Only for runtimes with `history`; it may be longer than one frame."""
    resume: str | None = None
    """An earlier `RuntimeSession.resume`. If its files are not here, the session opens empty."""


class Lane(Protocol):
    """A short way to a sink for one tag's events. With many turns at once, each object that a token passes
    through is a miss in the processor's cache."""

    def add(self, raw: bytes | msgspec.Raw) -> None: ...


class TurnSink(Protocol):
    """Hears one turn, in order. After `ended` or `lost` it hears nothing more. No method blocks or raises."""

    def event(self, tag: str, raw: bytes | msgspec.Raw) -> Lane | None:
        """One event in Jan's vocabulary: a JSON object of valid UTF-8 on one line, whose `type` is `tag`.

        Tool and permission requests, nested ones too, carry the runtime's own `request_id`, and always
        `call_id`, `tool_name` (for a host tool, as declared) and `args`. `messages_updated` never comes.
        Later events with this tag may be given to the lane instead, if one is returned.
        """

    def history(self, messages: list[Message], replace: bool) -> None:
        """The history grew by `messages`, or became them. Comes before the event that shows the change."""

    def rewind(self) -> None:
        """The model call under way is being retried: its deltas, those since the last `step`, are void."""

    def ended(self, stop_reason: StopReason, error: str | None = None, retryable: bool = False) -> None:
        """The turn is over and the session can take another."""

    def lost(self, reason: str) -> None:
        """The process died, hung or was stopped. The `RuntimeSession` is of no further use."""


class RuntimeSession(ABC):
    """One conversation inside one process.

    The turn methods return at once and take effect in the order called; what comes of them, failure
    included, reaches the sink. Called when no turn runs, all but the two that begin one do nothing.
    """

    own_tools: Sequence[JsonObject] = ()
    """Specs of the tools that the runtime adds to the host's, such as those for subagents."""
    resume: str | None = None
    """Names this conversation's files on a runtime with `resume`. `reset` may change it."""
    resumed: bool = False
    """Whether `SessionSpec.resume` was found and loaded."""

    @abstractmethod
    async def set_model(self, model: str) -> None: ...

    @abstractmethod
    async def set_tools(self, tools: Sequence[Tool]) -> None: ...

    @abstractmethod
    async def reset(self) -> None:
        """Empty the history, and erase any files that hold it."""

    @abstractmethod
    async def close(self) -> None:
        """Leave the process. A running turn is stopped first, and its sink hears no more. Never raises."""

    @abstractmethod
    def start_turn(self, content: Content, sink: TurnSink) -> None: ...

    def continue_turn(self, step: int, sink: TurnSink) -> None:
        """With `continue`: carry on, after round `step`, from a history that ends in calls or results."""
        sink.ended("error", "this runtime cannot continue a turn")

    @abstractmethod
    def steer(self, text: str) -> None:
        """The model reads `text` before the turn ends `completed`, in a follow-up round if need be."""

    @abstractmethod
    def interrupt(self) -> None:
        """End the turn. The sink hears `ended`, or `lost` if the runtime is silent for `rpc_timeout`."""

    @abstractmethod
    def respond_tool(
        self, request_id: str, content: Content, is_error: bool, details: JsonObject | None
    ) -> None: ...

    def respond_permission(self, request_id: str, decision: str) -> None:  # noqa: B027
        """Answer one of the runtime's own prompts. Most runtimes have none."""


class Runtime(ABC):
    """One subprocess, started once."""

    capabilities: Capabilities
    """Set by `start`."""

    @property
    @abstractmethod
    def pid(self) -> int | None: ...

    @property
    @abstractmethod
    def alive(self) -> bool:
        """False from the moment the process is known to be dead, hung or stopping, before any `lost`."""

    @abstractmethod
    async def start(self, on_lost: Callable[[str], None]) -> None:
        """Launch and shake hands, or raise `StartupError` and leave no process behind.

        Afterwards `on_lost` is called once, with the reason, if the process dies or hangs; then every
        running turn's sink hears `lost`. The owner still calls `stop`, to reap it.
        """

    @abstractmethod
    async def stop(self) -> None:
        """Close stdin, then SIGTERM, then SIGKILL its group. Running turns hear `lost`. Safe to repeat."""

    @abstractmethod
    async def open(self, spec: SessionSpec) -> RuntimeSession: ...

    @abstractmethod
    def pause(self, paused: bool) -> None:
        """Stop or resume reading its output, while the store catches up. Paused time is not silence."""


class Driver(ABC):
    """Makes the processes of one configured runtime."""

    @abstractmethod
    def check(self) -> None:
        """Raise `StartupError` if no process could start, as with a missing binary."""

    @abstractmethod
    def runtime(self, owner: str | None) -> Runtime:
        """A process, not yet started. `owner` matters only with `builtins`, where it picks the home."""

    async def erase(self, resume: str) -> None:  # noqa: B027
        """Delete the files of a closed session on a runtime with `resume`. Needs no process."""
