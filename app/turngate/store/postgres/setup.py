"""The first connection: reaching the database and bringing its schema up to date."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from turngate.protocol.errors import StartupError
from turngate.store.postgres.address import MALFORMED, Address
from turngate.store.postgres.connections import FAILURES, QUERY_TIMEOUT, Connection, begin, connect
from turngate.store.postgres.migrations import MIGRATIONS
from turngate.store.rows import refuse_newer_format

MIGRATION_TIMEOUT = 600.0

# A node that was killed leaves its row behind, but no connection.
_ANY_NODE_RUNS = """SELECT EXISTS (
    SELECT FROM nodes JOIN pg_stat_activity ON application_name = process WHERE datname = current_database()
)"""


@asynccontextmanager
async def connected(address: Address) -> AsyncIterator[Connection]:
    """A connection to `begin` a transaction on. Any failure, also in the body, is a `StartupError`."""
    try:
        try:
            connection = await connect(address, "turngate setup", synchronous=True)
        except OSError:  # A refused certificate is a `ValueError` too.
            raise
        except (ValueError, IndexError):  # Their messages may quote the password.
            raise StartupError(MALFORMED) from None
        try:
            yield connection
        finally:
            connection.terminate()
    except FAILURES as error:
        raise StartupError(f"cannot use {address.name}: {address.explain(error)}") from None


@asynccontextmanager
async def reading(address: Address, timeout: float = QUERY_TIMEOUT) -> AsyncIterator[Connection]:
    """Like `connected`, in a transaction that sees one moment and can change nothing."""
    async with connected(address) as connection:
        await begin(connection, timeout, timeout, mode="REPEATABLE READ READ ONLY")
        yield connection
        await connection.execute("COMMIT")


@asynccontextmanager
async def migrated(address: Address) -> AsyncIterator[Connection]:
    """Like `connected`, with the schema brought up to date."""
    async with connected(address) as connection:
        async with asyncio.timeout(MIGRATION_TIMEOUT):
            await _migrate(connection, address)
        yield connection


async def read_format(connection: Connection, address: Address) -> int:
    """The schema's format, or 0 if there is no schema. Raises `StartupError` if it is newer."""
    if not await connection.fetchval("SELECT to_regclass('turngate.formats')"):
        return 0
    version: int = await connection.fetchval("SELECT coalesce(max(version), 0) FROM formats")
    refuse_newer_format(address.name, version, len(MIGRATIONS))
    return version


async def _migrate(connection: Connection, address: Address) -> None:
    # Nodes that start together take turns. The server ends the transaction of one that freezes in it.
    await begin(connection, MIGRATION_TIMEOUT)
    await connection.execute("SELECT pg_advisory_xact_lock(hashtextextended('turngate format', 0))")
    if not await connection.fetchval("SELECT count(*) FROM pg_namespace WHERE nspname = 'turngate'"):
        await connection.execute("CREATE SCHEMA turngate")
    await connection.execute("CREATE TABLE IF NOT EXISTS turngate.formats (version integer PRIMARY KEY)")
    version = await read_format(connection, address)
    if 0 < version < len(MIGRATIONS) and await connection.fetchval(_ANY_NODE_RUNS):
        raise StartupError(f"an older Turngate is still running on {address.name}: stop every old node first")
    for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
        await connection.execute(f"{script} INSERT INTO formats VALUES ({number})")
    secret = secrets.token_bytes(32)
    await connection.execute("INSERT INTO settings VALUES ('secret', $1) ON CONFLICT DO NOTHING", secret)
    await connection.execute("COMMIT")
