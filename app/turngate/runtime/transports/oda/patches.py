"""Oda's `--patch` files, as far as they declare providers. A row that we cannot apply stops the start."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import yaml

from turngate.protocol.errors import StartupError
from turngate.protocol.models.provider_apis import PROVIDER_APIS
from turngate.settings.sources.files import read_text

_PROVIDER_PLUGIN = "@deepseek-ai/dsh-llm-pi-ai"
_NEEDLESS_ROWS = (
    "@deepseek-ai/dsh-session-checkpoint-policy",
    "compaction-basic",
    "./hide-paths.mjs",
    "./unpack-lock.mjs",
)
"""This runtime always saves its sessions, compacts by its own rule, names no path and unpacks nothing."""
_API_NAMES = {api.oda_name: name for name, api in PROVIDER_APIS.items()}


class PatchModel(msgspec.Struct, rename="camel"):
    id: str
    context_window: int | None = None
    max_tokens: int | None = None
    reasoning_efforts: dict[str, str | None] | bool = False
    """For each of Oda's levels, the word that the provider is sent."""


class _RetryPolicy(msgspec.Struct, rename="camel"):
    max_retries: int = 5


class PatchProvider(msgspec.Struct, rename="camel"):
    """The defaults are Oda's."""

    api: str
    base_url: str = msgspec.field(name="baseURL")
    api_key_env: str = ""
    headers: dict[str, str] = {}
    models: list[PatchModel] = []
    default_context_window: int | None = None
    default_max_tokens: int | None = None
    stream_idle_timeout_ms: float = 300_000
    retry_policy: _RetryPolicy = msgspec.field(default_factory=_RetryPolicy)


class _Row(msgspec.Struct):
    id: str = ""
    name: str = ""
    disabled: bool = False
    config: dict[str, Any] = {}
    insert: "list[_Row]" = []


class Patches(msgspec.Struct):
    providers: dict[str, PatchProvider] = {}
    """The `api` of each is our name for it."""
    disables_subagents: bool = False


class _Loader(yaml.SafeLoader):
    """Reads Oda's `!!js` tag, which may only name an environment variable here."""

    def variable(self, node: yaml.Node) -> str:
        named = re.fullmatch(r"process\.env\.(\w+)", str(node.value).strip())
        if named is None:
            raise ValueError(f"line {node.start_mark.line + 1}: `!!js` can only be `process.env.NAME`")
        if named[1] not in os.environ:
            raise ValueError(f"the variable {named[1]} is not set")
        return os.environ[named[1]]


_Loader.add_constructor("tag:yaml.org,2002:js", _Loader.variable)


def read_patches(files: Sequence[Path]) -> Patches:
    patches = Patches()
    for file in files:
        try:
            # The trip through JSON joins the escaped surrogate pairs that a YAML parser leaves apart.
            text = json.dumps(yaml.load(read_text(file), _Loader) or [], default=str)
            for row in msgspec.json.decode(text, type=list[_Row]):
                for each in row.insert or [row]:
                    _apply(each, patches)
        except (yaml.YAMLError, msgspec.DecodeError, ValueError) as error:
            raise StartupError(f"{file}: {error}") from None
    return patches


def _apply(row: _Row, patches: Patches) -> None:
    if row.disabled:
        patches.disables_subagents |= "subagent" in row.id
    elif row.name == _PROVIDER_PLUGIN:
        for name, entry in msgspec.convert(row.config.get("providers", {}), dict[str, PatchProvider]).items():
            if entry.api not in _API_NAMES:
                raise ValueError(f"provider '{name}': api must be {' or '.join(_API_NAMES)}")
            patches.providers[name] = msgspec.structs.replace(entry, api=_API_NAMES[entry.api])
    elif (row.name or row.id) not in _NEEDLESS_ROWS:
        raise ValueError(
            f"row '{row.id or row.name}' cannot be applied, because Oda's plugins do not run here"
        )
