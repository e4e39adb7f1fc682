"""Commands that work on the store."""

import asyncio
from pathlib import Path
from typing import Annotated, Literal

import typer

from turngate.cli.options import Config, DataDir
from turngate.protocol.errors import StartupError

commands = typer.Typer()
BackupFile = Annotated[Path, typer.Argument(metavar="FILE", show_default=False)]


@commands.command(short_help="Copy a SQLite store into PostgreSQL.")
def move_store(config: Config = None, data_dir: DataDir = None) -> None:
    """Copy the SQLite store of a stopped gateway into the empty PostgreSQL database at database_url."""
    from turngate.store.move import move_to_postgres

    folder, database_url = _find_store(config, data_dir)
    if database_url is None:
        raise StartupError("set database_url, or TURNGATE_DATABASE_URL, to the database to move into")
    moved = asyncio.run(move_to_postgres(folder, database_url))
    print(f"Moved {moved} sessions. The SQLite store in {folder} is as it was.")


@commands.command(short_help="Copy the store into a file.")
def backup(file: BackupFile, config: Config = None, data_dir: DataDir = None) -> None:
    """Copy the store into FILE, which must not exist yet. The gateway may be running."""
    from turngate.store.backup import back_up

    sessions = asyncio.run(back_up(*_find_store(config, data_dir), file))
    print(f"Saved {sessions} sessions in {file}.")


@commands.command(short_help="Replace the store with a backup.")
def restore(file: BackupFile, config: Config = None, data_dir: DataDir = None) -> None:
    """Make the backup FILE the store of a stopped gateway. On PostgreSQL, the database must be empty."""
    from turngate.store.backup import restore

    sessions, replaced = asyncio.run(restore(*_find_store(config, data_dir), file))
    print(f"Restored {sessions} sessions. Their open turns will not run, and users need new tokens.")
    if replaced:
        print(f"What was there before is in {replaced}. Delete it once you are satisfied.")


@commands.command(short_help="Move sessions to a runtime or provider of another name.")
def rename(
    kind: Annotated[Literal["runtime", "provider"], typer.Argument(metavar="runtime|provider")],
    old: Annotated[str, typer.Argument(metavar="OLD", show_default=False)],
    new: Annotated[str, typer.Argument(metavar="NEW", show_default=False)],
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Move the sessions that use OLD to NEW, which must be configured. On SQLite, stop the gateway first."""
    from turngate.drivers.environment import move_runtime_files
    from turngate.sessions import stranded
    from turngate.settings import load_settings
    from turngate.store.base import StoreError
    from turngate.store.factory import inspect_store, make_store

    settings = load_settings(config, data_dir=data_dir)
    folder, url = settings.data_dir, settings.database_url_value()

    async def run() -> tuple[int, int]:
        async with inspect_store(folder, url) as found:
            if not found.format:
                raise StartupError("there is no store: name it with --data-dir or --config")
        lease, synchronous = settings.limits.lease, settings.synchronous_commits
        store = make_store(folder, url, node_url=None, lease=lease, synchronous=synchronous)
        await store.open()
        try:
            return await stranded.rename(settings, store, kind, old, new)
        except StoreError as error:
            raise StartupError(f"{error.detail}; run this again to move the rest") from None
        finally:
            await store.close()

    moved, held = asyncio.run(run())
    if kind == "runtime" and old not in settings.runtimes and not held:
        move_runtime_files(folder, old, new)
    print(f"Moved {moved} sessions from the {kind} '{old}' to '{new}'.")
    if held:
        raise StartupError(f"running nodes hold {held} more: restart them, and run this again")


def _find_store(config: Path | None, data_dir: Path | None) -> tuple[Path, str | None]:
    """The data folder and the database's URL."""
    from turngate.settings import load_settings

    settings = load_settings(config, data_dir=data_dir)
    return settings.data_dir, settings.database_url_value()
