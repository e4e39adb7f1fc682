"""Checks an `acp` runtime's settings, and makes its places in the pool."""

import asyncio
import importlib.util
from pathlib import Path

from turngate.drivers.acp.files import AgentFiles
from turngate.drivers.acp.profile import PLACEHOLDER, PLACEHOLDERS, load_profile, profile_names
from turngate.drivers.base import Capabilities, Runtime, SessionDriver
from turngate.drivers.confined_folder import ConfinedFolder
from turngate.drivers.environment import find_program
from turngate.drivers.sandbox.bubblewrap import check_sandbox
from turngate.drivers.sandbox.isolation import remove_temporary_folders
from turngate.protocol.errors import StartupError, TurngateError
from turngate.runtime.config import RuntimeConfig
from turngate.runtime.providers.base import ECHO_API, Endpoint
from turngate.settings import Settings

MAX_HOME_BYTES = 16 * 1024 * 1024
"""The size of the `home` folder, which is copied for each process."""


class AcpDriver(SessionDriver):
    def __init__(self, name: str, settings: Settings) -> None:
        super().__init__(name, settings)
        self.files = AgentFiles(self.folders(None).root)
        self._providers = RuntimeConfig(self.catalog.export())

    def check(self) -> None:
        config, setting = self.config, f"runtimes.{self.name}"
        if importlib.util.find_spec("acp") is None:
            raise StartupError("it needs the `acp` extra; in Turngate's folder, run: pip install '.[acp]'")
        profiles, placeholders = ", ".join(profile_names()), ", ".join(PLACEHOLDERS)
        if config.profile not in (None, *profile_names()):
            raise StartupError(f"{setting}.profile: there is no '{config.profile}' (there are {profiles})")
        if config.profile is None and config.command is None:
            raise StartupError(f"set {setting}.profile ({profiles}) or {setting}.command")
        if config.profile is None and not config.builtins:
            why = "only a profile can switch an agent's own tools off"
            raise StartupError(f"set {setting}.builtins = true: {why}")
        for variable, value in self.own_variables().items():
            for name in set(PLACEHOLDER.findall(value)) - set(PLACEHOLDERS):
                problem = f"unknown placeholder '{name}' (there are {placeholders})"
                raise StartupError(f"{setting}.env.{variable}: {problem}")
        if config.home and not config.home.is_dir():
            raise StartupError(f"{setting}.home: {config.home} is not a folder")
        if sum(file.stat().st_size for file in self.home_files()) > MAX_HOME_BYTES:
            advice = "put programs in mounts instead"
            raise StartupError(f"{setting}.home is over {MAX_HOME_BYTES} bytes; {advice}")
        super().check()
        if config.sandboxed:
            check_sandbox(self)
        remove_temporary_folders(self)
        try:
            self.files.erase_spares()
        except OSError as error:
            raise StartupError(f"cannot remove {error.filename}: {error.strerror}") from None

    def check_model(self, model: str) -> None:
        if self.endpoint(model).api == ECHO_API:
            detail = f"{model} belongs to the built-in runtime; choose a provider's model for '{self.name}'"
            raise TurngateError("unknown_model", detail)

    def endpoint(self, model: str) -> Endpoint:
        return self._providers.endpoint(model)

    def usual_command(self) -> list[str]:
        profile = load_profile(self.config.profile, builtins=True)
        advice = f"run `npm install -g {profile.package}`, or set runtimes.{self.name}.command"
        return find_program(profile.command, advice)

    def home_files(self) -> list[Path]:
        return [path for path in self.config.home.rglob("*") if path.is_file()] if self.config.home else []

    def runtime(self, owner: str | None) -> Runtime:
        return self.vacant_runtime(None)

    def vacant_runtime(self, capabilities: Capabilities | None) -> Runtime:
        from turngate.drivers.acp.runtime import AcpRuntime  # It needs the extra, which `check` looks for.

        return AcpRuntime(self, capabilities)

    def workspace(self, session_id: str) -> ConfinedFolder:
        return ConfinedFolder(self.files.workspace(session_id))

    async def erase(self, resume: str) -> None:
        await asyncio.to_thread(self.files.erase, resume)
