"""The whole store as plain rows, read as they are asked for."""

from collections.abc import Iterator

from turngate.store import rows
from turngate.store.base import DamagedError, StoreError
from turngate.store.sqlite.database import Database
from turngate.store.sqlite.file_chunks import SEALED_CHUNKS
from turngate.store.sqlite.files import FAILURES, describe
from turngate.store.sqlite.keys import Cipher
from turngate.store.sqlite.large_values import read_whole


def export(database: Database) -> list[rows.Table]:
    """The journal must have been swept, so that `log` has every frame."""

    def select(query: str) -> Iterator[rows.Row]:
        cursor = database.sql.execute(query)
        yield from iter(cursor.fetchone, None)

    def unsealed(table: str, columns: str) -> Iterator[tuple[Cipher, rows.Row]]:
        query = f"SELECT {columns} FROM {table} WHERE session = ?"
        for number, key in select("SELECT number, key FROM sessions JOIN keys USING (slot)"):
            cipher = Cipher(key)
            yield from ((cipher, row) for row in database.sql.execute(query, (number,)))

    def table(name: str, columns: str, source: Iterator[rows.Row] | None = None) -> rows.Table:
        return rows.Table(
            name, columns.split(", "), _checked(source or select(f"SELECT {columns} FROM {name}"))
        )

    log_columns, record_columns = "session, first_seq, last_seq, frames", "session, key, value"
    sessions = select(
        f"SELECT number, create_key, power_cuts, restores, {rows.SUMMARY_COLUMNS} FROM sessions"
    )
    ledger = select(f"SELECT position, {rows.USAGE_COLUMNS} FROM ledger")
    log = (
        (
            number,
            first,
            last,
            read_whole(database.sql, cipher, sealed)
            or b"\n".join(cipher.open_frames(first, last - first + 1, sealed)),
        )
        for cipher, (number, first, last, sealed) in unsealed("log", log_columns)
    )
    records = (
        (number, key, read_whole(database.sql, cipher, sealed) or cipher.open(sealed))
        for cipher, (number, key, sealed) in unsealed("records", record_columns)
    )
    chunks = ((file, name, Cipher(key).open(sealed)) for file, name, sealed, key in select(SEALED_CHUNKS))
    return [
        table("settings", "name, value"),
        table("revocations", "owner, generation, at, erasing"),
        table(
            "sessions",
            f"number, create_key, power_cuts, restores, {rows.SUMMARY_COLUMNS}",
            ((*row[:4], *rows.summary_values(rows.to_summary(row[4:]))) for row in sessions),
        ),
        table("log", log_columns, log),
        table("records", record_columns, records),
        table("session_files", "session, file"),
        table("file_chunks", "file, name, value", chunks),
        table("webhooks", rows.WEBHOOK_COLUMNS),
        table(
            "ledger",
            f"position, {rows.USAGE_COLUMNS}",
            ((row[0], *rows.usage_values(rows.to_usage(row[1:]))) for row in ledger),
        ),
    ]


def _checked(source: Iterator[rows.Row]) -> Iterator[rows.Row]:
    try:
        yield from source
    except (*FAILURES, DamagedError) as error:
        raise StoreError(f"the store cannot be read: {describe(error)}") from error
