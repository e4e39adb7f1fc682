"""How the processes of a `builtin` or `jan` runtime are launched."""

import asyncio
import os
import re
import site
import sys
from abc import abstractmethod
from pathlib import Path

from turngate.drivers.base import Driver, Runtime, check_provider
from turngate.drivers.confined_folder import ConfinedFolder
from turngate.drivers.environment import Folders, child_environment, find_program, python_variables
from turngate.drivers.jan.home import CONFIG_PATH, config_text, project_file, write_project
from turngate.drivers.jan.runtime import JanRuntime
from turngate.protocol.models.provider_config import ProviderSet
from turngate.rpc.process import Launch

_QUIET = {"JAN_CLI_NO_UPDATE_CHECK": "1", "JAN_AGENT_ENABLE_TELEMETRY": "0", "OTEL_SDK_DISABLED": "true"}
_NOT_FOR_JAN = {"context_window", "extra_body", "max_attempts", "max_output_tokens", "stream_timeout"}


class JanProtocolDriver(Driver):
    """For any program that speaks Jan's RPC. The sandbox is imported late, as its HTTP library is slow."""

    providers_in_handshake = False

    @abstractmethod
    def launch(self, folders: Folders, cwd: Path, providers: ProviderSet) -> Launch:
        """Write a process's settings. `cwd` and `providers` are as the process will see them."""

    def program_folders(self) -> list[Path]:
        """The folders that the program needs to read in a sandbox, besides its own."""
        return []

    def check(self) -> None:
        super().check()
        if self.config.sandboxed:
            from turngate.drivers.sandbox.bubblewrap import check_sandbox
            from turngate.drivers.sandbox.isolation import remove_temporary_folders

            check_sandbox(self)
            remove_temporary_folders(self)
        self.check_models_at_start(self.preset_models())

    def runtime(self, owner: str | None) -> Runtime:
        if self.config.sandboxed:
            from turngate.drivers.jan.sandboxed import SandboxedJanRuntime

            return SandboxedJanRuntime(self, self.folders(owner))
        return JanRuntime(self, self.folders(owner))

    async def erase(self, resume: str) -> None:
        """Takes the name of an owner's folders, which are all that these runtimes keep."""
        if re.fullmatch(r"owners/[0-9a-f]+", resume):
            await asyncio.to_thread(ConfinedFolder(self.folders(None).root / resume).remove)


class BuiltinDriver(JanProtocolDriver):
    providers_in_handshake = True  # So no file ever holds a key.

    def usual_command(self) -> list[str]:
        return [sys.executable, "-P", "-m", "turngate.runtime", "--no-config"]

    def launch(self, folders: Folders, cwd: Path, providers: ProviderSet) -> Launch:
        return Launch(self.command(), child_environment(folders, python_variables()), cwd)

    def program_folders(self) -> list[Path]:
        """Where this package and its libraries may be, besides the interpreter's own environment."""
        search_path = python_variables().get("PYTHONPATH", "").split(os.pathsep)
        libraries = map(Path, filter(None, [*search_path, site.getusersitepackages()]))
        return [folder for folder in (Path(__file__).parents[2], *libraries) if folder.is_dir()]


class JanDriver(JanProtocolDriver):
    def usual_command(self) -> list[str]:
        program = os.environ.get("JAN_BIN", "").strip() or "jan"
        advice = f"install Jan's agent CLI, or name it in JAN_BIN or runtimes.{self.name}.command"
        return find_program([program, "cli", "agent", "rpc"], advice)

    def launch(self, folders: Folders, cwd: Path, providers: ProviderSet) -> Launch:
        """Jan takes a provider's key only from its `config.toml`. In a sandbox, that key is the proxy's."""
        config, environment = config_text(self.catalog, providers), child_environment(folders, _QUIET)
        if not self.config.sandboxed:
            write_project(folders, self.config.builtins)
            return Launch(self.command(), environment, cwd, key_files={folders.home / CONFIG_PATH: config})
        # Jan's shell may have left links in its home, which must not lead these files elsewhere.
        for path, text in (project_file(cwd, self.config.builtins), (CONFIG_PATH, config)):
            ConfinedFolder(folders.home).restore(path, text.encode())
        return Launch(self.command(), environment, cwd)

    def check_model(self, model: str) -> None:
        name = model.partition("/")[0]
        if provider := self.settings.providers.get(name):
            check_provider("Jan", name, provider, _NOT_FOR_JAN)
