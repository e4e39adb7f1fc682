"""The files that Jan reads from its home: the providers, and the tools that it must never run."""

import os
from pathlib import Path
from typing import Any

import tomli_w

from turngate.drivers.environment import Folders, write_private
from turngate.protocol.errors import StartupError
from turngate.protocol.tools import BUILTIN_TOOLS
from turngate.settings import Catalog, Provider, RuntimeSettings, Settings

# `bash` is the shell's name in older builds.
_DENIED_TOOLS = (*BUILTIN_TOOLS, "bash", "create_subagent")
_BUILTIN_KEYS = {"max_output_tokens", "stream_timeout", "max_attempts", "context_window"}


def write_home(folders: Folders, config: RuntimeSettings, settings: Settings) -> None:
    jan_home = folders.home / ".jan"
    write_private(jan_home / "config.toml", tomli_w.dumps(_global_config(config, Catalog(settings))))
    if config.kind == "jan":
        # Some builds only hide built-in tools under `builtins: false`, and run one that a model names.
        project = {
            "tools": {"deny": [] if config.builtins else list(_DENIED_TOOLS)},
            "context": {"fallback_files": ["AGENTS.md"] if config.builtins else []},
        }
        _detach_from_worktree(folders)
        store = jan_home / "projects" / project_slug(folders.workspace.resolve())
        write_private(store / "agent.toml", tomli_w.dumps(project))


def versioned_url(provider: Provider) -> str:
    """What an endpoint's name is appended to. Anthropic's address is often given without its `/v1`."""
    return provider.base_url.removesuffix("/v1") + "/v1" if provider.api == "anthropic" else provider.base_url


def project_slug(workspace: Path) -> str:
    """Jan's name for a project's folder: its own, and the high half of the 64-bit FNV-1a of its path."""
    state = 0xCBF29CE484222325
    for byte in os.fsencode(workspace):
        state = (state ^ byte) * 0x100000001B3 % 2**64
    return f"{workspace.name}-{state >> 32:08x}"


def _detach_from_worktree(folders: Folders) -> None:
    """Under a linked git worktree Jan names a project after the main checkout, unless a `.git` is nearer."""
    if any((parent / ".git").is_file() for parent in folders.root.resolve().parents):
        try:
            (folders.root / ".git").mkdir(exist_ok=True)
        except OSError as error:
            raise StartupError(f"cannot create {error.filename}: {error.strerror}") from None


def _global_config(config: RuntimeSettings, catalog: Catalog) -> dict[str, Any]:
    routes = [catalog.route(model) for model in catalog.listed]
    providers = {}
    for name, provider in catalog.providers.items():
        table: dict[str, Any] = {
            "base_url": versioned_url(provider),
            "models": [route.model for route in routes if route.provider == name],
        }
        if provider.api_key is not None:
            table["api_key"] = provider.api_key.get_secret_value()
        if provider.api != "openai":
            table["api_type"] = provider.api
        if config.kind == "builtin":
            table |= provider.model_dump(include=_BUILTIN_KEYS, exclude_none=True)
        providers[name] = table
    private = {"claude_code_alias": False, "memory_cross_project": False} if config.kind == "jan" else {}
    return {"default_model": str(catalog.route(catalog.default_model)), **private, "providers": providers}
