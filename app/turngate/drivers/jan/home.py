"""The files that Jan reads from its home: the providers, and the tools that it must never run."""

import os
from pathlib import Path
from typing import Any

import tomli_w

from turngate.drivers.environment import Folders, write_private
from turngate.protocol.models.provider_apis import PROVIDER_APIS
from turngate.protocol.models.provider_config import ProviderSet
from turngate.protocol.tools import BUILTIN_TOOLS
from turngate.settings import Catalog

CONFIG_PATH = ".jan/config.toml"

_DENIED_TOOLS = (*BUILTIN_TOOLS, "bash", "create_subagent")


def config_text(catalog: Catalog, reached: ProviderSet) -> str:
    """`reached` has each provider's address, key and headers."""
    providers: dict[str, dict[str, Any]] = {}
    for name, provider in catalog.providers.items():
        api, access = PROVIDER_APIS[provider.api], reached.providers[name]
        models = catalog.listed_ids(name)
        table = providers[name] = {"base_url": api.versioned_url(access.base_url), "models": models}
        if access.api_key is not None:
            table["api_key"] = access.api_key
        if access.headers:
            table["headers"] = access.headers
        # Jan drops images on the Responses API, so by default it reaches OpenAI through chat completions.
        if api.jan_name and (provider.api != "responses" or "api" in provider.model_fields_set):
            table["api_type"] = api.jan_name
    config = {
        "default_model": str(catalog.route(catalog.default_model)),
        "claude_code_alias": False,
        "memory_cross_project": False,
        "providers": providers,
    }
    return tomli_w.dumps(config)


def write_project(folders: Folders, builtins: bool) -> None:
    _detach_from_worktree(folders)
    path, text = project_file(folders.workspace.resolve(), builtins)
    write_private(folders.home / path, text)


def project_file(workspace: Path, builtins: bool) -> tuple[str, str]:
    """Deny Jan's own tools, because with `builtins: false` alone it may run one that a model names."""
    project = {
        "tools": {"deny": [] if builtins else list(_DENIED_TOOLS)},
        "context": {"fallback_files": ["AGENTS.md"] if builtins else []},
    }
    return f".jan/projects/{project_slug(workspace)}/agent.toml", tomli_w.dumps(project)


def project_slug(workspace: Path) -> str:
    """Jan's name for a project's folder: its own, and the high half of the 64-bit FNV-1a of its path."""
    state = 0xCBF29CE484222325
    for byte in os.fsencode(workspace):
        state = (state ^ byte) * 0x100000001B3 % 2**64
    return f"{workspace.name}-{state >> 32:08x}"


def _detach_from_worktree(folders: Folders) -> None:
    """Under a linked git worktree Jan names a project after the main checkout, unless a `.git` is nearer."""
    if any((parent / ".git").is_file() for parent in folders.root.resolve().parents):
        (folders.root / ".git").mkdir(exist_ok=True)
