"""Runs `turngate runtime --protocol oda`."""

import contextlib
import os
import resource
from collections.abc import Sequence
from pathlib import Path

from turngate.protocol.errors import StartupError
from turngate.runtime.agent.session import DEFAULT_SYSTEM_PROMPT, AgentSession
from turngate.runtime.commands import run_until_done, runtime_on_stdio
from turngate.runtime.config import RuntimeConfig
from turngate.runtime.config_files import load_config
from turngate.runtime.transports.oda.patches import Patches, read_patches
from turngate.runtime.transports.oda.server import OdaServer

PROFILES = {"sdk": True, "sdk-minimal": False}
"""Whether each of Oda's profiles has subagents. Neither has Oda's shell and file tools here."""


def serve_oda(config: Path | None, profile: str, patch_files: Sequence[Path]) -> int:
    """Speak Oda's protocol on standard input and output, until `shutdown` or the end of the input."""
    if profile not in PROFILES:
        raise StartupError(f"there is no profile '{profile}'; use {' or '.join(PROFILES)}")
    with contextlib.suppress(ValueError):  # Each stored session keeps one file open.
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    return run_until_done(_serve(load_config(config), PROFILES[profile], read_patches(patch_files)))


async def _serve(config: RuntimeConfig, subagents: bool, patches: Patches) -> int:
    template = AgentSession(
        model=config.default_model,
        tools=[],
        subagents=subagents and not patches.disables_subagents,
        permissions="none",
        system_prompt=os.environ.get("DSH_SYSTEM_PROMPT", "").strip() or DEFAULT_SYSTEM_PROMPT,
        max_steps=config.steps_per_run,
        max_subagent_steps=config.steps_per_run,
    )
    home = os.environ.get("DSH_HOME", "").strip()
    async with runtime_on_stdio(config) as (runtime, output):
        await OdaServer(runtime, output, template, patches, Path(home) if home else None).serve()
    return 0
