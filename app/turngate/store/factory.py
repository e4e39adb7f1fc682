"""Choosing a store, and looking into one."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, cast

from turngate.protocol.errors import StartupError
from turngate.store.base import Records
from turngate.store.interfaces import Store
from turngate.store.session_index import AGENTS_IN_USE
from turngate.store.sql import RunSql
from turngate.store.sqlite import files, plain_rows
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


class Inspection(NamedTuple):
    """A store of any format that we know, open for reading only. A gateway may be using it."""

    format: int
    fetch: RunSql
    scan: Callable[[str], Records]

    def describe(self) -> str:
        if self.format == 0:
            return "empty; the next start sets it up"
        if self.format < len(MIGRATIONS):
            return f"format {self.format}; the next start migrates it"
        return f"format {self.format}"

    async def agents(self) -> list[str]:
        """The presets that sessions name. A store of format 1 cannot tell."""
        return [row[0] for row in await self.fetch(AGENTS_IN_USE)] if self.format > 1 else []

    async def every_record(self, key: str) -> Records:
        if self.format:
            async for record in self.scan(key):
                yield record


@asynccontextmanager
async def inspect_store(data_dir: Path, database_url: str | None) -> AsyncIterator[Inspection]:
    """Changes nothing. Raises `StartupError` if the store cannot be used."""
    if database_url:
        require_asyncpg()
        from turngate.store.postgres import address, sessions, setup

        async with setup.reading(server := address.Address(database_url)) as connection:
            version, fetch = await setup.read_format(connection, server), cast(RunSql, connection.fetch)
            yield Inspection(version, fetch, partial(sessions.every_record, fetch))
        return

    async def fetch_from_file(query: str, *values: Any) -> list[Any]:
        return reader.execute(query, values).fetchall()

    path = data_dir / files.DATABASE_FILE
    source = path if path.exists() else Path(":memory:")  # A missing store reads as an empty one.
    with files.explaining_failures(path), closing(files.connect_read_only(source)) as reader:
        version = files.read_format(reader, path)
        yield Inspection(version, fetch_from_file, partial(plain_rows.every_record, reader))


def require_asyncpg() -> None:
    if find_spec("asyncpg") is None:
        raise StartupError(
            'database_url needs the postgres extra: run pip install ".[postgres]" in the source folder'
        )
