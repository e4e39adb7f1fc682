"""Commands that work on the store."""

import typer

from turngate.cli.options import Config, DataDir
from turngate.protocol.errors import StartupError

commands = typer.Typer()


@commands.command(short_help="Copy a SQLite store into PostgreSQL.")
def move_store(config: Config = None, data_dir: DataDir = None) -> None:
    """Copy the SQLite store of a stopped gateway into the empty PostgreSQL database at database_url."""
    import asyncio

    from turngate.settings import load_settings
    from turngate.store.move import move_to_postgres

    settings = load_settings(config, data_dir=data_dir)
    if settings.database_url is None:
        raise StartupError("set database_url, or TURNGATE_DATABASE_URL, to the database to move into")
    moved = asyncio.run(move_to_postgres(settings.data_dir, settings.database_url.get_secret_value()))
    print(f"Moved {moved} sessions. The SQLite store in {settings.data_dir} is as it was.")
