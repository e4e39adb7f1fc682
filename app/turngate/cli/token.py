"""`turngate token`: a user's token from the running gateway."""

import asyncio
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
    port: Annotated[int | None, typer.Option(help="The gateway's port, if it cannot be found.")] = None,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Print a user's token from the running gateway.

    Its address and key come from TURNGATE_URL and TURNGATE_API_KEY, or else from the settings.
    """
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
            own_port = _own_port(settings)
            url = url if url and port is None else local_url(settings, port or own_port)
            key = key or _own_key(settings, own_port, url)
        print(asyncio.run(mint()))
    except ValueError as error:
        raise StartupError(f"check TURNGATE_URL and TURNGATE_API_KEY: {error}") from None
    except TurngateError as error:
        advice = {
            "unavailable": "; is `turngate serve` running there?",
            "unauthenticated": "; run this in the gateway's folder, or set --data-dir or TURNGATE_API_KEY",
        }
        raise StartupError(error.detail + advice.get(error.kind, "")) from None


def _own_port(settings: "Settings") -> int:
    """The port of the gateway that these settings describe, which a flag of `serve` may have changed."""
    from turngate.access.keys import key_file
    from turngate.client.credentials import served_port

    path = key_file(settings)
    return (served_port(path) if path else None) or settings.port


def _own_key(settings: "Settings", own_port: int, url: str) -> str:
    """The key of the gateway that these settings describe. It is sent to no other machine or port."""
    from turngate.access.keys import operator_keys
    from turngate.protocol.utils.proxies import is_loopback

    address, keys = urlsplit(url), operator_keys(settings, generate=False)
    host = address.hostname or ""
    if keys and not ((host == settings.host or is_loopback(host)) and address.port == own_port):
        raise StartupError(f"the key found here is for port {own_port} of this machine; set TURNGATE_API_KEY")
    return keys[0] if keys else ""
