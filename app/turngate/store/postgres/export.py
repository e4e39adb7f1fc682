"""Reading a whole database as of one moment, while nodes go on using it."""

from collections.abc import AsyncGenerator
from typing import Any

from turngate.protocol.errors import StartupError
from turngate.store.postgres.address import Address
from turngate.store.postgres.escaping import unescaped
from turngate.store.postgres.setup import read_format, reading
from turngate.store.rows import COPIED_TABLES

STEP_TIMEOUT = 300
STEP_ROWS = 50


async def export(database_url: str) -> AsyncGenerator[tuple[str, dict[str, Any]]]:
    """Each row with the name of its table. An older format is read as it is, and is not migrated."""
    address = Address(database_url)
    async with reading(address, STEP_TIMEOUT) as connection:
        if not await read_format(connection, address):
            raise StartupError(f"{address.name} holds no Turngate store")
        for table in COPIED_TABLES:
            if not await connection.fetchval("SELECT to_regclass($1) IS NOT NULL", table):
                continue
            await connection.execute(f"DECLARE {table}_rows NO SCROLL CURSOR FOR TABLE {table}")
            while found := await connection.fetch(f"FETCH {STEP_ROWS} {table}_rows", timeout=STEP_TIMEOUT):
                for row in found:
                    yield table, {name: unescaped(value) for name, value in row.items()}
