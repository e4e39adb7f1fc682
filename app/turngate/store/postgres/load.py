"""Filling an unused database with another store's rows, in one transaction."""

import asyncio
from collections.abc import Iterator
from itertools import chain, islice

from turngate.protocol.errors import StartupError
from turngate.store.postgres.address import Address
from turngate.store.postgres.connections import begin
from turngate.store.postgres.escaping import escaped
from turngate.store.postgres.setup import migrated
from turngate.store.rows import Row, Table

COPY_ROWS = 2000
STEP_TIMEOUT = 300.0

_LOCK = "LOCK TABLE nodes, settings, revocations, sessions, ledger; DELETE FROM settings"
_USED = """
    SELECT EXISTS (TABLE live_nodes),
        EXISTS (TABLE sessions) OR EXISTS (TABLE ledger) OR EXISTS (TABLE revocations)"""
_CLEAR = "TRUNCATE nodes, log, records, erasing, file_chunks, erasing_files, webhooks"
_COMMIT = """
    SELECT setval(pg_get_serial_sequence('sessions', 'number'), max(number)) FROM sessions;
    SELECT setval('ledger_positions', greatest(
        (SELECT max(position) FROM ledger), nullif(encode(value, 'escape')::bigint, 0)
    ))
    FROM settings WHERE name = 'restored_at';
    COMMIT"""


async def load(database_url: str, tables: list[Table]) -> int:
    """Returns the number of sessions. Raises `StartupError` if the database is in use or has data."""
    address = Address(database_url)
    async with migrated(address) as connection, asyncio.timeout(STEP_TIMEOUT) as limit:
        await begin(connection, STEP_TIMEOUT)
        await connection.execute(_LOCK)
        ((running, used),) = await connection.fetch(_USED)
        if used:
            raise StartupError(f"{address.name} already holds Turngate's data: name an empty database")
        if running:
            raise StartupError(f"a gateway is using {address.name}: stop it first")
        await connection.execute(_CLEAR)
        for table in tables:
            while first := next(table.rows, None):
                limit.reschedule(asyncio.get_running_loop().time() + STEP_TIMEOUT)
                step = _step(first, table.rows)
                await connection.copy_records_to_table(table.name, columns=table.columns, records=step)
        moved = await connection.fetchval("SELECT count(*) FROM sessions")
        await connection.execute(_COMMIT)
        return int(moved)


def _step(first: Row, rest: Iterator[Row]) -> Iterator[Row]:
    return (tuple(map(escaped, row)) for row in chain([first], islice(rest, COPY_ROWS)))
