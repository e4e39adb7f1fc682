"""`python -m turngate.runtime`: the same as `turngate runtime`, without loading the rest of Turngate."""

import argparse
import sys
from pathlib import Path

from turngate.protocol.errors import StartupError
from turngate.runtime.commands import serve_rpc


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m turngate.runtime", description="The built-in runtime on stdio, speaking Jan's RPC."
    )
    parser.add_argument("--config", type=Path, metavar="FILE", help="a turngate.toml")
    parser.add_argument(
        "--strict", action="store_true", help="one turn per process and no extensions, as Jan"
    )
    arguments = parser.parse_args()
    try:
        return serve_rpc(arguments.config, arguments.strict)
    except StartupError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
