"""What goes into a store and comes out of it, and the errors that it raises."""

from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct

from turngate.protocol.errors import StartupError, TurngateError
from turngate.protocol.usage import Usage

FileChunks = Iterable[tuple[str, bytes | memoryview]]
"""The pieces of a file, each with a name. Each is written in one step, so none should be large."""
Records = AsyncIterator[tuple[str, bytes]]
"""One record of each session, with the session's id."""


class StoreError(TurngateError):
    """The store is failing. A write may or may not have happened, and is safe to repeat."""

    def __init__(self, detail: str = "the store is not answering") -> None:
        super().__init__("unavailable", detail, retry_after=1)


class DamagedError(TurngateError):
    """One session's records or log cannot be read, though the store works. Trying again does not help."""

    def __init__(self) -> None:
        super().__init__(
            "unavailable", "this session's stored data is damaged: restore a backup, or delete it"
        )
        self.status, self.retryable = 500, False


class SessionGoneError(TurngateError):
    def __init__(self) -> None:
        super().__init__("not_found", "no such session")


class FolderInUseError(StartupError):
    """Another process has the SQLite store of this data folder open."""


class OwnedElsewhereError(TurngateError):
    """Another live node holds the session."""

    def __init__(self, node_url: str) -> None:
        super().__init__("unavailable", "the session is moving between nodes", retry_after=1)
        self.node_url = node_url


@dataclass(frozen=True, slots=True)
class SessionSummary:
    """What is asked about sessions in bulk: for listing, quotas, recovery and retention."""

    id: str
    owner: str | None
    updated_at: float
    open: bool = False
    """It has a turn that has not ended."""
    size: int = 0
    """Bytes stored for it."""
    live_tokens: int = 0
    """Tokens of the running turn, which the ledger does not have yet."""
    tags: tuple[str, ...] = ()
    """Digests of its metadata entries."""
    ephemeral: bool = False
    """Its frames and records stay in this process's memory, and it is gone once the process is."""
    agent: str | None = None
    due_at: float | None = None
    """When its next scheduled turn is to start."""


@dataclass(frozen=True, slots=True)
class UsageRow:
    """What one model used in one turn. It is written once, and kept when its session is deleted."""

    owner: str | None
    session_id: str
    turn_id: str
    model: str
    at: float
    usage: Usage
    estimated: bool
    attributes: Mapping[str, str] = field(default_factory=dict)
    cost: float | None = None
    """At the prices that were set when the turn ended. None if the model had no price."""


class WebhookRow(NamedTuple):
    """One event for one receiver. It outlives its session, until it is sent or its owner is erased."""

    id: str
    receiver: str
    owner: str | None
    body: str


class Batch(Struct, gc=False):
    """One session's share of a commit."""

    session_id: str
    epoch: int
    first_seq: int
    """The `seq` of `frames[0]`."""
    frames: list[bytes] = []
    """Each is one line of JSON."""
    drop: list[str] = []
    """Prefixes of record keys to delete, before `records` are written."""
    records: dict[str, bytes] = {}
    """Keys are printable ASCII."""
    summary: SessionSummary | None = None
    usage: list[UsageRow] = []
    settled: tuple[int, int] | None = None
    """The first and last `seq` of a turn that ended: a hint that its rows may be merged, now or later."""
    after_gap: bool = False
    """The log skips to `first_seq` on purpose, so that no `seq` of a lost event is used again."""
    files_from: str | None = None
    """For a new session: the session whose files it shares. That one must not be deleted meanwhile."""
    webhooks: tuple[WebhookRow, ...] = ()

    def size(self) -> int:
        return sum(map(len, self.frames)) + sum(map(len, self.records.values()))


@dataclass(frozen=True, slots=True)
class Rollbacks:
    """How often a session may have lost events that clients had seen, by cause."""

    power_cuts: int = 0
    restores: int = 0


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A session as of one commit."""

    summary: SessionSummary
    seq: int
    records: dict[str, bytes]
    rollbacks: Rollbacks = Rollbacks()


@dataclass(frozen=True, slots=True)
class OwnerUsage:
    """What one owner holds, across all nodes."""

    sessions: int
    open_sessions: int
    size: int
    tokens: int
    """Ledger tokens since the time asked for, plus those of running turns."""


@dataclass(frozen=True, slots=True)
class Revocation:
    """The last time that a user's tokens were revoked."""

    generation: int
    """How many times they have been revoked."""
    at: float
    """Seconds since the epoch, or 0 if a store of format 1 recorded the revocation."""
