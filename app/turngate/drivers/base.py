"""The interface between the gateway and any kind of runtime.

A `Driver` makes the processes of one configured runtime. Each process is a `Runtime`, which holds
`RuntimeSession`s, and a session reports each of its turns to a `TurnSink`.

The coroutines here raise only `TurngateError`: `unavailable` if the process is dead or hung, `unsupported`
for what the runtime cannot do, and `invalid_tools`, `unknown_model`, `too_large` or `invalid_request` if
it refuses.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import msgspec

from turngate.drivers.confined_folder import ConfinedFolder
from turngate.drivers.environment import Folders, find_program
from turngate.protocol.conversation.parts import Content
from turngate.protocol.errors import StartupError, TurngateError
from turngate.protocol.ids import new_id
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.log_events import StopReason
from turngate.protocol.tools import Answer, Tool
from turngate.protocol.turn_options import NO_OPTIONS, TurnOptions
from turngate.settings import Catalog, Provider, Settings

DELTA_TAGS = frozenset(("token", "reasoning", "tool_call_args_delta"))
"""The events that carry a piece of streamed text. They travel from the pipe to the client as raw bytes."""


class Capabilities(msgspec.Struct, frozen=True, rename="camel"):
    """What a runtime can do, as learnt in the handshake. The defaults describe Jan."""

    concurrent_turns: bool = False
    history: bool = False
    """It reports its history through `TurnSink.history`, and `SessionSpec.history` restores it."""
    continue_turns: bool = msgspec.field(default=False, name="continue")
    continue_answers: bool = False
    """It resumes a turn from any point, which `TurnOptions.cut` gives, and not only from its tool calls."""
    resume: bool = False
    """It keeps sessions in files of its own, which `SessionSpec.resume` names."""
    ephemeral: bool = True
    live_tokens: bool = True
    tools: bool = True
    live_tools: bool = False
    """It takes other tools during a turn, through `RuntimeSession.offer_tools`."""
    interrupt: bool = True
    steer: bool = True
    model_change: bool = True
    system_prompt: bool = True
    subagents: bool = True
    images: bool = True
    pdfs: bool = False
    """It takes a `PdfPart`. Any other runtime is given a PDF's text."""
    model_settings: bool = False
    fallback_models: bool = False
    output_schema: bool = False
    newest_context: bool = False
    """It shows the model only the newest context. Any other runtime gets each as part of a turn's input."""
    model_requests: bool = False
    """It reports the body of each model request, in `model_request_sent` events."""
    session_identity: bool = False
    """It is told the session's id, owner and attributes with each turn."""
    own_tool_edits: bool = False
    """A decision may edit a call of its own tool, if the request gives that tool's `parameters`."""
    workspace: bool = False
    """Each session has a folder of files, which callers can read."""


@dataclass(frozen=True)
class SessionSpec:
    model: str
    """Always `provider/model`."""
    system_prompt: str | None = None
    tools: Sequence[Tool] = ()
    subagents: bool = False
    history: Sequence[JsonObject] = ()
    """The messages after the system prompt, for a runtime with `history`. They may exceed one frame."""
    resume: str | None = None
    """An earlier `RuntimeSession.resume`. If its files are missing, the session opens empty."""
    known_pieces: Sequence[str] = ()
    """With `model_requests`: the `landmarks` of the last request, so that only what is new is reported."""
    session_id: str = field(default_factory=partial(new_id, "ses"))
    """The gateway's id for the session, which names its workspace."""
    on_workspace_size: Callable[[int], None] = lambda size: None
    """Called now and then with the bytes that the session's files take in its sandbox."""


class TurnSink(Protocol):
    """Receives one turn's output in order, up to `ended` or `lost`. No method blocks or raises."""

    def event(self, tag: str, raw: bytes | msgspec.Raw) -> None:
        """Take one event in Jan's vocabulary: a one-line JSON object in valid UTF-8, whose `type` is `tag`.

        Tool and permission requests, including those of subagents, always have the runtime's `request_id`,
        a `call_id`, a `tool_name` (for a host tool, as declared) and `args`. `messages_updated` is not sent.
        """

    def history(self, messages: list[JsonObject], replace: bool) -> None:
        """Append `messages` to the history, or replace it. Called before the event that shows the change."""

    def rewind(self) -> None:
        """Discard the deltas since the last `step`, because the model request is being retried."""

    def ended(self, stop_reason: StopReason, error: str | None = None, retryable: bool = False) -> None:
        """The turn is over, and the session can take another."""

    def lost(self, reason: str) -> None:
        """The process died, hung or was stopped. The `RuntimeSession` cannot be used again."""


