"""Commands that run and check the gateway."""

from typing import Annotated

import typer

from turngate.cli.options import Config, DataDir, Model

commands = typer.Typer()


@commands.command()
def serve(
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
    from turngate.settings import load_settings

    settings = load_settings(
        config, host=host, port=port, data_dir=data_dir, model=model, keyless=keyless or None
    )

    from turngate.server.serve import serve

    serve(settings)


@commands.command(short_help="Check the configuration, store, runtimes, providers and MCP servers.")
def doctor(config: Config = None, data_dir: DataDir = None, model: Model = None) -> None:
    """Check the configuration, the store, and each runtime, provider and MCP server."""
    from turngate.doctor import run_doctor

    raise typer.Exit(run_doctor(config, data_dir=data_dir, model=model))
