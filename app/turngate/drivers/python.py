"""The driver of a `python` runtime: the operator's own agent, in the host of `turngate.agent`."""

import logging
import sys
from dataclasses import replace
from pathlib import Path

import msgspec

from turngate.drivers.base import Runtime
from turngate.drivers.environment import Folders, child_environment, python_variables
from turngate.drivers.jan.driver import JanProtocolDriver
from turngate.drivers.jan.runtime import JanRuntime
from turngate.protocol.errors import StartupError
from turngate.protocol.models.provider_config import ProviderSet
from turngate.protocol.utils.log_records import RECORD_MARK, LogRecord
from turngate.protocol.utils.redact import hide_keys
from turngate.rpc.process import Launch
from turngate.settings.values import worth_hiding

logger = logging.getLogger(__name__)

BLOCKED_AFTER = 5.0
"""Seconds for which an agent may block its event loop before the log shows where."""
MAX_OUTPUT_CHARACTERS = 16 * 1024
"""The most of an agent's printed output in one log record. A flood is cut to this for each read."""
MAX_UNFINISHED_LINE_BYTES = 512 * 1024


class PythonDriver(JanProtocolDriver):
    def usual_command(self) -> list[str]:
        return [sys.executable, "-P", "-m", "turngate.agent"]

    def check(self) -> None:
        super().check()
        if self.config.folder and not self.config.folder.is_dir():
            raise StartupError(f"runtimes.{self.name}.folder: {self.config.folder} is not a folder")

    @property
    def required(self) -> bool:
        """The agent's code changes often, and a fault in it must not take other runtimes down."""
        return len(self.settings.runtimes) == 1

    def runtime(self, owner: str | None) -> Runtime:
        return _PythonRuntime(self, self.folders(owner))

    def launch(self, folders: Folders, cwd: Path, providers: ProviderSet) -> Launch:
        blocked_after = min(BLOCKED_AFTER, self.settings.limits.rpc_timeout / 2)
        deps = [f"--deps={self.config.deps}"] if self.config.deps else []
        command = [*self.command(), str(self.config.agent), *deps, f"--blocked-after={blocked_after}"]
        environment = child_environment(folders, python_variables() | self.own_variables())
        return Launch(command, environment, (self.config.folder or Path()).absolute())


class _PythonRuntime(JanRuntime):
    def __init__(self, driver: PythonDriver, folders: Folders) -> None:
        super().__init__(driver, folders)
        self._output = _StderrLog(driver.name, worth_hiding(driver.own_variables().values()))

    def prepare(self) -> Launch:
        return replace(super().prepare(), on_stderr=self._output.feed)

    def describe_failed_start(self, launch: Launch, error: Exception) -> str:
        """The host's standard error is in the log already."""
        return self._output.fatal or f"the agent did not finish loading: {error}; see its output in the log"

    async def stop(self) -> None:
        try:
            await super().stop()
        finally:
            self._output.feed(b"\n")


class _StderrLog:
    """Logs what the host writes to standard error: its own records, and whatever the agent prints."""

    def __init__(self, runtime: str, secrets: list[str]) -> None:
        self.fatal: str | None = None
        """Why the agent could not be loaded."""
        self._runtime = runtime
        self._secrets = secrets
        self._unfinished = b""

    def feed(self, chunk: bytes) -> None:
        lines, _, self._unfinished = (self._unfinished + chunk).rpartition(b"\n")
        self._unfinished = self._unfinished[-MAX_UNFINISHED_LINE_BYTES:]
        printed, *marked = lines.split(RECORD_MARK)
        self._log_printed(printed)
        for piece in marked:
            line, _, printed = piece.partition(b"\n")
            try:
                self._log(msgspec.json.decode(line, type=LogRecord))
            except (msgspec.DecodeError, UnicodeError):
                printed = piece
            self._log_printed(printed)

    def _log_printed(self, printed: bytes) -> None:
        if text := hide_keys(printed.decode(errors="replace"), self._secrets).strip():
            tail = text[-MAX_OUTPUT_CHARACTERS:]
            self._log(LogRecord(logging.WARNING, "the agent's process printed:", tail))

    def _log(self, sent: LogRecord) -> None:
        message = hide_keys(sent.message, self._secrets)
        if sent.level == logging.CRITICAL:
            self.fatal = message
        level = min(sent.level, logging.ERROR)
        if logger.isEnabledFor(level):
            facts = {"runtime": self._runtime, "session_id": sent.session_id}
            record = logger.makeRecord(logger.name, level, "", 0, "%s", (message,), None, extra=facts)
            # Every formatter shows this text below the message, as it does a traceback of this process.
            record.exc_text = sent.traceback and hide_keys(sent.traceback, self._secrets)
            logger.handle(record)
