"""What a process wrote before it failed, made fit for the operator to read."""

import logging

from turngate.protocol.redact import hide_keys
from turngate.rpc.process import Process
from turngate.settings import Settings

log = logging.getLogger(__name__)

_QUOTED = 400
_LOGGED = 4000


class StderrTail:
    def __init__(self, settings: Settings) -> None:
        providers = settings.providers.values()
        self._keys = [provider.api_key.get_secret_value() for provider in providers if provider.api_key]

    def explain(self, error: Exception, process: Process) -> str:
        """Why a process did not start, on one line."""
        cause, said = self._quote(str(error), _QUOTED), self._quote(process.stderr_tail, _QUOTED)
        return f"{cause} (its stderr ends: {said})" if said else cause

    def log(self, process: Process) -> None:
        """For debugging only, because a process that has run turns may quote a conversation as it dies."""
        if said := self._quote(process.stderr_tail, _LOGGED):
            log.debug("the stderr of lost process %d ends: %s", process.pid, said)

    def _quote(self, text: str, length: int) -> str:
        return " ".join(hide_keys(text, self._keys).split())[-length:]
