"""Sessions in SQLite. Epochs stay in memory, since no other process can take a session."""

import asyncio
from collections.abc import Sequence
from functools import partial

from turngate.store import rows
from turngate.store.base import Batch, FileChunks, Rollbacks, SessionGoneError, Snapshot, StoreError
from turngate.store.interfaces import SessionStore
from turngate.store.queries import FILE_IDS
from turngate.store.sqlite.database import Database, reading
from turngate.store.sqlite.keys import Cipher, add_key, destroy_key, new_key
from turngate.store.sqlite.large_values import LargeValues, Reference, as_reference, has_large_value, keep
from turngate.store.sqlite.log import Log, NewFrames, SessionHandle
from turngate.store.sqlite.sweeper import SqliteSweeper

_ADD_SESSION = (
    f"INSERT INTO sessions ({rows.SUMMARY_COLUMNS}, create_key, slot) VALUES ({', '.join('?' * 12)})"
)
_SET_SUMMARY = (
    "UPDATE sessions SET updated_at = ?, open = ?, size = ?, live_tokens = ?, tags = ?, agent = ?,"
    " due_at = ? WHERE number = ?"
)
_DROP_RECORDS = "DELETE FROM records WHERE session = ? AND key >= ? AND key < ?"
_SET_RECORD = (
    "INSERT INTO records VALUES (?, ?, ?) ON CONFLICT (session, key) DO UPDATE SET value = excluded.value"
)
_ADD_USAGE = f"""
    INSERT INTO ledger (position, {rows.USAGE_COLUMNS}) VALUES (
        1 + max(
            (SELECT coalesce(max(position), 0) FROM ledger),
            (SELECT CAST(value AS INTEGER) FROM settings WHERE name = 'restored_at')
        ),
        {", ".join("?" * 14)}
    ) ON CONFLICT DO NOTHING"""
_SHARE_FILES = """
    INSERT INTO session_files SELECT ?, file, slot FROM session_files
    WHERE session = (SELECT number FROM sessions WHERE id = ?)"""
_FILE_KEY = """
    SELECT key FROM session_files JOIN keys USING (slot)
    WHERE session = (SELECT number FROM sessions WHERE id = ?) AND file = ?"""
_SET_CHUNK = """
    INSERT INTO file_chunks VALUES (?, ?, ?) ON CONFLICT (file, name) DO UPDATE SET value = excluded.value"""
NOW = "unixepoch('subsec')"
_ADD_WEBHOOK = f"INSERT INTO webhooks VALUES (?, ?, ?, ?, {NOW}, {NOW}, 0) ON CONFLICT DO NOTHING"


