"""Store files that no gateway has open: making one from PostgreSQL's rows, and checking one."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, closing
from functools import lru_cache
from pathlib import Path
from typing import Any

import apsw

from turngate.protocol.errors import StartupError
from turngate.store.base import DamagedError
from turngate.store.sqlite import files
from turngate.store.sqlite.file_chunks import SEALED_CHUNKS
from turngate.store.sqlite.keys import Cipher, add_key, read_key
from turngate.store.sqlite.large_values import read_whole
from turngate.store.sqlite.migrations import APPLICATION_ID

_CACHED_KEYS = 1024


async def write_rows(path: Path, source: AsyncGenerator[tuple[str, dict[str, Any]]]) -> None:
    """Fill an empty file with rows of the `COPIED_TABLES`, in that order, each with its table's name."""
    with closing(files.connect(path, 0)) as sql:
        files.migrate(sql, path)

        @lru_cache(_CACHED_KEYS)
        def cipher_of(session: int) -> Cipher | None:
            key = sql.execute(
                "SELECT key FROM sessions JOIN keys USING (slot) WHERE number = ?", (session,)
            ).get
            return Cipher(key) if key else None

        def slot_of(file: str) -> int | None:
            slot: int | None = sql.execute(
                "SELECT slot FROM session_files WHERE file = ? LIMIT 1", (file,)
            ).get
            return slot

        @lru_cache
        def columns_of(table: str) -> set[str]:
            return {str(name) for (name,) in sql.execute("SELECT name FROM pragma_table_info(?)", (table,))}

        with sql:
            async with aclosing(source):
                async for table, row in source:
                    if table == "sessions":
                        row["slot"] = add_key(sql)
                    elif table in ("log", "records"):
                        if (cipher := cipher_of(row["session"])) is None:
                            continue  # Its session was deleted, and is being erased.
                        _seal(row, cipher)
                    elif table == "session_files":
                        row["slot"] = slot_of(row["file"]) or add_key(sql)
                    elif table == "file_chunks":
                        if (slot := slot_of(row["file"])) is None:
                            continue  # Its last session was deleted.
                        _seal(row, read_key(sql, slot))
                    names = [name for name in row if name in columns_of(table)]
                    insert = (
                        f"INSERT OR REPLACE INTO {table} ({', '.join(names)}) VALUES (:{', :'.join(names)})"
                    )
                    sql.execute(insert, row)


def _seal(row: dict[str, Any], cipher: Cipher) -> None:
    if "frames" in row:
        row["frames"] = cipher.seal_frames(row["first_seq"], row["frames"].split(b"\n"))
    else:
        row["value"] = cipher.seal(row["value"])


def verify(path: Path) -> int:
    """Read every page and every row. Return the number of sessions, or raise `StartupError`."""
    with closing(files.connect(path, 0)) as sql:
        ours = sql.pragma("application_id") == APPLICATION_ID and files.read_format(sql, path)
        if not (ours and sql.execute("SELECT 1 FROM settings WHERE name = 'secret'").get):
            raise StartupError("it is not a Turngate store")
        if (finding := sql.pragma("integrity_check", 1)) != "ok":
            raise StartupError(f"the data is damaged ({' '.join(finding.split())})")
        sessions: Any = sql.execute(
            "SELECT id, number, key FROM sessions JOIN keys USING (slot) WHERE NOT ephemeral"
        )
        count = 0
        for session_id, number, key in sessions:
            try:
                _open_rows(sql, number, Cipher(key))
            except DamagedError:
                raise StartupError(f"session {session_id} is damaged") from None
            count += 1
        if sql.table_exists(None, "file_chunks"):
            _open_files(sql)
        return count


def _open_files(sql: apsw.Connection) -> None:
    chunks: Any = sql.execute(SEALED_CHUNKS)
    for file, _, sealed, key in chunks:
        try:
            Cipher(key).open(sealed)
        except DamagedError:
            raise StartupError(f"file {file} is damaged") from None


def _open_rows(sql: apsw.Connection, session: int, cipher: Cipher) -> None:
    log: Any = sql.execute("SELECT first_seq, last_seq, frames FROM log WHERE session = ?", (session,))
    for first, last, sealed in log:
        if not read_whole(sql, cipher, sealed):
            cipher.open_frames(first, last - first + 1, sealed)
    records: Any = sql.execute("SELECT value FROM records WHERE session = ?", (session,))
    for (sealed,) in records:
        if not read_whole(sql, cipher, sealed):
            cipher.open(sealed)
