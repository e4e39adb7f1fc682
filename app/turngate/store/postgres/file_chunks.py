"""Sessions' files in PostgreSQL."""

from turngate.store.base import FileChunks, SessionGoneError
from turngate.store.postgres.connections import Connections

# The lock makes a delete of the session wait, so that its trigger sees the new row of `session_files`.
_WRITE = """
    WITH holder AS MATERIALIZED (SELECT number FROM sessions WHERE id = $1 AND NOT ephemeral FOR KEY SHARE),
    linked AS (INSERT INTO session_files SELECT number, $2 FROM holder ON CONFLICT DO NOTHING)
    INSERT INTO file_chunks SELECT $2, $3, $4 FROM holder
    ON CONFLICT (file, name) DO UPDATE SET value = excluded.value RETURNING 1"""
_READ = """
    SELECT value FROM file_chunks WHERE file = $2 AND name = $3 AND EXISTS (
        SELECT FROM session_files WHERE session = (SELECT number FROM sessions WHERE id = $1) AND file = $2
    )"""
# Each deleted session names its files in `erasing_files`. Those that another session still has are kept.
ERASE_FILES = """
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


async def write_file(pool: Connections, session_id: str, file_id: str, chunks: FileChunks) -> None:
    for name, value in chunks:
        if not await pool.fetch(_WRITE, session_id, file_id, name, value):
            raise SessionGoneError


async def read_file(pool: Connections, session_id: str, file_id: str, name: str) -> bytes | None:
    found = await pool.fetch(_READ, session_id, file_id, name)
    return found[0][0] if found else None
