"""The `turngate` command. Each subcommand imports what it needs, so that a runtime starts quickly."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from turngate.protocol.errors import StartupError
from turngate.version import __version__

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)

Config = Annotated[Path | None, typer.Option(metavar="FILE", help="Settings. Default: ./turngate.toml.")]
DataDir = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where data is kept. Default: ./.turngate.")
]
Model = Annotated[str | None, typer.Option(metavar="PROVIDER/MODEL", help="The default model.")]


class OutputFormat(StrEnum):
    TEXT = "text"
    STREAM_JSON = "stream-json"


class InputFormat(StrEnum):
    STREAM_JSON = "stream-json"


def _show_version(asked: bool) -> None:
    if asked:
        print(f"turngate {__version__}")
        raise typer.Exit


@app.callback()
def turngate(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """An HTTP and WebSocket gateway that puts agent runtimes on the web."""


@app.command()
def serve(
    host: Annotated[str | None, typer.Option(help="The address to listen on. Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(help="The port, or 0 for any. Default: 8787.")] = None,
    config: Config = None,
    data_dir: DataDir = None,
    model: Model = None,
) -> None:
    """Run the gateway."""
    from turngate.settings import load_settings

    settings = load_settings(config, host=host, port=port, data_dir=data_dir, model=model)

    from turngate.server.serve import serve

    serve(settings)


@app.command()
def runtime(
    config: Config = None,
    strict: Annotated[bool, typer.Option("--strict", help="As Jan: one turn, no extensions.")] = False,
) -> None:
    """Run the built-in runtime on stdio, speaking Jan's RPC."""
    from turngate.runtime.commands import serve_rpc

    raise typer.Exit(serve_rpc(config, strict))


@app.command()
def run(
    task: str,
    config: Config = None,
    model: Model = None,
    output_format: OutputFormat = OutputFormat.TEXT,
    input_format: Annotated[InputFormat | None, typer.Option(help="Read answers from stdin.")] = None,
    host_tools: Annotated[Path | None, typer.Option(metavar="FILE", help="Tool declarations.")] = None,
    host_gate: Annotated[bool, typer.Option("--host-gate", help="Never prompt for host tools.")] = False,
    safe: Annotated[bool, typer.Option("--safe", help="Prompt for all but read tools.")] = False,
) -> None:
    """Run one task on the built-in runtime."""
    from turngate.runtime.commands import run_task

    code = run_task(
        task,
        config=config,
        model=model,
        output_format=output_format.value,
        input_format=input_format.value if input_format else None,
        host_tools=host_tools,
        host_gate=host_gate,
        safe=safe,
    )
    raise typer.Exit(code)


@app.command()
def rpc_schema() -> None:
    """Print the JSON Schema of the RPC records."""
    from turngate.runtime.commands import rpc_schema

    print(json.dumps(rpc_schema(), indent=2))


@app.command()
def schema() -> None:
    """Print the JSON Schema of the stream-json records."""
    from turngate.runtime.commands import stream_schema

    print(json.dumps(stream_schema(), indent=2))


@app.command(short_help="Check the configuration, store, runtimes and providers.")
def doctor(config: Config = None, data_dir: DataDir = None, model: Model = None) -> None:
    """Check the configuration, the store, each runtime and each provider."""
    from turngate.doctor import run_doctor

    raise typer.Exit(run_doctor(config, data_dir=data_dir, model=model))


@app.command(short_help="Copy a SQLite store into PostgreSQL.")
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


def main() -> None:
    try:
        app(prog_name="turngate")
    except StartupError as error:
        sys.exit(f"turngate: {' '.join(str(error).split())}")
