"""Settings from environment variables."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from turngate.protocol.errors import StartupError
from turngate.settings.files import read_text
from turngate.settings.keys import KEYS, TABLES, KeyPath, nearest_key, pattern_of

PREFIX = "TURNGATE_"
CONFIG = "TURNGATE_CONFIG"
_FROM_FILE = "_FILE"

_OTHERS = re.compile(r"TURNGATE_((TEST|CONFORMANCE)_.*|URL|API_KEY)")
# Kubernetes describes every Service to every pod: `turngate`, and `turngate-db` too.
_SERVICE_LINK = re.compile(
    r"TURNGATE_([A-Z0-9]+_)*"
    r"(SERVICE_(HOST|PORT(_\w+)?)=|PORT_\d+_(TCP|UDP|SCTP)(_[A-Z]+)?=|PORT=(tcp|udp|sctp)://)"
)


class Assignment(NamedTuple):
    path: KeyPath
    value: Any
    source: str
    """The variable or flag that made it, for error messages."""


def read_variable(name: str) -> str | None:
    """A variable, or the file that `<name>_FILE` names. An empty variable counts as unset."""
    direct, file = os.environ.get(name, "").strip(), os.environ.get(name + _FROM_FILE, "").strip()
    if direct and file:
        raise StartupError(f"{name} and {name}{_FROM_FILE} are both set; keep one")
    if not file:
        return direct or None
    try:
        text = read_text(Path(file)).strip()
    except StartupError as error:
        raise StartupError(f"{name}{_FROM_FILE}: {error}") from None
    if not text:
        raise StartupError(f"{name}{_FROM_FILE}: {file} is empty")
    return text


def _path_of(name: str) -> KeyPath:
    return tuple(name.removeprefix(PREFIX).lower().split("__"))


def _is_known(name: str) -> bool:
    pattern = pattern_of(_path_of(name))
    return pattern in KEYS or pattern in TABLES


def _our_names() -> list[str]:
    names = {
        name.removesuffix(_FROM_FILE)
        for name, value in os.environ.items()
        if name.startswith(PREFIX)
        and name != CONFIG
        and not _OTHERS.fullmatch(name)
        and not _SERVICE_LINK.match(f"{name}={value}")
    }
    # Whole tables come before the keys inside them, and a runtime named "default" before other runtimes.
    return sorted(names, key=lambda name: (name.count("__") > 0, "__DEFAULT" not in name, _path_of(name)))


def assignments() -> Iterator[Assignment]:
    for name in filter(_is_known, _our_names()):
        if (text := read_variable(name)) is not None:
            path = _path_of(name)
            yield Assignment(path, _table(name, text) if pattern_of(path) in TABLES else text, name)


def _table(name: str, text: str) -> dict[str, Any]:
    try:
        table = json.loads(text)
    except (ValueError, RecursionError):
        table = None
    if not isinstance(table, dict):
        raise StartupError(f"{name} is a table: give a JSON object, or set one key as {name}__<KEY>")
    return table


def refuse_unknown(*, besides: set[str]) -> None:
    for name in _our_names():
        if not _is_known(name) and name not in besides:
            spelt = name if name in os.environ else name + _FROM_FILE
            nearest = PREFIX + "__".join(nearest_key(_path_of(name))).upper()
            nearest = CONFIG if name.startswith(f"{PREFIX}CONF") else nearest
            raise StartupError(f"unknown variable {spelt}; the nearest known one is {nearest}")
