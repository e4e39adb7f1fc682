"""Commands that work on the store."""

from pathlib import Path
from typing import Annotated

import typer

from turngate.cli.options import Config, DataDir
from turngate.protocol.errors import StartupError

commands = typer.Typer()
BackupFile = Annotated[Path, typer.Argument(metavar="FILE", show_default=False)]


@commands.command(short_help="Copy a SQLite store into PostgreSQL.")
def move_store(config: Config = None, data_dir: DataDir = None) -> None:
    """Copy the SQLite store of a stopped gateway into the empty PostgreSQL database at database_url."""
    import asyncio

    from turngate.store.move import move_to_postgres

    folder, database_url = _find_store(config, data_dir)
    if database_url is None:
        raise StartupError("set database_url, or TURNGATE_DATABASE_URL, to the database to move into")
    moved = asyncio.run(move_to_postgres(folder, database_url))
    print(f"Moved {moved} sessions. The SQLite store in {folder} is as it was.")


@commands.command(short_help="Copy the store into a file.")
def backup(file: BackupFile, config: Config = None, data_dir: DataDir = None) -> None:
    """Copy the store into FILE, which must not exist yet. The gateway may be running."""
    import asyncio

    from turngate.store.backup import back_up

    sessions = asyncio.run(back_up(*_find_store(config, data_dir), file))
    print(f"Saved {sessions} sessions in {file}.")


@commands.command(short_help="Replace the store with a backup.")
def restore(file: BackupFile, config: Config = None, data_dir: DataDir = None) -> None:
    """Make the backup FILE the store of a stopped gateway. On PostgreSQL, the database must be empty."""
    import asyncio

    from turngate.store.backup import restore

    sessions, replaced = asyncio.run(restore(*_find_store(config, data_dir), file))
    print(f"Restored {sessions} sessions. Their open turns will not run, and users need new tokens.")
    if replaced:
        print(f"What was there before is in {replaced}. Delete it once you are satisfied.")


def _find_store(config: Path | None, data_dir: Path | None) -> tuple[Path, str | None]:
    """The data folder and the database's URL."""
    from turngate.settings import load_settings

    settings = load_settings(config, data_dir=data_dir)
    return settings.data_dir, settings.database_url.get_secret_value() if settings.database_url else None
