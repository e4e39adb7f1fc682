"""`turngate token`: a user's token from the running gateway."""

import os
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

import typer

from turngate.cli.options import Config, DataDir
from turngate.protocol.errors import StartupError, TurngateError

if TYPE_CHECKING:
    from turngate.settings import Settings

commands = typer.Typer()


@commands.command(short_help="Print a user's token from the running gateway.")
def token(
    user: Annotated[str, typer.Argument(help="Whose token it is.")] = "demo",
    expires_in: Annotated[int, typer.Option(metavar="SECONDS", help="How long it works.")] = 86400,
    port: Annotated[int | None, typer.Option(help="The gateway's port. Default: 8787.")] = None,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Print a user's token from the running gateway.

    Its address and key come from TURNGATE_URL and TURNGATE_API_KEY, or else from the settings.
    """
    import asyncio

    from turngate.client import Client
    from turngate.server.address import local_url
    from turngate.settings import load_settings

    url, key = (os.environ.get(name, "").strip() for name in ("TURNGATE_URL", "TURNGATE_API_KEY"))

    async def mint() -> str:
        async with Client(url, key or None) as client:
            return (await client.mint_token(user, expires_in=expires_in)).token

    try:
        if port is not None or not (url and key):
            settings = load_settings(config, port=port, data_dir=data_dir)
            url = url if url and port is None else local_url(settings, settings.port)
            key = key or _own_key(settings, url)
        print(asyncio.run(mint()))
    except ValueError as error:
        raise StartupError(f"check TURNGATE_URL and TURNGATE_API_KEY: {error}") from None
    except TurngateError as error:
        advice = {
            "unavailable": "; is `turngate serve` running there?",
            "unauthenticated": "; run this in the gateway's folder, or set --data-dir or TURNGATE_API_KEY",
        }
        raise StartupError(error.detail + advice.get(error.kind, "")) from None


def _own_key(settings: "Settings", url: str) -> str:
    """The key of the gateway that these settings describe. It is never sent to another machine."""
    from turngate.access.keys import operator_keys
    from turngate.protocol.proxies import is_loopback

    host = urlsplit(url).hostname or ""
    keys = operator_keys(settings, generate=False) if host == settings.host or is_loopback(host) else []
    return keys[0] if keys else ""
