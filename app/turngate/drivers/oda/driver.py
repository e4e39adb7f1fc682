"""Finds Oda, writes its profile, and makes its processes."""

import json
from importlib import import_module, resources

from turngate.drivers.base import Driver, Runtime
from turngate.drivers.environment import Folders, child_environment, find_program, write_private
from turngate.drivers.oda.files import SessionFiles
from turngate.drivers.oda.routes import REASONING_EFFORTS, Routes
from turngate.drivers.oda.runtime import OdaRuntime
from turngate.drivers.oda.session import DEFAULT_SYSTEM_PROMPT
from turngate.protocol.errors import StartupError
from turngate.rpc.process import Launch
from turngate.settings import DEMO_MODEL, Catalog, Settings

_PROFILE = "sdk-minimal"
_PROVIDERS_PATCH = "providers.patch.yml"


class OdaDriver(Driver):
    """Runs the bundled Oda with Turngate's plugin, or the stock one that `command` names."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._name = name
        self._config = settings.runtimes[name]
        self._plugin = self._config.command is None
        self._settings = settings
        catalog = Catalog(settings)
        self._defaults_to_demo = catalog.default_model == DEMO_MODEL and name == next(iter(settings.runtimes))
        self._routes = Routes(catalog, self._config.reasoning_effort)
        self._folders = Folders.of(settings.data_dir, name)
        self._dsh_home = self._folders.root / "dsh"
        self._files = SessionFiles(self._dsh_home)

    def check(self) -> None:
        self._command()
        section = f"runtimes.{self._name}"
        if self._config.builtins:
            raise StartupError(f"{section}.builtins: Oda runs only without its shell and file tools")
        if self._config.reasoning_effort not in (None, *REASONING_EFFORTS):
            raise StartupError(f"{section}.reasoning_effort must be one of {', '.join(REASONING_EFFORTS)}")
        if self._defaults_to_demo or self._routes.first_model == DEMO_MODEL:
            raise StartupError(
                f'Oda cannot serve {DEMO_MODEL}; declare a provider and set model = "provider/model"'
            )

    def runtime(self, owner: str | None) -> Runtime:
        return OdaRuntime(self._prepare, self._routes, self._files, self._settings, self._plugin)

    async def erase(self, resume: str) -> None:
        await self._files.erase(resume)

    def _command(self) -> list[str]:
        if self._config.command is not None:
            command = find_program(self._config.command, f"mend runtimes.{self._name}.command")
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
        write_private(profile / _PROVIDERS_PATCH, json.dumps(self._routes.patch(), indent=2))
        patches = ["lockdown.patch.yml", _PROVIDERS_PATCH, *(["plugin.patch.yml"] if self._plugin else [])]
        arguments = [word for patch in patches for word in ("--patch", str(profile / patch))]
        variables = {
            "DSH_HOME": str(self._dsh_home),
            "DSH_TELEMETRY_DISABLED": "1",
            "DSH_SYSTEM_PROMPT": DEFAULT_SYSTEM_PROMPT,
            **self._routes.keys(),
        }
        environment = child_environment(self._folders, variables)
        return Launch([*self._command(), *arguments], environment, self._folders.workspace)