class SqliteSessions(SessionStore):
    def __init__(self, database: Database, log: Log, large: LargeValues, sweeper: SqliteSweeper) -> None:
        self._database = database
        self._sql = database.sql
        self._log = log
        self._large = large
        self._sweeper = sweeper
        self._held: dict[str, SessionHandle] = {}
        self._last_epoch = 0

    def _find(self, session_id: str) -> SessionHandle | None:
        with reading():
            return self._held.get(session_id) or self._log.find(session_id)

    async def create(self, batch: Batch, key: str | None) -> str:
        cipher_key = new_key()
        async with self._large.written(Cipher(cipher_key), batch) as batch:
            await self._database.checkpoints.writable()
            session_id = self._create(batch, key, cipher_key)
        await self._database.sync()
        return session_id

    def _create(self, batch: Batch, key: str | None, cipher_key: bytes) -> str:
        if earlier := self._database.select("SELECT id FROM sessions WHERE create_key = ?", key):
            return str(earlier[0][0])
        if self._find(batch.session_id):
            return batch.session_id
        new = NewFrames()

        def insert() -> SessionHandle:
            assert batch.summary is not None
            slot = add_key(self._sql, cipher_key)
            self._sql.execute(_ADD_SESSION, (*rows.summary_values(batch.summary), key, slot))
            session = self._log.find(batch.session_id)
            assert session is not None
            if batch.files_from:
                self._sql.execute(_SHARE_FILES, (session.number, batch.files_from))
            new.add(session, batch)
            self._store(new, [(session, batch)])
            return session

        session = self._held[batch.session_id] = self._database.write(insert)
        self._log.applied(new)
        session.epoch, session.must_sync = batch.epoch, self._database.syncer.commits
        self._last_epoch = max(self._last_epoch, batch.epoch)
        return session.id

    async def commit(self, batches: Sequence[Batch]) -> set[str]:
        if len(batches) == 1 and has_large_value(batches[0]):  # A large batch always comes alone.
            return await self._commit_large(batches[0])
        await self._database.checkpoints.writable()
        return self._commit(batches)

    async def _commit_large(self, batch: Batch) -> set[str]:
        session = self._held.get(batch.session_id)
        if session is None or session.epoch != batch.epoch:
            return {batch.session_id}
        async with self._large.written(session.cipher, batch) as with_references:
            await self._database.checkpoints.writable()
            return self._commit([with_references])

    def _commit(self, batches: Sequence[Batch]) -> set[str]:
        refused: set[str] = set()
        new = NewFrames()
        changes: list[tuple[SessionHandle, Batch]] = []
        for batch in batches:
            session = self._held.get(batch.session_id)
            if session is None or session.epoch != batch.epoch:
                refused.add(batch.session_id)
                continue
            if batch.first_seq > session.seq + 1 and batch.frames and not batch.after_gap:
                raise StoreError(f"frames after seq {session.seq} are missing")
            new.add(session, batch)
            if self._database.needs_sync(batch):
                changes.append((session, batch))
                new.size += sum(map(len, batch.records.values()))
        only_journal = not (changes or new.logged)
        self._database.write(lambda: self._store(new, changes), one_statement=only_journal, size=new.size)
        self._log.applied(new)
        for session, _ in changes:
            session.must_sync = self._database.syncer.commits
        return refused

    def _store(self, new: NewFrames, changes: list[tuple[SessionHandle, Batch]]) -> None:
        self._log.write(new)
        for session, batch in changes:
            for prefix in batch.drop:
                self._sql.execute(_DROP_RECORDS, (session.number, *rows.key_range(prefix)))
            for key, value in batch.records.items():
                stored = keep(self._sql, value) if type(value) is Reference else session.cipher.seal(value)
                self._sql.execute(_SET_RECORD, (session.number, key, stored))
            if batch.summary:
                self._sql.execute(_SET_SUMMARY, (*rows.changing_values(batch.summary), session.number))
            for used in batch.usage:
                self._sql.execute(_ADD_USAGE, rows.usage_values(used))
            for webhook in batch.webhooks:
                self._sql.execute(_ADD_WEBHOOK, webhook)

    async def snapshot(self, session_id: str, keys: Sequence[str]) -> Snapshot | None:
        session = self._find(session_id)
        if session is None:
            return None
        query = f"SELECT power_cuts, restores, {rows.SUMMARY_COLUMNS} FROM sessions WHERE number = ?"
        (row,) = self._database.select(query, session.number)
        seq, records = session.seq, await self._records(session, "key = ?", *((key,) for key in keys))
        await self._database.syncer.wait(session.must_sync)
        return Snapshot(rows.to_summary(row[2:]), seq, dict(records), Rollbacks(*row[:2]))

    async def _records(
        self, session: SessionHandle | None, condition: str, *searches: tuple[object, ...]
    ) -> list[tuple[str, bytes]]:
        """The records as they are now, however long it takes to read the large ones."""
        if session is None:
            return []
        query = f"SELECT key, value FROM records WHERE session = ? AND {condition}"
        found = [row for search in searches for row in self._database.select(query, session.number, *search)]
        values = [as_reference(value) or session.cipher.open(value) for _, value in found]
        values = await self._large.read(session.cipher, values)
        return [(key, value) for (key, _), value in zip(found, values, strict=True)]

    async def read(self, session_id: str, after: int, limit: int, max_bytes: int) -> list[bytes]:
        session = self._find(session_id)
        if session is None:
            return []
        with reading():
            frames = self._log.read(session, rows.LogPage(after, limit, max_bytes))
        return await self._large.read(session.cipher, frames)

    async def get(self, session_id: str, key: str) -> bytes | None:
        return dict(await self._records(self._find(session_id), "key = ?", (key,))).get(key)

    async def scan(
        self, session_id: str, prefix: str, *, limit: int, past: str | None = None, reverse: bool = False
    ) -> list[tuple[str, bytes]]:
        condition = f"key >= ? AND key < ? ORDER BY key {'DESC' if reverse else 'ASC'} LIMIT ?"
        low, high = rows.key_range(prefix, past, reverse=reverse)
        return await self._records(self._find(session_id), condition, (low, high, limit))

    async def write_file(self, session_id: str, file_id: str, chunks: FileChunks) -> None:
        """Each chunk is a transaction of its own, and other work runs between them."""
        for name, value in chunks:
            await self._database.write_when_free(partial(self._add_chunk, session_id, file_id, name, value))
            await asyncio.sleep(0)
        await self._database.sync()

    def _add_chunk(self, session_id: str, file_id: str, name: str, value: bytes | memoryview) -> None:
        sql = self._sql
        session = sql.execute("SELECT number FROM sessions WHERE id = ? AND NOT ephemeral", (session_id,)).get
        if session is None:
            raise SessionGoneError
        if (key := sql.execute(_FILE_KEY, (session_id, file_id)).get) is None:
            key = new_key()  # A file has a key of its own, since it may outlive its first session.
            sql.execute("INSERT INTO session_files VALUES (?, ?, ?)", (session, file_id, add_key(sql, key)))
        sql.execute(_SET_CHUNK, (file_id, name, Cipher(key).seal(bytes(value))))

    async def read_file(self, session_id: str, file_id: str, name: str) -> bytes | None:
        query = f"SELECT key, value FROM ({_FILE_KEY}) CROSS JOIN file_chunks WHERE file = ? AND name = ?"
        found = self._database.select(query, session_id, file_id, file_id, name)
        return Cipher(found[0][0]).open(found[0][1]) if found else None

    async def file_ids(self, session_id: str) -> list[str]:
        return [file_id for (file_id,) in await self._database.fetch(FILE_IDS, session_id)]

    async def delete(self, session_id: str) -> None:
        await self._database.write_when_free(lambda: self.remove(session_id))
        self._held.pop(session_id, None)
        self._log.tails.pop(session_id, None)
        self._sweeper.erasing = True
        await self._database.sync()

    def remove(self, session_id: str) -> None:
        """Call this in a transaction. The sweeper later erases the session's rows."""
        if found := self._sql.execute("SELECT slot FROM sessions WHERE id = ?", (session_id,)).fetchone():
            destroy_key(self._sql, found[0])
            self._sql.execute("DELETE FROM sessions WHERE id = ?", (session_id,))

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
