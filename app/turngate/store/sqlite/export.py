"""The whole store as rows for PostgreSQL, read as they are asked for."""

from collections.abc import Callable, Iterator

import apsw

from turngate.store import rows
from turngate.store.base import DamagedError, StoreError
from turngate.store.sqlite.files import FAILURES, describe
from turngate.store.sqlite.keys import Cipher
from turngate.store.sqlite.plain_rows import FILE_KEYS, chunk_rows, log_rows, record_rows

_SESSION_KEYS = "SELECT number, key FROM sessions JOIN keys USING (slot)"


def export(sql: apsw.Connection) -> list[rows.Table]:
    """The journal must have been swept, so that `log` has every frame."""

    def select(name: str, columns: str) -> Iterator[rows.Row]:
        is_boolean = [column in rows.BOOLEAN_COLUMNS for column in columns.split(", ")]
        for row in sql.execute(f"SELECT {columns} FROM {name}"):
            yield [bool(value) if boolean else value for value, boolean in zip(row, is_boolean, strict=True)]

    def decrypt(keys: str, read: Callable[..., Iterator[rows.Row]]) -> Iterator[rows.Row]:
        for session_or_file, key in sql.execute(keys):
            yield from read(sql, session_or_file, Cipher(key))

    def table(name: str, columns: str, source: Iterator[rows.Row] | None = None) -> rows.Table:
        return rows.Table(name, columns.split(", "), _checked(source or select(name, columns)))

    return [
        table("settings", "name, value"),
        table("revocations", "owner, generation, at, erasing"),
        table("sessions", f"number, create_key, power_cuts, restores, {rows.SUMMARY_COLUMNS}"),
        table("log", "session, first_seq, last_seq, frames", decrypt(_SESSION_KEYS, log_rows)),
        table("records", "session, key, value", decrypt(_SESSION_KEYS, record_rows)),
        table("session_files", "session, file"),
        table("file_chunks", "file, name, value", decrypt(FILE_KEYS, chunk_rows)),
        table("webhooks", "id, receiver, owner, body, at, due_at, attempts"),
        table("ledger", f"position, {rows.USAGE_COLUMNS}"),
    ]


def _checked(source: Iterator[rows.Row]) -> Iterator[rows.Row]:
    try:
        yield from source
    except (*FAILURES, DamagedError) as error:
        raise StoreError(f"the store cannot be read: {describe(error)}") from error
