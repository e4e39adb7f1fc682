"""Commands of the built-in runtime."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from turngate.cli.options import Config, Model

commands = typer.Typer()


class OutputFormat(StrEnum):
    TEXT = "text"
    STREAM_JSON = "stream-json"


class InputFormat(StrEnum):
    STREAM_JSON = "stream-json"


@commands.command()
def runtime(
    config: Config = None,
    strict: Annotated[bool, typer.Option("--strict", help="As Jan: one turn, no extensions.")] = False,
) -> None:
    """Run the built-in runtime on stdio, speaking Jan's RPC."""
    from turngate.runtime.commands import serve_rpc

    raise typer.Exit(serve_rpc(config, strict))


@commands.command()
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


@commands.command()
def rpc_schema() -> None:
    """Print the JSON Schema of the RPC records."""
    from turngate.runtime.commands import rpc_schema

    print(json.dumps(rpc_schema(), indent=2))


@commands.command()
def schema() -> None:
    """Print the JSON Schema of the stream-json records."""
    from turngate.runtime.commands import stream_schema

    print(json.dumps(stream_schema(), indent=2))
