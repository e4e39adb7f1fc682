"""Background maintenance, in statements of bounded size. Every node does it, and none needs the others to."""

import asyncio
from collections import deque
from contextlib import suppress

from turngate.store.base import StoreError
from turngate.store.postgres.node import Node
from turngate.store.postgres.quotas import SharedQuotas
from turngate.store.rows import MERGED_ROW_BYTES

MAX_SWEEP_INTERVAL = 5.0
MERGE_INTERVAL = 1.0
MAX_WAITING_MERGES = 10_000
"""Past this, the oldest turns keep their small rows, which costs only space."""
STEP_ROWS = 1000
ERASURE_DAYS = 30
"""How long a node may be down and still learn which of its runtimes' files to erase."""

_PURGE_EPHEMERAL = f"""
    DELETE FROM sessions WHERE id = ANY (ARRAY(
        SELECT id FROM sessions WHERE ephemeral AND NOT EXISTS (SELECT FROM nodes n WHERE n.id = node)
        ORDER BY node LIMIT {STEP_ROWS} FOR UPDATE SKIP LOCKED
    )) RETURNING 1"""
_FORGET_ERASURES = f"""
    DELETE FROM erasures WHERE position = ANY (ARRAY(
        SELECT position FROM erasures WHERE at < now() - interval '{ERASURE_DAYS} days'
        ORDER BY at LIMIT {STEP_ROWS} FOR UPDATE SKIP LOCKED
    ))"""
_ERASE = f"""
    WITH next AS MATERIALIZED (SELECT session FROM erasing LIMIT 1 FOR UPDATE SKIP LOCKED),
    frames AS MATERIALIZED (
        SELECT ARRAY(SELECT ctid FROM log WHERE session = (TABLE next) LIMIT {STEP_ROWS}) AS found
    ),
    kept AS MATERIALIZED (
        SELECT ARRAY(SELECT ctid FROM records WHERE session = (TABLE next) LIMIT {STEP_ROWS}) AS found
    ),
    without_frames AS (DELETE FROM log WHERE ctid = ANY ((TABLE frames)::tid[])),
    without_records AS (DELETE FROM records WHERE ctid = ANY ((TABLE kept)::tid[])),
    done AS (
        DELETE FROM erasing
        WHERE session = (TABLE next) AND cardinality((TABLE frames) || (TABLE kept)) = 0
    )
    TABLE next"""
# Each deleted session names its files in `erasing_files`. Those that another session still has are kept.
_ERASE_FILES = """
    WITH next AS MATERIALIZED (SELECT ctid, file FROM erasing_files LIMIT 1 FOR UPDATE SKIP LOCKED),
    chunks AS MATERIALIZED (
        SELECT ARRAY(
            SELECT ctid FROM file_chunks WHERE file = (SELECT file FROM next)
                AND NOT EXISTS (SELECT FROM session_files WHERE file = (SELECT file FROM next))
            LIMIT 32 FOR UPDATE
        ) AS found
    ),
    without_chunks AS (DELETE FROM file_chunks WHERE ctid = ANY ((TABLE chunks)::tid[])),
    done AS (
        DELETE FROM erasing_files WHERE ctid = (SELECT ctid FROM next) AND cardinality((TABLE chunks)) = 0
    )
    SELECT file FROM next"""
# Takes the small rows among the next ones, and joins those that are consecutive: they share an `island`.
_MERGE = f"""
    WITH step AS MATERIALIZED (
        SELECT ctid, last_seq, octet_length(frames) < {MERGED_ROW_BYTES // 2} AS small FROM log
        WHERE session = (SELECT number FROM sessions WHERE id = $1) AND last_seq >= $2 AND last_seq <= $3
        ORDER BY last_seq LIMIT {STEP_ROWS}
    ),
    taken AS (DELETE FROM log WHERE ctid = ANY (ARRAY(SELECT ctid FROM step WHERE small)) RETURNING *),
    placed AS (
        SELECT *, last_seq - sum(last_seq - first_seq + 1) OVER so_far AS island,
            sum(octet_length(frames)) OVER so_far / {MERGED_ROW_BYTES} AS part
        FROM taken WINDOW so_far AS (ORDER BY last_seq)
    ),
    merged AS (
        INSERT INTO log
        SELECT session, min(first_seq), max(last_seq), string_agg(frames, '\\x0a'::bytea ORDER BY last_seq)
        FROM placed GROUP BY session, island, part
    )
    SELECT count(*), max(last_seq) FROM step"""


class PostgresSweeper:
    def __init__(self, node: Node, quotas: SharedQuotas) -> None:
        self._node = node
        self._quotas = quotas
        self.settled: deque[tuple[str, int, int]] = deque(maxlen=MAX_WAITING_MERGES)
        """Sessions, each with the first and last `seq` of a turn whose rows are to be merged."""

    async def keep_sweeping(self) -> None:
        while True:
            await asyncio.sleep(min(self._node.lease / 4, MAX_SWEEP_INTERVAL))
            with suppress(StoreError):  # `Connections` has logged it.
                await self._node.evict_lapsed()
                await self._quotas.catch_up()
                await self.purge_ephemeral()
                await self.erase()
                await self._node.pool.fetch(_FORGET_ERASURES)

    async def purge_ephemeral(self) -> None:
        while await self._node.pool.fetch(_PURGE_EPHEMERAL):
            pass

    async def erase(self) -> None:
        for step in (_ERASE, _ERASE_FILES):
            while await self._node.pool.fetch(step):
                pass

    async def keep_merging(self) -> None:
        while True:
            await asyncio.sleep(MERGE_INTERVAL)
            with suppress(StoreError):
                while self.settled:
                    await self._merge(*self.settled.popleft())

    async def _merge(self, session_id: str, first: int, last: int) -> None:
        while True:
            ((count, reached),) = await self._node.pool.fetch(_MERGE, session_id, first, last)
            if count < STEP_ROWS:
                return
            first = reached + 1
