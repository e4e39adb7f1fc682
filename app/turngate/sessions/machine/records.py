"""What a session stores besides its log, and under which keys. See also `config.py` and `turn_records.py`.

A key that ends in a slash is a prefix, and the `+` in its comment says what follows it.
This is a released format. A new field needs a default; nothing is renamed or given a new meaning.
"""

from typing import Literal

from msgspec import Raw, Struct, field

from turngate.protocol.conversation.parts import Content
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.log_events import FinishReason, Origin, Rating, StopReason
from turngate.protocol.models.settings import ModelSettings
from turngate.protocol.tools import Answer, Tool, reportable_name
from turngate.protocol.usage import Usage

CONFIG = "config"
STATE = "state"
SCHEDULE = "schedule"
"""`State.scheduled`, unless that is empty. It is apart so that it is written only when it changes."""
GAPS = "gaps"
"""The log's `Gaps`, if it has any."""
OPEN = "open/"
"""The parts of a `State` that hold payloads. See `open_records.py`."""
INPUT = "input/"
"""+ turn id: a `TurnInput`, until the turn ends."""
TURN = "turn/"
"""+ turn id: an `EndedTurn`."""
ORDER = "order/"
"""+ numbered by `first_seq`: the `EndedTurn`s that make up the conversation since the last reset."""
HISTORY = "history/"
"""+ numbered from 0: a `HistoryEdit`."""
POSTED = "posted/"
"""+ turn id: a `PostedTurn`."""
REMOVED = "removed"
"""A `Removed`."""
TRUNCATION = "truncation/"
"""+ numbered by the `seq` of its event: a `Truncation`."""
DROPPED = "dropped/"
"""+ numbered like a `TRUNCATION`, and numbered again from 0: a `HistoryEdit` that it dropped."""
IDEMPOTENCY = "idempotency/"
"""+ a key's digest: a `Receipt`."""
ANSWERED = "answered/"
"""+ request id: the digest of the claim key that answered it, or of the edit that decided it."""
MODEL_REQUEST = "model-request/"
"""+ numbered by its turn's `accepted_seq`, and numbered again in the session: a `SentRequest`."""
BODY_PIECE = "body-piece/"
"""+ its name: a `BodyPiece`."""
FEEDBACK = "feedback/"
"""+ turn id: its `Feedback`."""
REDUCED = "reduced/"
"""+ numbered by its `last_seq`: the `ReducedTurn` of a long turn. See `sessions/log/long_turns.py`."""
ADAPTER_TOOLS = "agui-tools"
"""The `Tool`s that requests to the adapters declared, and so may change or withdraw."""


def numbered(prefix: str, number: int) -> str:
    """A key that sorts by its number."""
    return f"{prefix}{number:016d}"


RequestKind = Literal["tool", "permission"]


class Call(Struct, omit_defaults=True, eq=False):
    """One tool call, from the runtime's request until its result is in the history."""

    call_id: str
    """The model's id for the call. It may come again in another round, or from a subagent."""
    tool_name: str
    args: Raw = Raw(b"null")
    """Kept encoded, because decoded JSON can take twenty times the memory."""
    extra: JsonObject = {}
    """The other fields of the runtime's event, such as a subagent's `run_id`."""
    runtime_id: str | None = None
    """The runtime's id for its request, or None while no runtime waits for the result. It is not stored."""
    number: int = 0
    """Its position among the calls, which names its records."""
    own_prompt: bool = False
    """The runtime asks permission to use one of its own tools."""
    edit_schema: JsonObject | None = None
    """The schema of that tool, if the runtime takes edited arguments for it."""
    takes_reason: bool = False
    """The runtime itself tells the model why that call was denied."""
    executor: Literal["client", "server"] = "client"
    source: str | None = None
    """The toolset that runs it inside the gateway."""
    read: bool = False
    """Its tool only reads, so running it twice does no harm."""
    always_asks: bool = False
    """An earlier `allow_always` does not cover it."""
    approved: bool = False
    """A person allowed this very call."""
    edited: bool = False
    """That person replaced `args`."""
    reason: str | None = None
    """What that person said in allowing it."""
    request_id: str | None = None
    """The id by which clients know the open request, if there is one."""
    kind: RequestKind = "tool"
    opened_at: float = 0
    expires_at: float = 0
    claim: str | None = None
    """The digest of the claim key."""
    by_socket: bool = False
    lapses_at: float | None = None
    """When the claim expires, once the sockets that held it have closed."""
    page_tool: Tool | None = None
    """If it is a call of a page's tool, the declaration that the model saw. The page may be gone by now."""
    fails_at: float | None = None
    """When it fails, if pages are open and none can run it. Like `kept_for`, this is not stored."""
    kept_for: tuple[str, float] | None = None
    """The tab for which it is reserved, and until when. Set once another tab's claim has been refused."""
    result: Answer | None = None

    @property
    def run_id(self) -> str | None:
        """The run of the subagent that made the call, or None for the main agent."""
        return self.extra.get("run_id") or None

    @property
    def reported_name(self) -> str:
        """For webhooks and traces. A runtime may put words of the conversation in its own tools' names."""
        return reportable_name(self.tool_name) if self.own_prompt else self.tool_name


class Ending(Struct, omit_defaults=True):
    stop_reason: StopReason
    error: str | None = None
    retryable: bool = False
    finish_reason: FinishReason | None = None
    finish_detail: str | None = None


