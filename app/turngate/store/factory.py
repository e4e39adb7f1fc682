"""Choosing a store."""

from pathlib import Path

from turngate.store.base import Store
from turngate.store.ephemeral import EphemeralRouter
from turngate.store.sqlite.store import SqliteStore


def make_store(
    data_dir: Path, database_url: str | None, *, node_url: str | None, lease: float, synchronous: bool
) -> Store:
    """PostgreSQL if there is a `database_url`, and otherwise SQLite in `data_dir`. It is not yet open."""
    return EphemeralRouter(SqliteStore(data_dir, synchronous=synchronous))
