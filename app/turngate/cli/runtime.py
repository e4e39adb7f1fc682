"""Commands of the built-in runtime, under our names and under Jan's."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from turngate.cli.options import Config, Model
from turngate.protocol.errors import StartupError

commands = typer.Typer()

Out = Annotated[Path | None, typer.Option(metavar="FILE", help="Write to this file, not to stdout.")]


@commands.command()
def runtime(
    config: Config = None,
    strict: Annotated[bool, typer.Option("--strict", help="As Jan: one turn, no extensions.")] = False,
    protocol: Literal["jan", "oda"] = "jan",
    profile: Annotated[
        str | None, typer.Option(help="For Oda: sdk, or sdk-minimal for no subagents.")
    ] = None,
    patch: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="For Oda: providers.")] = None,
) -> None:
    """Run the built-in runtime on stdio, speaking Jan's RPC or Oda's."""
    if protocol == "oda":
        if strict:
            raise typer.BadParameter("--strict is only for Jan's protocol")
        from turngate.runtime.transports.oda.command import serve_oda

        raise typer.Exit(serve_oda(config, profile or "sdk", patch or []))
    if profile or patch:
        raise typer.BadParameter("--profile and --patch need --protocol oda")
    from turngate.runtime.commands import serve_rpc
    from turngate.runtime.config_files import load_config

    raise typer.Exit(serve_rpc(load_config(config), strict))


@commands.command()
def run(
    task: str,
    config: Config = None,
    project: Annotated[Path, typer.Option(metavar="DIR", help="The folder that `init` reports.")] = Path(),
    model: Model = None,
    max_turns: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="The most model rounds, or 0 for no limit.")
    ] = None,
    output_format: Literal["text", "json", "stream-json"] = "text",
    input_format: Annotated[
        Literal["text", "stream-json"], typer.Option(help="With text, stdin is not read.")
    ] = "text",
    host_tools: Annotated[Path | None, typer.Option(metavar="FILE", help="Tool declarations.")] = None,
    host_gate: Annotated[bool, typer.Option("--host-gate", help="Never prompt for host tools.")] = False,
    safe: Annotated[bool, typer.Option("--safe", help="Prompt for all but read tools.")] = False,
) -> None:
    """Run one task on the built-in runtime."""
    from turngate.runtime.transports.jan.run_command import RunOptions, run_task

    options = RunOptions(
        task, config, project, model, max_turns, output_format, input_format, host_tools, host_gate, safe
    )
    raise typer.Exit(run_task(options))


@commands.command()
def rpc_schema(out: Out = None) -> None:
    """Print the JSON Schema of the RPC records."""
    from turngate.runtime.transports.jan import schemas

    _write_json(schemas.rpc_schema(), out)


@commands.command()
def schema(out: Out = None) -> None:
    """Print the JSON Schema of the stream-json records."""
    from turngate.runtime.transports.jan import schemas

    _write_json(schemas.stream_schema(), out)


def _write_json(value: object, out: Path | None) -> None:
    text = json.dumps(value, indent=2)
    if out is None:
        print(text)
        return
    try:
        out.write_text(f"{text}\n")
    except OSError as error:
        raise StartupError(f"cannot write {out}: {error.strerror}") from None


# A program that was written for Jan starts `$JAN_BIN cli agent COMMAND`.
jan_agent = typer.Typer(no_args_is_help=True, help="The runtime's commands. `rpc` is `turngate runtime`.")
jan_agent.command("rpc")(runtime)
jan_agent.command()(run)
jan_agent.command()(rpc_schema)
jan_agent.command()(schema)
jan_cli = typer.Typer(no_args_is_help=True, help="The runtime's commands, as Jan spells them.")
jan_cli.add_typer(jan_agent, name="agent")
commands.add_typer(jan_cli, name="cli")
