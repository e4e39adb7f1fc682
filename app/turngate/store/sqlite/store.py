"""The `Store` of a single node. Epochs, rates and socket counts need no disk, since no one else asks."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, TypeVar

from turngate.store import rows
from turngate.store.base import Batch, DamagedError, Snapshot, StoreError
from turngate.store.queries import SqlStore
from turngate.store.quotas import Meters, OwnerLocks, Sockets
from turngate.store.sqlite.database import Database
from turngate.store.sqlite.export import export
from turngate.store.sqlite.keys import UNOPENABLE, add_key, destroy_key
from turngate.store.sqlite.log import Appending, Log, Stored
from turngate.store.sqlite.sweeper import Sweeper

T = TypeVar("T")

_ADD_SESSION = f"INSERT INTO sessions ({rows.HEAD_COLUMNS}, create_key, slot) VALUES ({', '.join('?' * 10)})"
_SET_HEAD = (
    "UPDATE sessions SET updated_at = ?, open = ?, size = ?, live_tokens = ?, tags = ? WHERE number = ?"
)
_DROP_RECORDS = "DELETE FROM records WHERE session = ? AND key >= ? AND key < ?"
_SET_RECORD = (
    "INSERT INTO records VALUES (?, ?, ?) ON CONFLICT (session, key) DO UPDATE SET value = excluded.value"
)
_ADD_USAGE = (
    f"INSERT INTO ledger ({rows.USAGE_COLUMNS}) VALUES ({', '.join('?' * 10)}) ON CONFLICT DO NOTHING"
)


class SqliteStore(SqlStore):
    def __init__(self, folder: Path, *, synchronous: bool) -> None:
        self._database = Database(folder, synchronous=synchronous)
        self._held: dict[str, Stored] = {}
        self._last_epoch = 0
        self._sweeping: asyncio.Task[None] | None = None
        self._locks, self._meters, self._sockets = OwnerLocks(), Meters(), Sockets()

    async def open(self) -> None:
        self._database.open(self._recover)
        self._sweeper = Sweeper(self._database, self._log)
        self._sweeping = asyncio.create_task(self._sweeper.run())

    def _recover(self) -> None:
        self._sql = self._database.sql
        with self._sql:
            self._sql.execute("BEGIN IMMEDIATE")
            self._sql.execute(
                "INSERT OR IGNORE INTO settings VALUES ('secret', ?)", [secrets.token_bytes(32)]
            )
            for (session_id,) in self._sql.execute("SELECT id FROM sessions WHERE ephemeral").fetchall():
                self._remove(session_id)
            self._log = Log(self._sql)
        self._log.recover()

    async def close(self) -> None:
        if self._sweeping is None:
            return
        sweeping, self._sweeping = self._sweeping, None
        sweeping.cancel()
        await asyncio.wait([sweeping])
        await self._sweeper.sweep(self._log.next_row)
        await self._database.close()
        self._held.clear()

    async def export(self) -> list[rows.Table]:
        """Everything, for a store that nothing else is using."""
        await self._sweeper.sweep(self._log.next_row)
        if self._log.tails:
            raise StoreError("the store cannot be written")
        return export(self._database)

    async def ping(self) -> None:
        if self._database.failing:
            probe = "INSERT OR REPLACE INTO settings VALUES ('probe', randomblob(8))"
            await self._write(lambda: self._sql.execute(probe))
        self._rows("SELECT 1 FROM settings LIMIT 1")

    def _rows(self, query: str, *values: object) -> list[Any]:
        return self._database.read(lambda: self._sql.execute(query, values).fetchall())

    async def _fetch(self, query: str, *values: object) -> Sequence[rows.Row]:
        return self._rows(query.replace("$", "?"), *values)

    async def _write(self, work: Callable[[], T]) -> T:
        await self._database.writable()
        return self._database.write(work)

    def _find(self, session_id: str) -> Stored | None:
        return self._held.get(session_id) or self._database.read(lambda: self._log.find(session_id))

    # Sessions

    async def create(self, batch: Batch, key: str | None) -> str:
        await self._database.writable()
        if key is not None and (earlier := await self.created_with(key)):
            return earlier
        if self._find(batch.session_id):
            return batch.session_id
        appending = Appending()

        def insert() -> Stored:
            assert batch.head is not None
            self._sql.execute(_ADD_SESSION, (*rows.head_values(batch.head), key, add_key(self._sql)))
            session = self._log.find(batch.session_id)
            assert session is not None
            appending.add(session, batch)
            self._store(appending, [(session, batch)])
            return session

        session = self._held[batch.session_id] = self._database.write(insert)
        self._log.applied(appending)
        session.epoch = batch.epoch
        self._last_epoch = max(self._last_epoch, batch.epoch)
        return session.id

    async def commit(self, batches: Sequence[Batch]) -> set[str]:
        await self._database.writable()
        refused: set[str] = set()
        appending = Appending()
        changes: list[tuple[Stored, Batch]] = []
        for batch in batches:
            session = self._held.get(batch.session_id)
            if session is None or session.epoch != batch.epoch:
                refused.add(batch.session_id)
                continue
            if batch.first_seq > session.seq + 1 and batch.frames:
                raise StoreError(f"frames after seq {session.seq} are missing")
            appending.add(session, batch)
            if batch.records or batch.head or batch.drop or batch.usage:
                changes.append((session, batch))
                appending.size += sum(map(len, batch.records.values()))
        simple = not (changes or appending.logged)
        self._database.write(
            lambda: self._store(appending, changes), one_statement=simple, size=appending.size
        )
        self._log.applied(appending)
        return refused

    def _store(self, appending: Appending, changes: list[tuple[Stored, Batch]]) -> None:
        self._log.write(appending)
        for session, batch in changes:
            for prefix in batch.drop:
                self._sql.execute(_DROP_RECORDS, (session.number, *rows.key_range(prefix)))
            for key, value in batch.records.items():
                self._sql.execute(_SET_RECORD, (session.number, key, session.cipher.seal(value)))
            if batch.head:
                self._sql.execute(_SET_HEAD, (*rows.head_values(batch.head)[2:7], session.number))
            for used in batch.usage:
                self._sql.execute(_ADD_USAGE, rows.usage_values(used))

    async def snapshot(self, session_id: str, keys: Sequence[str]) -> Snapshot | None:
        session = self._find(session_id)
        if session is None:
            return None
        (head,) = self._rows(f"SELECT {rows.HEAD_COLUMNS} FROM sessions WHERE number = ?", session.number)
        records = [record for key in keys for record in self._records(session, "key = ?", key)]
        return Snapshot(rows.to_head(head), session.seq, dict(records))

    def _records(self, session: Stored | None, condition: str, *values: object) -> list[tuple[str, bytes]]:
        if session is None:
            return []
        query = f"SELECT key, value FROM records WHERE session = ? AND {condition}"
        found = self._rows(query, session.number, *values)
        try:
            return [(key, session.cipher.open(value)) for key, value in found]
        except UNOPENABLE:
            raise DamagedError from None

    async def read(self, session_id: str, after: int, limit: int, max_bytes: int) -> list[bytes]:
        session = self._find(session_id)
        if session is None:
            return []
        return self._database.read(lambda: self._log.read(session, rows.Page(after, limit, max_bytes)))

    async def get(self, session_id: str, key: str) -> bytes | None:
        return dict(self._records(self._find(session_id), "key = ?", key)).get(key)

    async def scan(
        self, session_id: str, prefix: str, *, limit: int, past: str | None = None, reverse: bool = False
    ) -> list[tuple[str, bytes]]:
        condition = f"key >= ? AND key < ? ORDER BY key {'DESC' if reverse else 'ASC'} LIMIT ?"
        low, high = rows.key_range(prefix, past, reverse=reverse)
        return self._records(self._find(session_id), condition, low, high, limit)

    async def delete(self, session_id: str) -> None:
        await self._write(lambda: self._remove(session_id))
        self._held.pop(session_id, None)
        self._log.tails.pop(session_id, None)
        self._sweeper.erasing = True

    def _remove(self, session_id: str) -> None:
        if found := self._sql.execute("SELECT slot FROM sessions WHERE id = ?", (session_id,)).fetchone():
            destroy_key(self._sql, found[0])
            self._sql.execute("DELETE FROM sessions WHERE id = ?", (session_id,))

    async def idle_since(self, before: float, limit: int) -> list[str]:
        query = "SELECT id FROM sessions WHERE updated_at < ? AND NOT open ORDER BY updated_at LIMIT ?"
        return [session_id for (session_id,) in self._rows(query, before, limit)]

    # Ownership

    async def acquire(self, session_id: str) -> int | None:
        session = self._find(session_id)
        if session is None:
            return None
        session.epoch = self._last_epoch = self._last_epoch + 1
        self._held[session_id] = session
        return session.epoch

    async def release(self, session_id: str, epoch: int) -> None:
        if (session := self._held.get(session_id)) and session.epoch == epoch:
            del self._held[session_id]

    async def orphans(self, after: str, limit: int) -> list[str]:
        query = "SELECT id FROM sessions INDEXED BY sessions_open WHERE open AND id > ? ORDER BY id LIMIT ?"
        return [session_id for (session_id,) in self._rows(query, after, limit)]

    # Quotas and tokens

    def exclusive(self, owner: str) -> AbstractAsyncContextManager[None]:
        return self._locks.hold(owner)

    async def spend(self, meter: str, owner: str, per_minute: int) -> float:
        return self._meters.spend(meter, owner, per_minute)

    async def add_socket(self, owner: str, limit: int) -> bool:
        return self._sockets.add(owner, limit)

    async def remove_socket(self, owner: str) -> None:
        self._sockets.remove(owner)

    async def revoke(self, user: str) -> None:
        await self._write(lambda: self._sql.execute(rows.REVOKE.replace("$", "?"), (user,)))
