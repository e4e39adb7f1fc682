"""The `turngate` command. Each module here holds one group of commands.

A command imports what it needs inside its function, so that no command waits for another's libraries.
"""

import sys
from typing import Annotated

import typer

from turngate.cli import gateway, runtime, store, token
from turngate.protocol.errors import StartupError
from turngate.version import __version__

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None)
app.add_typer(gateway.commands)
app.add_typer(token.commands)
app.add_typer(store.commands)
app.add_typer(runtime.commands)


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


command = typer.main.get_command(app)


def main() -> None:
    try:
        command(prog_name="turngate")
    except StartupError as error:
        sys.exit(f"turngate: {' '.join(str(error).split())}")


def dsh() -> None:
    """The `turngate-dsh` command, for Oda's SDK, which takes one executable and no arguments of ours."""
    sys.argv[1:1] = ["runtime", "--protocol", "oda"]
    main()
