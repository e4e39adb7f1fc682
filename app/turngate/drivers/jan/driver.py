"""How the processes of a `builtin` or `jan` runtime are launched."""

import asyncio
import os
import re
import site
import sys
from functools import partial
from pathlib import Path

from turngate.drivers.base import Driver, Runtime
from turngate.drivers.confined_folder import ConfinedFolder
from turngate.drivers.environment import Folders, child_environment, find_program, python_variables
from turngate.drivers.jan.home import config_file, write_project
from turngate.drivers.jan.runtime import JanRuntime
from turngate.protocol.errors import StartupError, TurngateError
from turngate.rpc.process import Launch
from turngate.settings import Catalog

_QUIET = {"JAN_CLI_NO_UPDATE_CHECK": "1", "JAN_AGENT_ENABLE_TELEMETRY": "0", "OTEL_SDK_DISABLED": "true"}
_NOT_FOR_JAN = {"context_window", "extra_body", "max_attempts", "max_output_tokens", "stream_timeout"}


class _JanProtocolDriver(Driver):
    """The sandbox is imported only where it is used, because its HTTP library is slow to load."""

    async def erase(self, resume: str) -> None:
        """Takes the name of an owner's folders, which are all that these runtimes keep."""
        if re.fullmatch(r"owners/[0-9a-f]+", resume):
            await asyncio.to_thread(ConfinedFolder(self.folders(None).root / resume).remove)

    def check(self) -> None:
        if self.config.sandboxed:
            from turngate.drivers.enclosure import remove_temporary_folders
            from turngate.drivers.sandbox.bubblewrap import check_sandbox

            check_sandbox(self.name, self.settings)
            remove_temporary_folders(self.name, self.settings)


class BuiltinDriver(_JanProtocolDriver):
    """The built-in runtime gets its providers in the handshake, so no file ever holds a key."""

    def check(self) -> None:
        self._command()
        super().check()

    def runtime(self, owner: str | None) -> Runtime:
        prepare = partial(self._prepare, folders := self.folders(owner))
        if self.config.sandboxed:
            from turngate.drivers.jan.sandboxed import SandboxedJanRuntime, proxied_providers

            providers = proxied_providers(self.settings)
            return SandboxedJanRuntime(
                self.name, self.settings, folders, prepare, _python_folders(), providers
            )
        return JanRuntime(prepare, self.settings, self.config.builtins, Catalog(self.settings).export())

    def _prepare(self, folders: Folders) -> Launch:
        folders.create()
        return Launch(self._command(), child_environment(folders, python_variables()), folders.workspace)

    def _command(self) -> list[str]:
        command = self.config.command or [sys.executable, "-P", "-m", "turngate.runtime", "--no-config"]
        return find_program(command, f"install it, or correct runtimes.{self.name}.command")


class JanDriver(_JanProtocolDriver):
    def check(self) -> None:
        self._command()
        super().check()
        try:
            for model in self.preset_models():
                self._check_model(model)
        except TurngateError as error:
            raise StartupError(error.detail) from None

    def runtime(self, owner: str | None) -> Runtime:
        folders = self.folders(owner)
        if self.config.sandboxed:
            from turngate.drivers.jan.sandboxed import SandboxedJanRuntime, write_home

            def prepare_sandboxed() -> Launch:
                write_home(folders, self.settings, self.config.builtins)
                return Launch(self._command(), child_environment(folders, _QUIET), folders.workspace)

            return SandboxedJanRuntime(
                self.name, self.settings, folders, prepare_sandboxed, [], None, self._check_model
            )
        prepare = partial(self._prepare, folders)
        return JanRuntime(prepare, self.settings, self.config.builtins, check_model=self._check_model)

    def _prepare(self, folders: Folders) -> Launch:
        folders.create()
        write_project(folders, self.config.builtins)
        environment = child_environment(folders, _QUIET)
        return Launch(self._command(), environment, folders.workspace, config_file(folders, self.settings))

    def _command(self) -> list[str]:
        setting = f"runtimes.{self.name}.command"
        if self.config.command is not None:
            return find_program(self.config.command, f"install it, or correct {setting}")
        program = os.environ.get("JAN_BIN", "").strip() or "jan"
        advice = f"install Jan's agent CLI, or name it in JAN_BIN or {setting}"
        return find_program([program, "cli", "agent", "rpc"], advice)

    def _check_model(self, model: str) -> None:
        """Refuse a model whose provider has a limit that Jan would ignore."""
        name = model.partition("/")[0]
        provider = self.settings.providers.get(name)
        if provider and (ignored := provider.unsupported(_NOT_FOR_JAN)):
            named = ", ".join(f"providers.{name}.{key}" for key in ignored)
            raise TurngateError(
                "unsupported", f"Jan cannot apply {named}; remove that, or give Jan a provider without it"
            )


def _python_folders() -> list[Path]:
    """Where this package and its libraries may be, besides the interpreter's own environment."""
    search_path = python_variables().get("PYTHONPATH", "").split(os.pathsep)
    folders = [
        Path(__file__).parents[2],
        *map(Path, filter(None, [*search_path, site.getusersitepackages()])),
    ]
    return [folder for folder in folders if folder.is_dir()]
