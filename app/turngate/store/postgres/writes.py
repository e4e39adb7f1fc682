"""A commit, or a new session, as one statement and so one round trip.

Rows travel as one array for each column, and name their batch by its place in the commit. The statement
first works out `held`: for each place the session's number, or 0 if it may not be written, and its last
`seq`. That locks the session's row. A takeover changes the same row, so a write comes wholly before it or is
refused.

Each `@` below is a parameter. `Statement` numbers them once it knows which parts the statement has.
"""

from collections.abc import Iterator, Sequence

from turngate.store import rows
from turngate.store.base import Batch
from turngate.store.postgres.escaping import escaped

NOW = "extract(epoch FROM statement_timestamp())::float8"
_NUMBER = "(SELECT numbers FROM held)[place]"
_ALIVE = "EXISTS (SELECT FROM nodes WHERE id = $1 AND timeline = timeline())"

# A batch that would leave a gap by accident is refused too: the database went back in time, as in a failover.
_HOLD = f"""held AS MATERIALIZED (
    SELECT array_agg(CASE WHEN first_seq <= seq + 1 THEN coalesce(number, 0) ELSE 0 END ORDER BY place)
        numbers, array_agg(seq ORDER BY place) seqs
    FROM unnest(@::text[], @::bigint[], @::bigint[]) WITH ORDINALITY AS b (id, epoch, first_seq, place)
    LEFT JOIN LATERAL (
        SELECT number FROM sessions WHERE id = b.id AND epoch = b.epoch AND node = $1 AND {_ALIVE}
        FOR NO KEY UPDATE
    ) AS s ON true,
    LATERAL (SELECT coalesce(max(last_seq), 0) seq FROM log WHERE session = s.number) AS stored
)"""
_MAKE = f"""made AS (
    INSERT INTO sessions (node, {rows.SUMMARY_COLUMNS}, create_key, epoch)
    SELECT $1, @, @, @, @, @, @, @, @, @, @, @, @ WHERE {_ALIVE}
    ON CONFLICT DO NOTHING RETURNING number
), held AS MATERIALIZED (SELECT ARRAY[coalesce((SELECT number FROM made), 0)] numbers, ARRAY[0] seqs)"""
_SHARE_FILES = """shared AS (
    INSERT INTO session_files SELECT made.number, file FROM made, session_files
    WHERE session = (SELECT number FROM sessions WHERE id = (@::text[])[1] FOR KEY SHARE)
)"""
_APPEND = f"""appended AS (
    INSERT INTO log SELECT {_NUMBER}, first_seq, last_seq, frames
    FROM unnest(@::int[], @::bigint[], @::bigint[], @::bytea[]) AS r (place, first_seq, last_seq, frames)
    WHERE {_NUMBER} > 0 AND first_seq > (SELECT seqs FROM held)[place]
)"""
_DROP = f"""dropped AS (
    DELETE FROM records WHERE ctid = ANY (ARRAY(
        SELECT unnest(ARRAY(SELECT ctid FROM records WHERE session = {_NUMBER} AND key >= low AND key < high))
        FROM unnest(@::int[], @::text[], @::text[]) AS r (place, low, high)
    ))
)"""
_RECORD = f"""recorded AS (
    INSERT INTO records SELECT {_NUMBER}, key, value
    FROM unnest(@::int[], @::text[], @::bytea[]) AS r (place, key, value) WHERE {_NUMBER} > 0
    ON CONFLICT (session, key) DO UPDATE SET value = excluded.value
)"""
_SUMMARY = f"""summarized AS (
    UPDATE sessions s
    SET updated_at = r.updated_at, open = r.open, size = r.size, live_tokens = r.live_tokens, tags = r.tags,
        agent = r.agent, due_at = r.due_at
    FROM unnest(
        @::int[], @::text[], @::float8[], @::boolean[], @::bigint[], @::bigint[], @::text[], @::text[],
        @::float8[]
    ) AS r (place, id, updated_at, open, size, live_tokens, tags, agent, due_at)
    WHERE s.id = ANY (ARRAY[r.id]) AND {_NUMBER} > 0
)"""
_BILL = f"""billed AS (
    INSERT INTO ledger ({rows.USAGE_COLUMNS}) SELECT {rows.USAGE_COLUMNS}
    FROM unnest(
        @::int[], @::text[], @::text[], @::text[], @::text[], @::float8[],
        @::bigint[], @::bigint[], @::bigint[], @::bigint[], @::bigint[], @::bigint[], @::boolean[], @::text[],
        @::float8[]
    ) AS r (place, {rows.USAGE_COLUMNS})
    WHERE {_NUMBER} > 0 ON CONFLICT DO NOTHING
)"""
_QUEUE = f"""queued AS (
    INSERT INTO webhooks SELECT id, receiver, owner, body, {NOW}, {NOW}, 0
    FROM unnest(@::int[], @::text[], @::text[], @::text[], @::text[]) AS r (place, id, receiver, owner, body)
    WHERE {_NUMBER} > 0 ON CONFLICT DO NOTHING
)"""