class RuntimeSession(ABC):
    """One conversation inside one process.

    The methods that are not coroutines return at once and take effect in the order called. Their results
    and failures go to the sink. When no turn is running, only `start_turn` and `continue_turn` do anything.
    """

    own_tools: Sequence[JsonObject] = ()
    """Specs of the tools that the runtime adds to the host's, such as those for subagents."""
    resume: str | None = None
    """Names this conversation's files on a runtime with `resume`. `reset` may change it."""
    resumed: bool = False
    """Whether `SessionSpec.resume` was found and loaded."""

    @property
    def stale(self) -> bool:
        """Whether it must be closed and opened again, to take its new model or tools."""
        return False

    @abstractmethod
    async def set_model(self, model: str) -> None: ...

    @abstractmethod
    async def set_tools(self, tools: Sequence[Tool]) -> None: ...

    @abstractmethod
    async def reset(self) -> None:
        """Empty the history, and erase any files that hold it."""

    @abstractmethod
    async def close(self) -> None:
        """Unload the session. A running turn is stopped, and its sink gets no more calls. Never raises."""

    @abstractmethod
    def start_turn(self, content: Content, sink: TurnSink, options: TurnOptions = NO_OPTIONS) -> None: ...

    def continue_turn(self, step: int, sink: TurnSink, options: TurnOptions = NO_OPTIONS) -> None:
        """Resume a turn after round `step`, from `options.cut` or else from tool calls or their results."""
        sink.ended("error", "this runtime cannot continue a turn")

    @abstractmethod
    def steer(self, text: str) -> None:
        """Have the model read `text` before the turn ends `completed`, in an extra round if necessary."""

    @abstractmethod
    def interrupt(self) -> None:
        """End the turn. The sink gets `ended`, or `lost` if the runtime is silent for `rpc_timeout`."""

    def offer_tools(self, tools: Sequence[Tool]) -> None:  # noqa: B027
        """Offer the model these tools from its next round on, on a runtime with `live_tools`."""

    def edit_call(self, request_id: str, args: msgspec.Raw) -> None:  # noqa: B027
        """Put these arguments in the model's history, if the runtime can. `respond_tool` follows at once."""

    def respond_tool(self, request_id: str, answer: Answer) -> None:  # noqa: B027
        """Answer a `tool_request`, on a runtime with `tools`, or an `output_check`.

        Only a runtime with `newest_context` is given the answer's `context`.
        """

    def respond_permission(self, request_id: str, decision: str, reason: str | None = None) -> None:  # noqa: B027
        """Answer one of the runtime's own permission prompts. Only one with `takes_reason` gets a reason."""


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
        """False once the process is known to be dead, hung or stopping, which is before any `lost` call."""

    @abstractmethod
    async def start(self, on_lost: Callable[[str], None]) -> None:
        """Launch the process and do the handshake, or raise `StartupError` and leave no process behind.

        If the process later dies or hangs, `on_lost` is called once with the reason, and then `lost` on the
        sink of every running turn. The owner must still call `stop`, to reap the process.
        """

    @abstractmethod
    async def stop(self) -> None:
        """End the process and its children. The sinks of running turns get `lost`. Safe to repeat."""

    @abstractmethod
    async def open(self, spec: SessionSpec) -> RuntimeSession: ...

    @abstractmethod
    def pause(self, paused: bool) -> None:
        """Stop or resume reading its output, so that the store can catch up. Timeouts pause too."""


class Driver(ABC):
    """Makes the processes of one configured runtime. `settings/runtime_kinds.py` lists the subclasses."""

    def __init__(self, name: str, settings: Settings) -> None:
        self.name = name
        self.settings = settings
        self.config = settings.runtimes[name]
        self.catalog = Catalog(settings)

    def folders(self, owner: str | None) -> Folders:
        """With `builtins` each owner has folders of their own. Otherwise all owners share one set."""
        return Folders(self.settings.data_dir, self.name, owner if self.config.builtins else None)

    @property
    def required(self) -> bool:
        """Whether the gateway refuses to start if this runtime's first process does not."""
        return True

    def preset_models(self) -> list[str]:
        """The models, as `provider/model`, that this runtime runs even if no caller names one."""
        default_runtime = self.settings.default_runtime
        presets = [(None, None), *((agent.runtime, agent.model) for agent in self.settings.agents.values())]
        models = (model for runtime, model in presets if (runtime or default_runtime) == self.name)
        return [str(self.catalog.route(model or self.catalog.default_model)) for model in models]

    def command(self) -> list[str]:
        """The program to launch, and its arguments. Raises `StartupError` if it is not installed."""
        if self.config.command is None:
            return self.usual_command()
        return find_program(self.config.command, f"install it, or correct runtimes.{self.name}.command")

    @abstractmethod
    def usual_command(self) -> list[str]:
        """Like `command`, where the settings name none."""

    def own_variables(self) -> dict[str, str]:
        """The `env` of its settings, in the clear."""
        return {name: value.get_secret_value() for name, value in self.config.env.items()}

    def check(self) -> None:
        """Raise `StartupError` if no process could start. Called before any does."""
        self.command()

    def check_model(self, model: str) -> None:  # noqa: B027
        """Raise what `Runtime.open` would, if the settings alone show that it cannot run this model."""

    def check_models_at_start(self, models: Iterable[str]) -> None:
        try:
            for model in models:
                self.check_model(model)
        except TurngateError as error:
            raise StartupError(error.detail) from None

    @abstractmethod
    def runtime(self, owner: str | None) -> Runtime:
        """Return a process that is not yet started, and that will run in `folders(owner)`."""

    async def erase(self, resume: str) -> None:  # noqa: B027
        """Delete the files of a closed session on a runtime with `resume`. Needs no process."""


class SessionDriver(Driver):
    """Its processes each serve one session, which has a workspace. `erase` also takes a session's id.

    A session is first opened for a turn, since a process is too heavy to be taken just to create one.
    """

    @abstractmethod
    def vacant_runtime(self, capabilities: Capabilities) -> Runtime:
        """Like `runtime`, but it launches nothing until `open` says for which session."""

    @abstractmethod
    def workspace(self, session_id: str) -> ConfinedFolder:
        """The folder may not exist yet."""


def check_provider(runtime: str, name: str, provider: Provider, ignored_keys: set[str]) -> None:
    """Raise `unsupported` if the provider has a setting that this runtime would silently ignore."""
    if ignored := provider.unsupported(ignored_keys):
        named = ", ".join(f"providers.{name}.{key}" for key in ignored)
        advice = f"remove that, or give {runtime} a provider without it"
        raise TurngateError("unsupported", f"{runtime} cannot apply {named}; {advice}")
