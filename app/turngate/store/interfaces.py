"""What the gateway asks of a store, as one small interface for each job.

Frames and record values are opaque bytes to a store. Any method may raise `StoreError`, and none waits
without a limit.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

from turngate.store.base import Batch, FileChunks, Records, Snapshot
from turngate.store.queries import StoredSettings, TokenStore, UsageStore
from turngate.store.search_terms import SearchTerms
from turngate.store.session_index import SessionIndex
from turngate.store.sql import Sql
from turngate.store.users import UserStore
from turngate.store.webhooks import WebhookQueue


class SessionStore(ABC):
    """Each session's log, records and files, and the right to write to them."""

    memory_bytes: int = 0
    """What ephemeral sessions keep in this node's memory."""

    @abstractmethod
    async def create(self, batch: Batch, key: str | None) -> str:
        """Store a new session, held by this node at `batch.epoch`, and return its id.

        `batch.summary` is set. If a session was already made with the idempotency digest `key`, nothing is
        stored and that session's id is returned.
        """

    @abstractmethod
    async def commit(self, batches: Sequence[Batch]) -> set[str]:
        """Write batches, at most one a session and each whole or not at all. Repeating a call is harmless.

        Returns the sessions whose batch was refused because this node no longer holds them at that epoch.
        The caller makes one call at a time (but see `Store.is_large`), repeats a failed one
        unchanged, and never writes to a session that it has deleted or released.
        """

    @abstractmethod
    async def snapshot(self, session_id: str, keys: Sequence[str]) -> Snapshot | None:
        """The session now, with those of `keys` that exist. Another node's ephemeral session has none."""

    @abstractmethod
    async def read(self, session_id: str, after: int, limit: int, max_bytes: int) -> list[bytes]:
        """Frames from `after + 1` on: at most `limit`, and no more once `max_bytes` or a gap is reached."""

    @abstractmethod
    async def get(self, session_id: str, key: str) -> bytes | None: ...

    @abstractmethod
    async def scan(
        self, session_id: str, prefix: str, *, limit: int, past: str | None = None, reverse: bool = False
    ) -> list[tuple[str, bytes]]:
        """Records under `prefix` in bytewise key order, or the reverse, beginning just past key `past`."""

    @abstractmethod
    async def write_file(self, session_id: str, file_id: str, chunks: FileChunks) -> None:
        """Store the chunks in order. Only one session ever writes a `file_id`, and it may do so again.

        After a failure the first chunks may be there. Raises `SessionGoneError`.
        """

    @abstractmethod
    async def read_file(self, session_id: str, file_id: str, name: str) -> bytes | None:
        """One chunk, or None unless the session wrote the file or shares it through `Batch.files_from`."""

    @abstractmethod
    async def file_ids(self, session_id: str) -> list[str]: ...

    @abstractmethod
    async def delete(self, session_id: str) -> None:
        """Gone for every caller at once; its bytes are erased within a minute, or by `close`.

        So are the files that no other session has.
        """

    @abstractmethod
    async def acquire(self, session_id: str) -> int | None:
        """Take the session and return its new epoch; None if there is none. Raises `OwnedElsewhereError`."""

    @abstractmethod
    async def release(self, session_id: str, epoch: int) -> None:
        """Let any node take it."""


class Nodes:
    """The other nodes that share the store. This base class answers for a node that is alone."""

    async def locate(self, session_id: str) -> str | None:
        """The address of the other live node that holds the session, if one does."""
        return None

    async def peers(self) -> list[str]:
        """The addresses of the other live nodes."""
        return []

    async def renew(self) -> bool:
        """Extend this node's lease. False if another node saw it run out: this one then holds nothing."""
        return True

    async def announce_erasure(self, runtime: str, resume: str) -> None:
        """Have every node erase the runtime's files for `resume`. A node that is down does so later."""

    async def erasures(self, after: int, limit: int) -> list[tuple[int, str, str]]:
        """The position, runtime and `resume` of recent announcements. They become visible in order."""
        return []


class QuotaStore(ABC):
    """Each owner's lock, rates and open sockets, across all nodes."""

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
        """Count one open stream less. This never raises."""


class Store(ABC):
    """One database, with an attribute for each job."""

    sessions: SessionStore
    nodes: Nodes
    quotas: QuotaStore
    shared: bool = False
    """Whether other nodes use it too."""
    restored_at: int = 0
    """When the store was last restored from a backup, in microseconds since the epoch. 0 if it never was."""

    def __init__(self, sql: Sql, search: SearchTerms) -> None:
        self._sql = sql
        self.search = search
        self.index = SessionIndex(sql, search)
        self.users = UserStore(sql)
        self.webhooks = WebhookQueue(sql)
        self.usage = UsageStore(sql)
        self.tokens = TokenStore(sql)
        self.settings = StoredSettings(sql)

    @abstractmethod
    async def open(self) -> None:
        """Connect and migrate, or raise `StartupError`: a newer format, a folder in use, no database."""

    @abstractmethod
    async def close(self) -> None:
        """Finish erasing, give up this node's sessions, and disconnect."""

    @abstractmethod
    async def ping(self) -> None: ...

    @abstractmethod
    def every_record(self, key: str) -> Records:
        """The record `key` of each session that is not ephemeral. This scans the whole store."""

    def check_room(self) -> None:  # noqa: B027
        """Raise `StoreError` if the disk is too full for new work. Running turns and deletes still work."""

    @abstractmethod
    def is_large(self, batch: Batch) -> bool:
        """Whether it may be slow to write. It then needs a `commit` of its own, which may overlap others."""

    def needs_sync(self, batch: Batch) -> bool:
        """Whether `sync` must follow the batch's commit before clients are told of it.

        Every write other than `sessions.commit` is on the disk when it returns.
        """
        return False

    async def sync(self) -> None:  # noqa: B027
        """Wait until every commit so far would survive a power cut. Other commits go on meanwhile."""
