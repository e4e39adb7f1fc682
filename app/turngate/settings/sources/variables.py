"""Settings from environment variables, and from a `.env` file beneath them."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from turngate.protocol.errors import StartupError
from turngate.settings.sources.files import find_file, read_dotenv, read_text
from turngate.settings.sources.keys import KEYS, TABLES, KeyPath, nearest_key, pattern_of

PREFIX = "TURNGATE_"
CONFIG = "TURNGATE_CONFIG"
_FROM_FILE = "_FILE"
_CREDENTIALS = ("api_keys", "api_key", "database_url")

_NOT_SETTINGS = re.compile(r"TURNGATE_(CONFIG|URL|API_KEY|(TEST|CONFORMANCE)_.*)")
# Kubernetes describes every Service to every pod: `turngate`, and `turngate-db` too.
_SERVICE_LINK = re.compile(
    r"TURNGATE_([A-Z0-9]+_)*"
    r"(SERVICE_(HOST|PORT(_\w+)?)=|PORT_\d+_(TCP|UDP|SCTP)(_[A-Z]+)?=|PORT=(tcp|udp|sctp)://)"
)
_FOR_LIBRARIES = re.compile(r"(HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|OTEL_\w+")


class Variables:
    def __init__(self) -> None:
        file = find_file(".env")
        # A folder named `.env` is a virtual environment.
        self.files = [file.absolute()] if file and not file.is_dir() else []
        """The files that have been read, which may hold keys."""
        dotenv = read_dotenv(self.files[0]) if self.files else {}
        self._dotenv = {name.upper(): value for name, value in dotenv.items()} | dotenv
        real = {name: value for name, value in os.environ.items() if value.strip() or name not in dotenv}
        self._values = self._dotenv | real
        # HTTP clients, OpenTelemetry and runtime processes look for these in the real environment.
        for name in filter(_FOR_LIBRARIES.fullmatch, self._dotenv):
            if name.lower() not in os.environ:
                os.environ.setdefault(name, self._dotenv[name])

    def get(self, name: str) -> str:
        return self._values.get(name, "").strip()

    def is_from_dotenv(self, name: str) -> bool:
        return any(self._dotenv.get(n, "").strip() == self.get(n) != "" for n in (name, name + _FROM_FILE))

    def read(self, name: str) -> str | None:
        """A variable, or the file that `<name>_FILE` names. An empty variable counts as unset."""
        direct, file = self.get(name), self.get(name + _FROM_FILE)
        if direct and file:
            raise StartupError(f"{name} and {name}{_FROM_FILE} are both set; keep one")
        if not file:
            return direct or None
        self.files.append(Path(file).absolute())
        try:
            text = read_text(Path(file)).strip()
        except StartupError as error:
            raise StartupError(f"{name}{_FROM_FILE}: {error}") from None
        if not text:
            raise StartupError(f"{name}{_FROM_FILE}: {file} is empty")
        return text

    def settings(self) -> Iterator[tuple[KeyPath, Any, str]]:
        """The path, the value and the variable's name of each setting that is made here."""
        for name in filter(_is_known, self._setting_names()):
            path = _path_of(name)
            if (text := self.read(name)) is not None:
                yield path, _table(name, text) if pattern_of(path) in TABLES else text, name
            elif pattern_of(path)[-1] in _CREDENTIALS:
                raise StartupError(f"{self._spelling(name)} is empty; give it a value, or remove it")

    def refuse_unknown(self, *, besides: set[str]) -> None:
        for name in self._setting_names():
            if not _is_known(name) and name not in besides:
                nearest = PREFIX + "__".join(nearest_key(_path_of(name))).upper()
                nearest = CONFIG if name.startswith(f"{PREFIX}CONF") else nearest
                unknown = self._spelling(name)
                raise StartupError(f"unknown variable {unknown}; the nearest known one is {nearest}")

    def _spelling(self, name: str) -> str:
        name = name if name in self._values else name + _FROM_FILE
        return name if name in os.environ else f"{name} in .env"

    def _setting_names(self) -> list[str]:
        names = {
            name.removesuffix(_FROM_FILE)
            for name, value in self._values.items()
            if name.startswith(PREFIX)
            and not _NOT_SETTINGS.fullmatch(name)
            and not _SERVICE_LINK.match(f"{name}={value}")
        }
        # Whole tables come before the keys inside them, and a runtime named "default" before other runtimes.
        return sorted(names, key=lambda name: ("__" in name, "__DEFAULT" not in name, _path_of(name)))


def _path_of(name: str) -> KeyPath:
    return tuple(name.removeprefix(PREFIX).lower().split("__"))


def _is_known(name: str) -> bool:
    pattern = pattern_of(_path_of(name))
    return pattern in KEYS or pattern in TABLES


def _table(name: str, text: str) -> Any:
    try:
        table = json.loads(text)
    except (ValueError, RecursionError):
        table = None
    if not isinstance(table, dict | list if name == f"{PREFIX}WEBHOOKS" else dict):
        raise StartupError(f"{name} is a table: give a JSON object, or set one key as {name}__<KEY>")
    return table