class OpenTurn(Struct, omit_defaults=True):
    """A turn that has not ended."""

    id: str
    accepted_seq: int
    accepted_at: float
    metered: bool = False
    """Its owner's quotas apply: a user started it, or the operator asked for that."""
    first_seq: int = 0
    """Where its part of the log begins: when it reached the front of the queue."""
    started: bool = False
    deadline: float = 0
    input_acknowledged: bool = field(default=False, name="heard")
    """The runtime has shown that it has the input."""
    round: int = 0
    steps: int = 0
    """Rounds of the model, subagents' included."""
    in_tools: bool = False
    """This round's answer is complete, and its calls are being run."""
    answering: bool = False
    """This round's answer is not in the history yet."""
    can_continue: bool = False
    """Another process could resume it from this round's tool calls."""
    can_continue_answer: bool = False
    """Another process could resume it from any point, even in the middle of an answer."""
    never_resumes: bool = False
    """Its runtime has done something that it would do again in a new process."""
    subagents: list[str] = []
    """The run ids of the subagents that are running."""
    subagent_runs: dict[str, str] = {}
    """By name, the run id of every subagent so far. It is empty for one that has yet to start."""
    steered: bool = False
    stopping: Ending | None = None
    """How it will end, once it has been told to stop."""
    retries: int = 0
    """How often it has been given to a runtime again since it last got further."""
    history_seq: int = 0
    """Text after this `seq` is not in the history yet."""
    usage: Usage = Usage()
    estimate: Usage = Usage()
    """The estimated usage of the rounds for which the provider reported none."""
    fallback_tokens: dict[str, Usage] = {}
    """The part of `usage` and `estimate` that went to each fallback model."""
    model: str | None = None
    """The model of the main agent's latest round."""
    tabs: list[str] = []
    """The browser tabs that approved its calls, the latest first, and then the one that sent it."""
    context_from_hook: bool = False
    """`before_turn` set its context, which a user's answer to a tool call then does not replace."""
    trace: dict[str, str] | None = None
    """What it takes to carry on its span in another process. See `sessions/tracing/turn_spans.py`."""


class TurnInput(Struct, omit_defaults=True):
    content: Content
    context: str | None = None
    model_settings: ModelSettings | None = None
    output_schema: JsonObject | None = None
    origin: Origin | None = None


class ScheduledTurnRecord(Struct, frozen=True, omit_defaults=True):
    """A turn that waits for its time. Its input is under `INPUT`."""

    id: str
    run_at: float
    seq: int
    """The `seq` of its `turn/scheduled` event."""
    metered: bool = False


class Receipt(Struct):
    """What an idempotency key was used for."""

    turn_id: str
    request: str | None = None
    """The digest of the request. Format 1 stored none, so any request counts as a repeat there."""
    sent_input: str | None = None
    """The digest of a message as a chat library posted it."""


Memory = Literal["none", "history", "files", "process"]
"""Where a runtime's view of the conversation is: nowhere yet, in our records, its files, or its memory."""


class State(Struct, omit_defaults=True):
    """All of a session that changes as it runs. It is committed with the events that changed it."""

    updated_at: float
    size: int = 0
    record_bytes: dict[str, int] = {}
    """The parts of `size` that are given back when records are overwritten or dropped, by key or prefix."""
    file_bytes: int = 0
    """The part of `size` that its files take."""
    workspace_bytes: int = 0
    """The part of `size` that its sandbox's files took when they were last measured."""
    usage: Usage = Usage()
    turns: list[OpenTurn] = []
    """The first is the active one."""
    calls: list[Call] = []
    unread_steers: dict[int, str] = {}
    """By `seq`. Like `calls`, they belong to the active turn, and are stored under `OPEN`."""
    context_tokens: int = 0
    """The conversation's size as last known, to estimate a request of which the runtime says nothing."""
    always_allowed: list[str] = []
    page_grants: dict[str, str] = {}
    """For each of `always_allowed` that is a page's tool, the digest of the declaration that was allowed."""
    memory: Memory = "none"
    history_edits: int = 0
    history_base: int = 0
    """The last edit that replaced the history."""
    resume: str | None = None
    """Names the files in which the runtime keeps the conversation, if it does."""
    recap_from: int | None = None
    """The runtime does not know the conversation from this `seq` on; the next input tells it."""
    deleted: bool = False
    last_turn_failed: bool = False
    """Whether the last turn whose input reached a runtime ended in an error."""
    context_in_input: bool = False
    """A runtime without `newest_context` was given a context, which it will never forget."""
    model_requests: int = 0
    undelivered_turn_id: str | None = None
    """A turn that a chat library posted, until it has been sent the whole answer."""
    scheduled: list[ScheduledTurnRecord] = []
    """The earliest is first. They are stored under `SCHEDULE`."""
    postponed_until: float = 0
    """No scheduled turn starts before this, because a queue was full or a quota was reached."""
    preview: str | None = None
    """The start of the first input. Format 1 stored none, so there it has to be read from the log."""
    ratings: dict[Rating, int] = {}
    """How many turns have each rating."""

    def open_turn(self, turn_id: str) -> OpenTurn | None:
        return next((turn for turn in self.turns if turn.id == turn_id), None)

    def open_call(self, request_id: str) -> Call | None:
        return next((call for call in self.calls if call.request_id == request_id), None)

    @property
    def due_at(self) -> float | None:
        return max(self.scheduled[0].run_at, self.postponed_until) if self.scheduled else None
