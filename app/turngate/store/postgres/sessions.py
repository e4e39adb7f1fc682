"""Sessions in PostgreSQL."""

from collections.abc import Sequence

from turngate.store import rows
from turngate.store.base import (
    Batch,
    FileChunks,
    OwnedElsewhereError,
    Records,
    Rollbacks,
    SessionGoneError,
    Snapshot,
    StoreError,
)
from turngate.store.interfaces import SessionStore
from turngate.store.postgres import writes
from turngate.store.postgres.connections import LARGE_BYTES
from turngate.store.postgres.escaping import escaped
from turngate.store.postgres.node import Node
from turngate.store.postgres.sweeper import PostgresSweeper
from turngate.store.queries import FILE_IDS
from turngate.store.session_index import SessionIndex
from turngate.store.sql import RunSql

ACQUIRE_ATTEMPTS = 4

_NUMBER = "(SELECT number FROM sessions WHERE id = $1)"
_SNAPSHOT = f"""
    SELECT (SELECT coalesce(max(last_seq), 0) FROM log WHERE session = number),
        key, value, power_cuts, restores, {rows.SUMMARY_COLUMNS}
    FROM sessions LEFT JOIN LATERAL (
        SELECT key, value FROM records WHERE session = number AND key = ANY ($2::text[]) OFFSET 0
    ) AS r ON true
    WHERE id = $1"""
# Steps from row to row until a limit is met. A first row that is wanted only in part counts no bytes.
_READ = f"""
    WITH RECURSIVE page (first_seq, last_seq, frames, bytes) AS (
        SELECT 0::bigint, $2::bigint, NULL::bytea, 0::bigint
        UNION ALL
        SELECT next.*, bytes + CASE WHEN next.first_seq > $2
            THEN octet_length(next.frames) - (next.last_seq - next.first_seq) ELSE 0 END
        FROM page, LATERAL (
            SELECT first_seq, last_seq, frames FROM log WHERE session = {_NUMBER} AND last_seq > page.last_seq
            ORDER BY last_seq LIMIT 1
        ) AS next
        WHERE page.last_seq < $2 + $3 AND bytes < $4
    )
    SELECT first_seq, frames FROM page WHERE first_seq > 0"""
_DELETE = """
    DELETE FROM sessions WHERE id = $2 AND EXISTS (SELECT FROM nodes WHERE id = $1)
        AND (node IS NULL OR node = $1) RETURNING 1"""
_HOLDER = """
    SELECT epoch, node, ephemeral, (SELECT url FROM live_nodes n WHERE n.id = node AND n.id <> $1)
    FROM sessions WHERE id = $2"""
# A failover may have lost the end of any log. With a synchronous standby ($4) it should not have, so the
# session's turns go on. Otherwise they may have run further, and end as they do after a restore.
_TAKE = """
    UPDATE sessions SET node = $1, epoch = epoch + 1, timeline = timeline(),
        power_cuts = power_cuts + (timeline <> timeline() AND $4)::int,
        restores = restores + (timeline <> timeline() AND NOT $4)::int
    WHERE id = $2 AND epoch = $3 AND EXISTS (SELECT FROM nodes WHERE id = $1)
        AND NOT EXISTS (SELECT FROM nodes n WHERE n.id = node AND n.id <> $1)
    RETURNING epoch"""
# The lock makes a delete of the session wait, so that its trigger sees the new row of `session_files`.
_WRITE_CHUNK = """
    WITH holder AS MATERIALIZED (SELECT number FROM sessions WHERE id = $1 AND NOT ephemeral FOR KEY SHARE),
    linked AS (INSERT INTO session_files SELECT number, $2 FROM holder ON CONFLICT DO NOTHING)
    INSERT INTO file_chunks SELECT $2, $3, $4 FROM holder
    ON CONFLICT (file, name) DO UPDATE SET value = excluded.value RETURNING 1"""
_READ_CHUNK = """
    SELECT value FROM file_chunks WHERE file = $2 AND name = $3 AND EXISTS (
        SELECT FROM session_files WHERE session = (SELECT number FROM sessions WHERE id = $1) AND file = $2
    )"""
_RECORD_PAGE = """
    SELECT id, (SELECT value FROM records WHERE session = s.number AND key = $1)
    FROM sessions s WHERE id > $2 ORDER BY id LIMIT 100"""


async def every_record(fetch: RunSql, key: str) -> Records:
    after = ""
    while page := await fetch(_RECORD_PAGE, key, after):
        for session_id, value in page:
            if value is not None:
                yield session_id, value
        after = page[-1][0]


