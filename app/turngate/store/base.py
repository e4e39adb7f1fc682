"""What the gateway asks of a store. Frames and record values are opaque bytes to it.

Any method may raise `StoreError`, and none waits without a limit.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from msgspec import Struct

from turngate.protocol.errors import StartupError, TurngateError
from turngate.protocol.usage import Usage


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


@dataclass(frozen=True, slots=True)
class UsageRow:
    """One turn in the ledger. Written once for each `turn_id`, and kept when its session is deleted."""

    owner: str | None
    session_id: str
    turn_id: str
    model: str
    at: float
    usage: Usage
    estimated: bool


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
    head: SessionSummary | None = None
    usage: list[UsageRow] = []
    settled: tuple[int, int] | None = None
    """The first and last `seq` of a turn that ended: a hint that its rows may be merged, now or later."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A session as of one commit."""

    head: SessionSummary
    seq: int
    records: dict[str, bytes]


@dataclass(frozen=True, slots=True)
class OwnerUsage:
    """What one owner holds, across all nodes."""

    sessions: int
    open_sessions: int
    size: int
    tokens: int
    """Ledger tokens since the time asked for, plus those of running turns."""


class Store(ABC):
    shared: bool = False
    """Whether other nodes use it too."""

    @abstractmethod
    async def open(self) -> None:
        """Connect and migrate, or raise `StartupError`: a newer format, a folder in use, no database."""

    @abstractmethod
    async def close(self) -> None:
        """Finish erasing, give up this node's sessions, and disconnect."""

    @abstractmethod
    async def ping(self) -> None: ...

    # Sessions

    @abstractmethod
    async def create(self, batch: Batch, key: str | None) -> str:
        """Store a new session, held by this node at `batch.epoch`, and return its id.

        `batch.head` is set. If a session was already made with the idempotency digest `key`, nothing is
        stored and that session's id is returned.
        """

    @abstractmethod
    async def created_with(self, key: str) -> str | None:
        """The session that was made with this idempotency digest, unless it has been deleted."""

    @abstractmethod
    async def commit(self, batches: Sequence[Batch]) -> set[str]:
        """Write batches, at most one a session and each whole or not at all. Repeating a call is harmless.

        Returns the sessions whose batch was refused because this node no longer holds them at that epoch.
        The caller makes one call at a time, repeats a failed one unchanged, and never writes to a session
        that it has deleted or released.
        """

    @abstractmethod
    async def snapshot(self, session_id: str, keys: Sequence[str]) -> Snapshot | None:
        """The head, the last `seq` and those of `keys` that exist. Another node's ephemeral one has none."""

    @abstractmethod
    async def read(self, session_id: str, after: int, limit: int, max_bytes: int) -> list[bytes]:
        """Frames from `after + 1` on: at most `limit`, and no more once `max_bytes` is reached."""

    @abstractmethod
    async def get(self, session_id: str, key: str) -> bytes | None: ...

    @abstractmethod
    async def scan(
        self, session_id: str, prefix: str, *, limit: int, past: str | None = None, reverse: bool = False
    ) -> list[tuple[str, bytes]]:
        """Records under `prefix` in bytewise key order, or the reverse, beginning just past key `past`."""

    @abstractmethod
    async def delete(self, session_id: str) -> None:
        """Gone for every caller at once; its bytes are erased within a minute, or by `close`."""

    @abstractmethod
    async def heads(
        self, *, owner: str | None, tags: Sequence[str], past: tuple[float, str] | None, limit: int
    ) -> list[SessionSummary]:
        """Sessions with all of `tags`, by falling `(updated_at, id)`. `owner=None` means everyone's."""

    @abstractmethod
    async def idle_since(self, before: float, limit: int) -> list[str]:
        """Sessions with no open turn, last updated before that time, that no other live node holds."""

    # Ownership. With a single node, every session is this node's for the asking.

    @abstractmethod
    async def acquire(self, session_id: str) -> int | None:
        """Take the session and return its new epoch; None if there is none. Raises `OwnedElsewhereError`."""

    @abstractmethod
    async def release(self, session_id: str, epoch: int) -> None:
        """Let any node take it."""

    @abstractmethod
    async def orphans(self, after: str, limit: int) -> list[str]:
        """Sessions with an open turn that no other live node holds, in id order, past the id `after`."""

    async def locate(self, session_id: str) -> str | None:
        """The address of the other live node that holds the session, if one does."""
        return None

    async def peers(self) -> list[str]:
        """The addresses of the other live nodes."""
        return []

    async def renew(self) -> bool:
        """Extend this node's lease. False if another node saw it run out: this one then holds nothing."""
        return True

    async def announce_erasure(self, runtime: str, resume: str) -> None:  # noqa: B027
        """Have every node erase these files of a runtime, also one that is down: it may have had them."""

    async def erasures(self, after: int, limit: int) -> list[tuple[int, str, str]]:
        """Position, runtime and `resume` of those announced lately. None appears behind a later one."""
        return []

    # Quotas and billing

    @abstractmethod
    async def standing(self, owner: str, since: float) -> OwnerUsage: ...

    @abstractmethod
    def exclusive(self, owner: str) -> AbstractAsyncContextManager[None]:
        """One holder for each owner across all nodes, so that a quota's check and use cannot interleave."""

    @abstractmethod
    async def spend(self, meter: str, owner: str, per_minute: int) -> float:
        """Count one use and return 0, or count none and return the seconds until one is allowed."""

    @abstractmethod
    async def add_socket(self, owner: str, limit: int) -> bool:
        """Count one more open stream, unless the owner has `limit`. A dead node's do not count."""

    @abstractmethod
    async def remove_socket(self, owner: str) -> None:
        """Never raises."""

    @abstractmethod
    async def usage(self, owner: str | None, after: int, limit: int) -> list[tuple[int, UsageRow]]:
        """Ledger rows with their positions, past position `after`. A row never appears behind a later one."""

    # Tokens

    @abstractmethod
    async def secret(self) -> bytes:
        """32 random bytes, made once and the same on every node."""

    @abstractmethod
    async def generations(self, users: Sequence[str]) -> dict[str, int]:
        """How often each user's tokens have been revoked. Those who never were are left out."""

    @abstractmethod
    async def revoke(self, user: str) -> None:
        """Raise the user's generation."""
