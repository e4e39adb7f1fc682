"""The commands that the state machine returns. It does no I/O itself: the session runs these, in order."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec import Raw

from turngate.protocol.conversation.parts import Content
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.log_events import Decision, StopReason
from turngate.protocol.tools import Answer, Tool
from turngate.protocol.turn_options import TurnOptions
from turngate.protocol.usage import Usage
from turngate.sessions.machine.records import Call, OpenTurn


@dataclass
class SendTurn:
    """Start the turn with its input. If that is None, resume it after round `after_round`."""

    content: Content | None
    after_round: int
    options: TurnOptions


@dataclass
class SendSteer:
    text: str


class SendInterrupt:
    pass


@dataclass
class SendEdit:
    runtime_id: str
    args: Raw


@dataclass
class SendResult:
    runtime_id: str
    result: Answer


@dataclass
class SendDecision:
    runtime_id: str
    decision: Decision
    reason: str | None = None


class ScheduleTurn:
    """The active turn has changed or lost its runtime. Give back the process, and find one if need be."""


class OfferTools:
    """The pages' tools have changed. Give them to the running turn, if its runtime can take them."""


class DropRuntime:
    """Close the session in its runtime process. The next turn restores it from the store."""


@dataclass
class CheckArguments:
    """Check the call's arguments, run `before_tool`, and report the outcome to `Calls.checked`."""

    call: Call
    tool: Tool


@dataclass
class CheckPrompt:
    """Run `before_tool` for one of the runtime's own tools, and report to `Calls.prompt_checked`."""

    call: Call
    fields: JsonObject
    wrapper: JsonObject | None

    @property
    def args(self) -> Raw:
        """Jan's prompts have no arguments, but say which command or path they are about."""
        if bytes(self.call.args) != b"null":
            return self.call.args
        return Raw(encode({key: self.fields[key] for key in ("command", "path") if self.fields.get(key)}))


@dataclass
class CheckOutput:
    """Check the final answer, and report the outcome to `SessionMachine.output_checked`."""

    runtime_id: str
    schema: Raw
    output: Raw


@dataclass
class ConfirmCommit:
    """Store all that has happened so far, and then call `confirm`."""

    confirm: Callable[[], None]


@dataclass
class CheckQuotas:
    """A user's turn has begun another round. Stop it if the user is over a quota."""

    turn: OpenTurn
    owner: str


@dataclass
class ReportEnding:
    stop_reason: StopReason
    turn_id: str
    billed: Usage
    frames: int = 0
    """How many events the turn has in the log."""


@dataclass
class ReportRetry:
    """A model request failed and is tried again. `cause` holds none of the provider's words."""

    turn_id: str
    cause: str


@dataclass
class ReportTiming:
    name: str
    seconds: float


RuntimeMessage = SendTurn | SendSteer | SendInterrupt | SendEdit | SendResult | SendDecision
Effect = (
    RuntimeMessage
    | ScheduleTurn
    | OfferTools
    | DropRuntime
    | CheckArguments
    | CheckPrompt
    | CheckOutput
    | ConfirmCommit
    | CheckQuotas
    | ReportEnding
    | ReportRetry
    | ReportTiming
)
