"""Flags over variables over `turngate.toml`, checked as one."""

import logging
import os
import re
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from turngate.protocol.errors import StartupError
from turngate.settings import variables
from turngate.settings.files import read_toml
from turngate.settings.keys import ANY_NAME, KEYS, TABLES, KeyPath, nearest_key
from turngate.settings.schema import Settings
from turngate.settings.variables import Assignment, read_variable

DEFAULT_FILE = Path("turngate.toml")


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """Flags that are None are ignored. Raises `StartupError` with one line that names the key or the line."""
    try:
        return _load(config, flags)
    except StartupError as error:
        line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(error))
        raise StartupError(line) from None


def _load(config: Path | None, flags: dict[str, Any]) -> Settings:
    file = _find_file(config)
    tree = _Tree(read_toml(file) if file else {}, str(file or ""))
    for assignment in variables.assignments():
        tree.assign(assignment)
    for key, value in flags.items():
        if value is not None:
            tree.assign(
                Assignment(("auth", key) if key == "keyless" else (key,), value, f"--{key.replace('_', '-')}")
            )
    variables.refuse_unknown(besides=set(_key_variables(tree).values()))
    _read_named_keys(tree)
    _add_well_known_providers(tree)
    try:
        settings = Settings.model_validate(tree.values)
    except ValidationError as error:
        raise StartupError(_describe(error, tree)) from None
    client_key = os.environ.get("TURNGATE_API_KEY", "").strip()
    if client_key and client_key not in (key.get_secret_value() for key in settings.auth.api_keys):
        logging.getLogger(__name__).warning(
            "TURNGATE_API_KEY is read by clients only; the gateway takes keys from TURNGATE_AUTH__API_KEYS"
        )
    return settings


def _find_file(config: Path | None) -> Path | None:
    if named := config or os.environ.get(variables.CONFIG, "").strip():
        return Path(named)
    if os.path.lexists(DEFAULT_FILE):
        return DEFAULT_FILE
    # Notepad adds this extension and Explorer hides it. Starting without the file would drop its keys.
    if os.path.lexists(misnamed := f"{DEFAULT_FILE}.txt"):
        raise StartupError(f"rename {misnamed} to {DEFAULT_FILE}, or name a file with --config")
    return None


class _Tree:
    """Settings before they are checked, and where each came from."""

    def __init__(self, values: dict[str, Any], file: str) -> None:
        self.values = values
        self._sources: dict[KeyPath, str] = {(): file}

    def assign(self, assignment: Assignment) -> None:
        table, path = self.values, self._as_spelt(assignment.path)
        for key in path[:-1]:
            if key not in table:
                table[key] = {}
            if not isinstance(table := table[key], dict):
                return  # Validation reports the value that should have been a table.
        table[path[-1]] = assignment.value
        self._sources[path] = assignment.source

    def _as_spelt(self, path: KeyPath) -> KeyPath:
        """A variable has only capitals and underscores, so `MY_LLM` also means the file's `my-llm`."""
        if len(path) > 1 and (path[0], ANY_NAME) in TABLES:
            names = self.named(path[0])
            alike = (name for name in names if re.sub(r"[.-]", "_", name.lower()) == path[1])
            return path if path[1] in names else (path[0], next(alike, path[1]), *path[2:])
        return path

    def named(self, section: str) -> dict[str, dict[str, Any]]:
        """The well-formed tables of `providers`, `runtimes` or `agents`."""
        tables = self.values.get(section)
        return {k: v for k, v in tables.items() if isinstance(v, dict)} if isinstance(tables, dict) else {}

    def source_of(self, path: KeyPath) -> str:
        """Empty where a rule is broken by values from more than one place."""
        if any(len(known) > len(path) and known[: len(path)] == path for known in self._sources):
            return ""
        return self._sources[max((known for known in self._sources if path[: len(known)] == known), key=len)]


def _key_variables(tree: _Tree) -> dict[str, str]:
    """Each provider's `api_key_env`."""
    named = {name: provider.get("api_key_env") for name, provider in tree.named("providers").items()}
    return {name: value.strip() for name, value in named.items() if isinstance(value, str) and value.strip()}


def _read_named_keys(tree: _Tree) -> None:
    for name, variable in _key_variables(tree).items():
        if tree.named("providers")[name].get("api_key"):
            continue
        setting = f"providers.{name}.api_key_env"
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", variable):
            raise StartupError(f"{setting} must be a variable's name; the key itself goes in api_key")
        if (key := read_variable(variable)) is None:
            # Some keys look like names, but never like a name in capitals.
            shown = variable if variable.isupper() else "the variable that it names"
            raise StartupError(f"{setting}: {shown} is not set, or is empty")
        tree.assign(Assignment(("providers", name, "api_key"), key, variable))


def _add_well_known_providers(tree: _Tree) -> None:
    """The variables of the providers' own SDKs fill in what the configuration leaves out."""
    for name in ("openai", "anthropic"):
        declared = tree.named("providers").get(name, {})
        for key in ("api_key", "base_url"):
            variable = f"{name}_{key}".upper()
            if not declared.get(key) and (value := read_variable(variable)):
                tree.assign(Assignment(("providers", name, key), value, variable))


def _describe(error: ValidationError, tree: _Tree) -> str:
    problems = error.errors(include_input=False)
    problem = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
    location = [part for part in problem["loc"] if part != "[key]"]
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
    return ": ".join(part for part in (tree.source_of(path), key, reason) if part)
