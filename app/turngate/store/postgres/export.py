"""Reading a whole database as of one moment, while nodes go on using it."""

from collections.abc import AsyncGenerator
from typing import Any

from turngate.protocol.errors import StartupError
from turngate.store.postgres.address import Address
from turngate.store.postgres.setup import connected, read_format
from turngate.store.rows import COPIED_TABLES, unescaped

STEP_TIMEOUT = 300


async def export(database_url: str) -> AsyncGenerator[tuple[str, dict[str, Any]]]:
    """Each row with the name of its table. An older format is read as it is, and is not migrated."""
    address = Address(database_url)
    async with (
        connected(address) as connection,
        connection.transaction(isolation="repeatable_read", readonly=True),
    ):
        await connection.execute(f"SET idle_in_transaction_session_timeout = '{STEP_TIMEOUT}s'")
        if not await read_format(connection, address):
            raise StartupError(f"{address.name} holds no Turngate store")
        for table in COPIED_TABLES:
            if not await connection.fetchval("SELECT to_regclass($1) IS NOT NULL", table):
                continue
            async for row in connection.cursor(f"TABLE {table}", timeout=STEP_TIMEOUT):
                yield table, {name: unescaped(value) for name, value in row.items()}
