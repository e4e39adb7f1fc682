"""Choosing a store."""

from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from turngate.protocol.errors import StartupError
from turngate.store.interfaces import Store
from turngate.store.queries import AGENTS_IN_USE
from turngate.store.sqlite import files
from turngate.store.sqlite.migrations import MIGRATIONS
from turngate.store.sqlite.store import SqliteStore


def make_store(
    data_dir: Path, database_url: str | None, *, node_url: str | None, lease: float, synchronous: bool
) -> Store:
    """PostgreSQL if there is a `database_url`, and otherwise SQLite in `data_dir`. It is not yet open."""
    if not database_url:
        return SqliteStore(data_dir, synchronous=synchronous)
    require_asyncpg()
    from turngate.store.postgres.store import PostgresStore

    return PostgresStore(database_url, node_url=node_url, lease=lease, synchronous=synchronous)


async def inspect_store(data_dir: Path, database_url: str | None) -> str:
    """Say what state the store is in, and change nothing. Raises `StartupError` if it cannot be used."""
    if database_url:
        require_asyncpg()
        from turngate.store.postgres import address, setup

        async with setup.reading(server := address.Address(database_url)) as connection:
            version = await setup.read_format(connection, server)
    elif (path := data_dir / files.DATABASE_FILE).exists():
        with files.explaining_failures(path), closing(files.connect_read_only(path)) as reader:
            version = files.read_format(reader, path)
    else:
        version = 0
    if version == 0:
        return "empty; the next start sets it up"
    return f"format {version}" + ("; the next start migrates it" if version < len(MIGRATIONS) else "")


async def inspect_agents(data_dir: Path, database_url: str | None) -> list[str]:
    """The presets that sessions name, read like `inspect_store`. A store of format 1 cannot tell."""
    found: list[Any] = []
    if database_url:
        require_asyncpg()
        from turngate.store.postgres import address, setup

        async with setup.reading(server := address.Address(database_url)) as connection:
            if await setup.read_format(connection, server) > 1:
                found = await connection.fetch(AGENTS_IN_USE)
    elif (path := data_dir / files.DATABASE_FILE).exists():
        with files.explaining_failures(path), closing(files.connect_read_only(path)) as reader:
            if files.read_format(reader, path) > 1:
                found = reader.execute(AGENTS_IN_USE).fetchall()
    return [row[0] for row in found]


def require_asyncpg() -> None:
    if find_spec("asyncpg") is None:
        raise StartupError(
            'database_url needs the postgres extra: run pip install ".[postgres]" in the source folder'
        )
