"""`python -m turngate.settings.extras [FLAGS OF serve]` prints the extras that the configuration needs."""

import argparse
import contextlib
import logging
from pathlib import Path

from turngate.protocol.errors import StartupError
from turngate.settings import Settings, load_settings
from turngate.settings.tracing import wants_traces


def needed_extras(settings: Settings) -> list[str]:
    needed = {
        **{extra: True for runtime in settings.runtimes.values() for extra in runtime.extras},
        "mcp": bool(settings.mcp),
        "otel": wants_traces(),
        "postgres": settings.database_url is not None,
    }
    return sorted(extra for extra in needed if needed[extra])


def _main() -> None:
    """Mistakes in the flags or the configuration are left for `turngate serve` to report."""
    logging.disable()
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config", nargs="?", type=Path)
    for flag in ("--host", "--port", "--data-dir", "--model"):
        parser.add_argument(flag, nargs="?")
    with contextlib.suppress(StartupError):
        print(*needed_extras(load_settings(**vars(parser.parse_known_args()[0]))))


if __name__ == "__main__":
    _main()
