"""How the processes of a `jan` or `builtin` runtime are launched."""

import os
import site
import sys

from turngate.drivers.base import Driver, Runtime
from turngate.drivers.environment import Folders, child_environment, find_program
from turngate.drivers.jan.home import write_home
from turngate.drivers.jan.runtime import JanRuntime
from turngate.rpc.process import Launch
from turngate.settings import Settings

_QUIET = {"JAN_CLI_NO_UPDATE_CHECK": "1", "JAN_AGENT_ENABLE_TELEMETRY": "0", "OTEL_SDK_DISABLED": "true"}


class JanDriver(Driver):
    def __init__(self, name: str, settings: Settings) -> None:
        self._name = name
        self._settings = settings
        self._config = settings.runtimes[name]

    def check(self) -> None:
        self._command()

    def runtime(self, owner: str | None) -> Runtime:
        folders = Folders.of(self._settings.data_dir, self._name, owner if self._config.builtins else None)
        return JanRuntime(lambda: self._prepare(folders), self._config.builtins, self._settings)

    def _prepare(self, folders: Folders) -> Launch:
        command = self._command()
        folders.create()
        write_home(folders, self._config, self._settings)
        extra = _QUIET if self._config.kind == "jan" else _python_environment()
        return Launch(command, child_environment(folders, extra), folders.workspace)

    def _command(self) -> list[str]:
        setting = f"runtimes.{self._name}.command"
        if self._config.command is not None:
            return find_program(self._config.command, f"install it, or correct {setting}")
        if self._config.kind == "jan":
            program = os.environ.get("JAN_BIN", "").strip() or "jan"
            advice = f"install Jan's agent CLI, or name it in JAN_BIN or {setting}"
            return find_program([program, "cli", "agent", "rpc"], advice)
        return find_program([sys.executable, "-P", "-m", "turngate.runtime"], f"set {setting}")


def _python_environment() -> dict[str, str]:
    """What lets Python find this package from another home and another folder."""
    found = {}
    if search_path := os.environ.get("PYTHONPATH"):
        found["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, search_path.split(os.pathsep)))
    if site.ENABLE_USER_SITE:
        found["PYTHONUSERBASE"] = site.getuserbase()
    return found
