"""Gathers settings from flags, variables, `.env` and `turngate.toml`, in that order, and checks them."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from turngate.protocol.errors import StartupError
from turngate.settings.schema import Settings
from turngate.settings.sources.draft import Draft
from turngate.settings.sources.files import find_file, read_toml
from turngate.settings.sources.keys import KEYS, nearest_key
from turngate.settings.sources.provider_keys import fill_providers, named_key_variables
from turngate.settings.sources.variables import CONFIG, Variables

logger = logging.getLogger(__name__)


@dataclass
class CommandLine:
    config: Path | None
    flags: dict[str, Any]
    was_read: bool = False


_command_line: ContextVar[CommandLine | None] = ContextVar("command_line", default=None)


@contextmanager
def command_line(config: Path | None, flags: dict[str, Any]) -> Iterator[CommandLine]:
    """Inside the block, where an application is imported, these override `load_settings`' arguments."""
    given = CommandLine(config, {key: value for key, value in flags.items() if value is not None})
    token = _command_line.set(given)
    try:
        yield given
    finally:
        _command_line.reset(token)


def with_flags(settings: Settings, flags: dict[str, Any]) -> Settings:
    """Apply flags to settings that an application may have built itself. Raises `StartupError`."""
    draft = Draft(dict(settings) | {"auth": dict(settings.auth)}, "")
    _assign_flags(draft, flags)
    return _validate(draft)


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """Flags that are None are ignored. Raises `StartupError` with one line that names the key or the line."""
    if given := _command_line.get():
        config, flags, given.was_read = given.config or config, flags | given.flags, True
    try:
        return _load(config, flags)
    except StartupError as error:
        line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(error))
        raise StartupError(line) from None


def _load(config: Path | None, flags: dict[str, Any]) -> Settings:
    variables = Variables()
    file = config or variables.get(CONFIG) or find_file("turngate.toml")
    draft = Draft(read_toml(Path(file)) if file else {}, str(file or ""))
    for path, value, name in variables.settings():
        draft.assign(path, value, name)
    _assign_flags(draft, flags)
    variables.refuse_unknown(besides=set(named_key_variables(draft).values()))
    fill_providers(draft, variables)
    settings = _validate(draft)
    file = Path(file or "turngate.toml").absolute()
    for name, runtime in settings.runtimes.items():
        settings.runtimes[name] = runtime.anchored(file.parent, [file, *variables.files])
    if variables.get("TURNGATE_API_KEY") not in ("", *settings.auth.key_values()):
        logger.warning("only clients read TURNGATE_API_KEY; the gateway reads TURNGATE_AUTH__API_KEYS")
    return settings


def _assign_flags(draft: Draft, flags: dict[str, Any]) -> None:
    for key, value in flags.items():
        if value is not None:
            draft.assign(("auth", key) if key == "keyless" else (key,), value, f"--{key.replace('_', '-')}")


def _validate(draft: Draft) -> Settings:
    try:
        return Settings.model_validate(draft.values)
    except ValidationError as error:
        raise StartupError(_describe(error, draft)) from None


def _describe(error: ValidationError, draft: Draft) -> str:
    problems = error.errors(include_input=False)
    problem = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
    # Pydantic adds parts that are not keys: a mark for a bad key, and the name of a union's branch.
    location = [part for part in problem["loc"] if not re.match(r"\[key]$|(literal|dict)\[", str(part))]
    path = tuple(part for part in location if isinstance(part, str))
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:100]}" for part in location)[1:]
    match problem["type"]:
        case "extra_forbidden":
            key, reason = "", f"unknown key '{key}'; the nearest known one is '{'.'.join(nearest_key(path))}'"
            if path[-1:] in KEYS:
                reason += f". The top-level '{path[-1]}' goes above the first [table]"
        case "model_type" if len(location) == 2:
            reason = f"must be a table, such as [{path[0]}.main], that holds the keys"
        case "model_type" | "dict_type":
            reason = "must be a table"
        case _:
            reason = re.sub(r"^Value error, |^Input ", "", problem["msg"])
    return ": ".join(part for part in (draft.source_of(path), key, reason) if part)