class Statement:
    """A statement that returns `held`'s numbers, with only the parts that have rows to write."""

    def __init__(self, node: int, first_part: str, *values: object) -> None:
        self._parts = [first_part]
        self.values = [node, *values]

    def add(self, part: str, table: Sequence[rows.Row]) -> None:
        if table:
            self._parts.append(part)
            self.values += zip(*table, strict=True)

    @property
    def query(self) -> str:
        first, *rest = f"WITH {', '.join(self._parts)} SELECT numbers FROM held".split("@")
        return first + "".join(f"${number}{text}" for number, text in enumerate(rest, start=2))


def commit(node: int, batches: Sequence[Batch]) -> Statement:
    places = [
        (batch.session_id, batch.epoch, batch.first_seq if batch.frames and not batch.after_gap else 0)
        for batch in batches
    ]
    statement = Statement(node, _HOLD, *zip(*places, strict=True))
    _add_contents(statement, batches)
    summaries = [
        (place, batch.session_id, *rows.changing_values(batch.summary))
        for place, batch in enumerate(batches, start=1)
        if batch.summary
    ]
    statement.add(_SUMMARY, summaries)
    return statement


def create(node: int, batch: Batch, key: str | None) -> Statement:
    assert batch.summary is not None
    statement = Statement(node, _MAKE, *rows.summary_values(batch.summary), key, batch.epoch)
    _add_contents(statement, [batch])
    statement.add(_SHARE_FILES, [(batch.files_from,)] if batch.files_from else [])
    return statement


def _add_contents(statement: Statement, batches: Sequence[Batch]) -> None:
    log: list[rows.Row] = []
    drops: list[rows.Row] = []
    records: list[rows.Row] = []
    usage: list[rows.Row] = []
    webhooks: list[rows.Row] = []
    for place, batch in enumerate(batches, start=1):
        first = batch.first_seq
        if len(batch.frames) == 1:
            log.append((place, first, first, batch.frames[0]))
        else:
            for run in rows.split_into_rows(batch.frames):
                log.append((place, first, first + len(run) - 1, b"\n".join(run)))
                first += len(run)
        if batch.drop or batch.records or batch.usage or batch.webhooks:
            drops += [(place, *span) for span in _spans_to_drop(batch)]
            records += [(place, *record) for record in batch.records.items()]
            usage += [(place, *map(escaped, rows.usage_values(row))) for row in batch.usage]
            webhooks += [(place, *map(escaped, row)) for row in batch.webhooks]
    parts = (_APPEND, log), (_DROP, drops), (_RECORD, records), (_BILL, usage), (_QUEUE, webhooks)
    for part, table in parts:
        statement.add(part, table)


def _spans_to_drop(batch: Batch) -> Iterator[tuple[str, str]]:
    """One statement cannot both delete and write a row, so the spans leave out the keys being written."""
    for prefix in batch.drop:
        low, high = rows.key_range(prefix)
        for key in sorted(key for key in batch.records if key.startswith(prefix)):
            yield low, key
            low, _ = rows.key_range(prefix, past=key)
        yield low, high
