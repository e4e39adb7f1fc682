"""Operator keys, and the one that is made for a gateway which faces the network without any."""

import ipaddress
import os
import secrets
from pathlib import Path

from turngate.protocol.errors import StartupError
from turngate.settings import Settings

KEY_FILE = "operator.key"


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return host.lower().rstrip(".") == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def is_keyless(settings: Settings) -> bool:
    """Whether local callers are the operator without showing anything."""
    return not settings.auth.api_keys and not settings.auth.jwks_url and is_loopback(settings.host)


def key_file(settings: Settings) -> Path | None:
    """Where the generated key is, if this gateway needs one."""
    if settings.auth.api_keys or settings.database_url or is_loopback(settings.host):
        return None
    return settings.data_dir.absolute() / KEY_FILE


def operator_keys(settings: Settings) -> list[str]:
    path = key_file(settings)
    if path is None:
        return [key.get_secret_value() for key in settings.auth.api_keys]
    try:
        if not path.exists():
            draft = path.with_suffix(".new")
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
                file.write(f"tg_{secrets.token_hex(24)}\n")
            draft.replace(path)
        key = path.read_text("utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise StartupError(f"cannot use the operator key in {path}: {error}") from None
    if not key:
        raise StartupError(f"{path} is empty; delete it to have a new operator key made")
    return [key]
