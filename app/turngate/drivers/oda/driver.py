"""Finds Oda, writes its profile, and makes its processes."""

import json
import os
from importlib import import_module, resources

from turngate.drivers.base import Driver, Runtime
from turngate.drivers.environment import child_environment, write_private
from turngate.drivers.oda.files import OdaFiles
from turngate.drivers.oda.plugin import PluginRuntime
from turngate.drivers.oda.routes import Routes
from turngate.drivers.oda.session import DEFAULT_SYSTEM_PROMPT
from turngate.drivers.oda.stock import StockRuntime
from turngate.protocol.errors import StartupError
from turngate.rpc.process import Launch
from turngate.settings import Settings

_PROFILE = "sdk-minimal"
_PROVIDERS_PATCH = "providers.patch.yml"


class OdaDriver(Driver):
    """Runs the bundled Oda with Turngate's plugin, or the stock one that `command` names."""

    def __init__(self, name: str, settings: Settings) -> None:
        super().__init__(name, settings)
        self._plugin = self.config.command is None
        self.routes = Routes(self.catalog, self.config.reasoning_effort, self._plugin)
        self._folders = self.folders(None)
        self._dsh_home = self._folders.root / "dsh"
        self.files = OdaFiles(self._dsh_home)

    def usual_command(self) -> list[str]:
        try:
            return [str(import_module("deepseek_harness_runtime").bundled_runtime_path())]
        except (ImportError, FileNotFoundError):
            raise StartupError(
                "Oda is not installed; install Turngate with its `oda` extra, as in: pip install '.[oda]'"
            ) from None

    def check(self) -> None:
        super().check()
        if self.config.builtins:
            problem = "Oda runs only without its shell and file tools"
            raise StartupError(f"runtimes.{self.name}.builtins: {problem}")
        self.check_models_at_start([*self.preset_models(), self.routes.first_model])

    def check_model(self, model: str) -> None:
        self.routes.route(model)

    def runtime(self, owner: str | None) -> Runtime:
        return PluginRuntime(self) if self._plugin else StockRuntime(self)

    async def erase(self, resume: str) -> None:
        await self.files.erase(resume)

    def launch(self) -> Launch:
        """Write the profile, and say how to launch Oda on it."""
        self.check()
        self._folders.create()
        # A plugin can import Oda's modules only from inside a profile's folder.
        profile = self._dsh_home / "profiles" / _PROFILE / "turngate"
        for shipped in (resources.files(__package__) / "profile").iterdir():
            write_private(profile / shipped.name, shipped.read_text(encoding="utf-8"))
        # JSON is YAML with no tags, so no value can become one of Oda's `!!js` expressions.
        # The file names no key, but a provider's address may hold a password.
        key_files = {profile / _PROVIDERS_PATCH: json.dumps(self.routes.patch(), indent=2)}
        patches = ["lockdown.patch.yml", _PROVIDERS_PATCH, *(["plugin.patch.yml"] if self._plugin else [])]
        command = self.command()
        if not any(word.partition("=")[0] == "--profile" for word in command):
            command += ["--profile", _PROFILE]
        command += [word for patch in patches for word in ("--patch", str(profile / patch))]
        compile_cache = os.environ.get("NODE_COMPILE_CACHE") or self._folders.home / ".cache" / "node"
        variables = {
            "NODE_COMPILE_CACHE": os.path.abspath(compile_cache),  # It saves a quarter of each later start.
            "DSH_HOME": str(self._dsh_home),
            "DSH_TELEMETRY_DISABLED": "1",
            "DSH_SYSTEM_PROMPT": DEFAULT_SYSTEM_PROMPT,
            **self.routes.keys(),
        }
        environment = child_environment(self._folders, variables)
        return Launch(command, environment, self._folders.workspace, key_files)
