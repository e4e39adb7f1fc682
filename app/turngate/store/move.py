"""Copying a single node's SQLite store into PostgreSQL."""

from pathlib import Path

from turngate.protocol.errors import StartupError
from turngate.store.base import StoreError
from turngate.store.factory import require_asyncpg
from turngate.store.sqlite.files import DATABASE_FILE
from turngate.store.sqlite.store import SqliteStore


async def move_to_postgres(data_dir: Path, database_url: str) -> int:
    """Copy everything or nothing into an unused database, and return the number of sessions.

    The data folder keeps its copy. Raises `StartupError`.
    """
    require_asyncpg()
    from turngate.store.postgres.load import load

    if not (data_dir / DATABASE_FILE).is_file():
        raise StartupError(f"there is no store in {data_dir}: name its folder with --data-dir")
    source = SqliteStore(data_dir, synchronous=True)
    await source.open()
    try:
        return await load(database_url, await source.export())
    except StoreError as error:
        raise StartupError(f"nothing was moved from {data_dir}: {error}") from None
    finally:
        await source.close()
