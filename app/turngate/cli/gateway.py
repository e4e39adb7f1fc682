"""Commands that run and check the gateway."""

import gc
from typing import Annotated

import typer

from turngate.cli.options import Config, DataDir, Model

commands = typer.Typer()

App = Annotated[
    str | None,
    typer.Argument(
        metavar="[MODULE:NAME]", help="Your own app from turngate.create_app(), with its tools and hooks."
    ),
]


@commands.command()
def serve(
    app: App = None,
    host: Annotated[str | None, typer.Option(help="The address to listen on. Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(help="The port, or 0 for any. Default: 8787.")] = None,
    config: Config = None,
    data_dir: DataDir = None,
    model: Model = None,
    keyless: Annotated[
        bool,
        typer.Option("--keyless", help="For development: every program on this machine is the operator."),
    ] = False,
) -> None:
    """Run the gateway."""
    gc.disable()  # Until `serve` begins: imports make many objects, and hardly any garbage.
    flags = {"host": host, "port": port, "data_dir": data_dir, "model": model, "keyless": keyless or None}
    if app:
        from turngate.server.import_app import import_app

        gateway = import_app(app, config, **flags)
    else:
        from turngate.settings import load_settings

        settings = load_settings(config, **flags)

        from turngate.api.app import create_app

        gateway = create_app(settings)

    from turngate.server.serve import serve

    serve(gateway)


@commands.command(short_help="Check the configuration, store, runtimes, providers and MCP servers.")
def doctor(app: App = None, config: Config = None, data_dir: DataDir = None, model: Model = None) -> None:
    """Check the configuration, the store, and each runtime, provider and MCP server."""
    from turngate.doctor import run_doctor

    raise typer.Exit(run_doctor(config, app=app, data_dir=data_dir, model=model))
