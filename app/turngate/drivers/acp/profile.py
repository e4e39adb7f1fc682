"""What the driver knows of a particular agent. Each profile is a TOML file in `profiles/`."""

import json
import re
import tomllib
from collections.abc import Mapping
from importlib import resources
from typing import Any

import msgspec
import tomli_w

PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
PLACEHOLDERS = (
    *("model", "model_url", "model_key", "context_window", "max_output_tokens"),
    *("tools_url", "tools_key", "tool_timeout", "tool_timeout_ms", "home"),
)

Values = Mapping[str, str | int]
_FOLDER = resources.files(__package__) / "profiles"


class Profile(msgspec.Struct, forbid_unknown_fields=True):
    """A file's tables `without_builtins` and `api.NAME` are merged over the rest where they apply."""

    command: list[str] = []
    package: str = ""
    """The npm package and version with which the profile was made."""
    env: dict[str, Any] = {}
    """A value that is a table becomes JSON."""
    files: dict[str, dict[str, Any]] = {}
    """By their path in the home folder. Each becomes TOML or JSON, as its name says."""
    session_meta: dict[str, Any] = {}
    """The `_meta` with which a session is opened."""
    prompt_file: str | None = None
    """A file of the home folder from which the agent reads more of its system prompt."""
    model_alias: str | None = None
    """What the agent is told that its model is called. The proxy puts the real name in each request."""
    unwanted_models: list[str] = []
    """Models that it asks for by itself, as for a title. Those requests are refused."""
    noise: list[str] = []
    """The starts of messages that it writes as if the model had."""

    def filled_env(self, values: Values) -> dict[str, str]:
        filled = _filled(self.env, values)
        return {name: json.dumps(it) if isinstance(it, dict) else str(it) for name, it in filled.items()}

    def filled_files(self, values: Values) -> dict[str, bytes]:
        return {
            path: (tomli_w.dumps(table) if path.endswith(".toml") else json.dumps(table)).encode()
            for path, table in _filled(self.files, values).items()
        }


def profile_names() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in _FOLDER.iterdir())


def load_profile(name: str | None, *, builtins: bool, api: str | None = None) -> Profile:
    if name is None:
        return Profile()
    table = tomllib.loads((_FOLDER / f"{name}.toml").read_text(encoding="utf-8"))
    without_builtins, by_api = table.pop("without_builtins"), table.pop("api", {})
    table = _merged(_merged(table, by_api.get(api, {})), {} if builtins else without_builtins)
    return msgspec.convert(table, Profile)


def fill(text: str, values: Values) -> str:
    """Other text in double braces stays, as it may belong to the agent's own templates."""
    return PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), text)


def _filled(value: Any, values: Values) -> Any:
    """A string that is only a placeholder takes its value's type."""
    if isinstance(value, dict):
        return {fill(key, values): _filled(each, values) for key, each in value.items()}
    if isinstance(value, list):
        return [_filled(each, values) for each in value]
    if not isinstance(value, str):
        return value
    return values[whole[1]] if (whole := PLACEHOLDER.fullmatch(value)) else fill(value, values)


def _merged(base: Any, over: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {key: _merged(base.get(key), value) for key, value in over.items()}
