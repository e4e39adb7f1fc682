"""`python -m turngate.runtime`: the same as `turngate runtime`, without loading the rest of Turngate."""

import argparse
import gc
import sys
from pathlib import Path

from turngate.protocol.errors import StartupError
from turngate.runtime.config import RuntimeConfig


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m turngate.runtime", description="The built-in runtime on stdio, speaking Jan's RPC."
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--config", type=Path, metavar="FILE", help="a turngate.toml")
    source.add_argument(
        "--no-config", action="store_true", help="read no settings; a gateway sends providers"
    )
    parser.add_argument(
        "--strict", action="store_true", help="one turn per process and no extensions, as Jan"
    )
    arguments = parser.parse_args()
    gc.disable()  # Until it serves: imports make many objects, and hardly any garbage.
    from turngate.runtime.commands import serve_rpc

    try:
        return serve_rpc(
            RuntimeConfig() if arguments.no_config else _load(arguments.config), arguments.strict
        )
    except StartupError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


def _load(file: Path | None) -> RuntimeConfig:
    """Reading settings needs pydantic, which is slow to import, so `--no-config` does without it."""
    from turngate.runtime.config_files import load_config

    return load_config(file)


if __name__ == "__main__":
    sys.exit(main())
