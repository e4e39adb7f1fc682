"""Choosing a store."""

from importlib.util import find_spec
from pathlib import Path

from turngate.protocol.errors import StartupError
from turngate.store.interfaces import Store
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


def require_asyncpg() -> None:
    if find_spec("asyncpg") is None:
        raise StartupError(
            'database_url needs the postgres extra: run pip install ".[postgres]" in the source folder'
        )