class PostgresSessions(SessionStore):
    def __init__(self, node: Node, index: SessionIndex, sweeper: PostgresSweeper) -> None:
        self._node = node
        self._fetch = node.pool.fetch
        self._index = index
        self._sweeper = sweeper

    async def create(self, batch: Batch, key: str | None) -> str:
        statement = writes.create(self._node.id, batch, key)
        size = batch.size()
        connections = self._node.bulk if size > LARGE_BYTES else self._node.pool
        (((number,),),) = await connections.fetch(statement.query, *statement.values, size=size)
        if number:
            return batch.session_id
        if key is not None and (earlier := await self._index.created_with(key)):
            return earlier
        if await self.snapshot(batch.session_id, []):
            return batch.session_id
        raise StoreError("this node is rejoining the cluster")

    async def commit(self, batches: Sequence[Batch]) -> set[str]:
        if not batches:
            return set()
        statement = writes.commit(self._node.id, batches)
        size = sum(map(Batch.size, batches))
        connections = self._node.bulk if size > LARGE_BYTES and len(batches) == 1 else self._node.writer
        ((numbers,),) = await connections.fetch(statement.query, *statement.values, size=size)
        refused = set()
        for batch, number in zip(batches, numbers, strict=True):
            if not number:
                refused.add(batch.session_id)
            elif batch.settled:
                self._sweeper.settled.append((batch.session_id, *batch.settled))
        return refused

    async def snapshot(self, session_id: str, keys: Sequence[str]) -> Snapshot | None:
        found = await self._fetch(_SNAPSHOT, session_id, [escaped(key) for key in keys])
        if not found:
            return None
        records = {row[1]: row[2] for row in found if row[1] is not None}
        return Snapshot(rows.to_summary(found[0][5:]), found[0][0], records, Rollbacks(*found[0][3:5]))

    async def read(self, session_id: str, after: int, limit: int, max_bytes: int) -> list[bytes]:
        page = rows.LogPage(after, limit, max_bytes)
        bounds = min(after, rows.MAX_POSITION), rows.bounded(limit), rows.bounded(max_bytes)
        for first, frames in await self._fetch(_READ, session_id, *bounds):
            page.take(first, frames.split(b"\n"))
        return page.frames

    async def get(self, session_id: str, key: str) -> bytes | None:
        query = f"SELECT value FROM records WHERE session = {_NUMBER} AND key = $2"
        found = await self._fetch(query, session_id, key)
        return found[0][0] if found else None

    async def scan(
        self, session_id: str, prefix: str, *, limit: int, past: str | None = None, reverse: bool = False
    ) -> list[tuple[str, bytes]]:
        query = (
            f"SELECT key, value FROM records WHERE session = {_NUMBER} AND key >= $2 AND key < $3"
            f" ORDER BY key {'DESC' if reverse else 'ASC'} LIMIT $4"
        )
        found = await self._fetch(query, session_id, *rows.key_range(prefix, past, reverse=reverse), limit)
        return [(key, value) for key, value in found]

    async def write_file(self, session_id: str, file_id: str, chunks: FileChunks) -> None:
        for name, value in chunks:
            if not await self._fetch(_WRITE_CHUNK, session_id, file_id, name, value):
                raise SessionGoneError

    async def read_file(self, session_id: str, file_id: str, name: str) -> bytes | None:
        found = await self._fetch(_READ_CHUNK, session_id, file_id, name)
        return found[0][0] if found else None

    async def file_ids(self, session_id: str) -> list[str]:
        return [file_id for (file_id,) in await self._fetch(FILE_IDS, session_id)]

    async def delete(self, session_id: str) -> None:
        if await self._fetch(_DELETE, self._node.id, session_id):
            return
        if await self.acquire(session_id) and not await self._fetch(_DELETE, self._node.id, session_id):
            raise StoreError("the session is moving between nodes")

    async def acquire(self, session_id: str) -> int | None:
        for _ in range(ACQUIRE_ATTEMPTS):
            found = await self._fetch(_HOLDER, self._node.id, session_id)
            if not found:
                return None
            epoch, holder, ephemeral, url = found[0]
            if url is not None:
                raise OwnedElsewhereError(url)
            if ephemeral and holder != self._node.id:
                return None
            if holder not in (None, self._node.id):
                await self._node.evict_lapsed()
            if taken := await self._fetch(_TAKE, self._node.id, session_id, epoch, self._node.synchronous):
                return int(taken[0][0])
        raise StoreError("the session is moving between nodes")

    async def release(self, session_id: str, epoch: int) -> None:
        query = "UPDATE sessions SET node = NULL WHERE id = $2 AND epoch = $3 AND node = $1"
        await self._fetch(query, self._node.id, session_id, epoch)
