"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[Path | None, typer.Option(metavar="FILE", help="Settings. Default: ./turngate.toml.")]
DataDir = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where data is kept. Default: ./.turngate.")
]
Model = Annotated[str | None, typer.Option(metavar="PROVIDER/MODEL", help="The default model.")]
