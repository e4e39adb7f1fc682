"""Finds Oda, writes its profile, and makes its processes."""

import json
from importlib import import_module, resources

from turngate.drivers.base import Driver, Runtime
from turngate.drivers.environment import child_environment, find_program, write_private
from turngate.drivers.oda.files import OdaFiles
from turngate.drivers.oda.plugin import PluginRuntime
from turngate.drivers.oda.routes import Routes
from turngate.drivers.oda.session import DEFAULT_SYSTEM_PROMPT
from turngate.drivers.oda.stock import StockRuntime
from turngate.protocol.errors import StartupError, TurngateError
from turngate.rpc.process import Launch
from turngate.settings import Catalog, Settings

_PROFILE = "sdk-minimal"
_PROVIDERS_PATCH = "providers.patch.yml"


class OdaDriver(Driver):
    """Runs the bundled Oda with Turngate's plugin, or the stock one that `command` names."""

    def __init__(self, name: str, settings: Settings) -> None:
        super().__init__(name, settings)
        self._plugin = self.config.command is None
        self._routes = Routes(Catalog(settings), self.config.reasoning_effort, self._plugin)
        self._folders = self.folders(None)
        self._dsh_home = self._folders.root / "dsh"
        self._files = OdaFiles(self._dsh_home)

    def check(self) -> None:
        self._command()
        if self.config.builtins:
            raise StartupError(
                f"runtimes.{self.name}.builtins: Oda runs only without its shell and file tools"
            )
        try:
            for model in (*self.preset_models(), self._routes.first_model):
                self._routes.route(model)
        except TurngateError as error:
            raise StartupError(error.detail) from None

    def runtime(self, owner: str | None) -> Runtime:
        kind = PluginRuntime if self._plugin else StockRuntime
        return kind(self._prepare, self.settings, self._routes, self._files)

    async def erase(self, resume: str) -> None:
        await self._files.erase(resume)

    def _command(self) -> list[str]:
        if self.config.command is not None:
            command = find_program(
                self.config.command, f"install it, or correct runtimes.{self.name}.command"
            )
            names_profile = any(word.partition("=")[0] == "--profile" for word in command)
            return command if names_profile else [*command, "--profile", _PROFILE]
        try:
            program = import_module("deepseek_harness_runtime").bundled_runtime_path()
        except (ImportError, FileNotFoundError):
            raise StartupError(
                "Oda is not installed; install Turngate with its `oda` extra, as in: pip install '.[oda]'"
            ) from None
        return [str(program), "--profile", _PROFILE]

    def _prepare(self) -> Launch:
        self.check()
        self._folders.create()
        # A plugin can import Oda's modules only from inside a profile's folder.
        profile = self._dsh_home / "profiles" / _PROFILE / "turngate"
        for shipped in (resources.files(__package__) / "profile").iterdir():
            write_private(profile / shipped.name, shipped.read_text(encoding="utf-8"))
        # JSON is YAML with no tags, so no value can become one of Oda's `!!js` expressions.
        # The file names no key, but a provider's address may hold a password.
        key_files = {profile / _PROVIDERS_PATCH: json.dumps(self._routes.patch(), indent=2)}
        patches = ["lockdown.patch.yml", _PROVIDERS_PATCH, *(["plugin.patch.yml"] if self._plugin else [])]
        arguments = [word for patch in patches for word in ("--patch", str(profile / patch))]
        variables = {
            "DSH_HOME": str(self._dsh_home),
            "DSH_TELEMETRY_DISABLED": "1",
            "DSH_SYSTEM_PROMPT": DEFAULT_SYSTEM_PROMPT,
            **self._routes.keys(),
        }
        environment = child_environment(self._folders, variables)
        return Launch([*self._command(), *arguments], environment, self._folders.workspace, key_files)
