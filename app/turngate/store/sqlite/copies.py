"""Store files that no gateway has open: making one from PostgreSQL's rows, and checking one."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing, closing
from functools import lru_cache
from pathlib import Path
from typing import Any

from turngate.protocol.errors import StartupError
from turngate.store.base import DamagedError
from turngate.store.rows import Row
from turngate.store.sqlite import files
from turngate.store.sqlite.keys import Cipher, add_key, read_key
from turngate.store.sqlite.migrations import APPLICATION_ID
from turngate.store.sqlite.plain_rows import FILE_KEYS, chunk_rows, log_rows, record_rows

_CACHED_KEYS = 1024


async def write_rows(path: Path, source: AsyncGenerator[tuple[str, dict[str, Any]]]) -> None:
    """Fill an empty file with rows of the `COPIED_TABLES`, in that order, each with its table's name."""
    with closing(files.connect(path, 0)) as sql:
        files.migrate(sql, path)

        @lru_cache(_CACHED_KEYS)
        def cipher_of(session: int) -> Cipher | None:
            query = "SELECT key FROM sessions JOIN keys USING (slot) WHERE number = ?"
            key = sql.execute(query, (session,)).get
            return Cipher(key) if key else None

        def slot_of(file: str) -> int | None:
            query = "SELECT slot FROM session_files WHERE file = ? LIMIT 1"
            slot: int | None = sql.execute(query, (file,)).get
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
                    columns, marks = ", ".join(names), ", ".join(f":{name}" for name in names)
                    sql.execute(f"INSERT OR REPLACE INTO {table} ({columns}) VALUES ({marks})", row)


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
        query = "SELECT id, number, key FROM sessions JOIN keys USING (slot) WHERE NOT ephemeral"
        count = 0
        for session_id, number, key in sql.execute(query):
            for read in (log_rows, record_rows):
                _read_all(read(sql, number, Cipher(key)), f"session {session_id}")
            count += 1
        if sql.table_exists(None, "file_chunks"):  # Format 1 has no files.
            for file, key in sql.execute(FILE_KEYS):
                _read_all(chunk_rows(sql, file, Cipher(key)), f"file {file}")
        return count


def _read_all(rows: Iterable[Row], owner: str) -> None:
    try:
        for _ in rows:
            pass
    except DamagedError:
        raise StartupError(f"{owner} is damaged") from None
