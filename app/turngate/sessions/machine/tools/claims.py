"""Which client runs a tool call. No I/O.

A claim on a call that is not `read` is freed only if its holder says that it has not begun.
"""

from collections.abc import Hashable

from turngate.protocol.conversation.transcript import MAY_HAVE_RUN
from turngate.protocol.ids import digest
from turngate.protocol.log_events import RequestAnswer, ToolClaimed, ToolReleased
from turngate.protocol.tools import Answer
from turngate.sessions.machine import records
from turngate.sessions.machine.effects import ReportTiming
from turngate.sessions.machine.records import Call
from turngate.sessions.machine.tools.requests import Requests


class Claims(Requests):
    @property
    def gateway_is_acting(self) -> bool:
        """Whether the gateway itself is running a call that could not be run again."""
        return any(call.source and call.claim and not call.read for call in self.open())

    def claim(self, request_id: str, key: str, holder: Hashable | None, *, operator: bool) -> None:
        """`holder` is the claiming socket, or None over REST."""
        call = self._tool_request(request_id, key, operator)
        if call.claim is None:
            call.claim, call.by_socket = digest(key), True
            self._log.event(ToolClaimed(turn_id=self._turn_id, request_id=request_id))
        call.lapses_at = None
        if holder is None:
            call.by_socket = False
        else:
            self._holders.setdefault(request_id, set()).add(holder)
        self._log.save_state()

    def release(self, request_id: str, key: str, *, operator: bool) -> None:
        if (call := self._tool_request(request_id, key, operator)).claim is not None:
            self._free(call)

    def expire_claim(self, request_id: str) -> None:
        self._expire_claim(self._pending(request_id, "tool"))

    def holder_left(self, holder: Hashable) -> None:
        for holders in self._holders.values():
            holders.discard(holder)
        self.start_grace()

    def start_grace(self, *, again: bool = False) -> None:
        """Start `claim_grace` for the claims whose sockets have all closed."""
        for call in self.open():
            unheld = call.by_socket and not self._holders.get(call.request_id or "")
            if unheld and (again or call.lapses_at is None):
                call.lapses_at = self._log.now() + self._limits.claim_grace
                self._log.save_state()

    def answer(self, request_id: str, answer: Answer, key: str | None, *, operator: bool) -> None:
        call = self._tool_request(request_id, key, operator)
        if key is not None:
            self._log.put(records.ANSWERED + request_id, digest(key))
        self._log.effects.append(ReportTiming("tool", self._log.now() - call.opened_at))
        self._resolve(call, "answered", RequestAnswer(answer.content, answer.is_error, answer.details))
        self._finish(call, answer)

    def assume_claimed(self) -> None:
        """After a restore, any open call may have been claimed and run since the backup."""
        for call in self.open():
            call.claim = call.claim or "unknown"

    def _expire_claim(self, call: Call) -> None:
        if not self._resolve_if_may_have_run(call):
            self._free(call)

    def _free(self, call: Call) -> None:
        call.claim, call.by_socket, call.lapses_at = None, False, None
        self._holders.pop(call.request_id or "", None)
        self._log.event(ToolReleased(turn_id=self._turn_id, request_id=call.request_id or ""))

    def _resolve_if_may_have_run(self, call: Call) -> bool:
        if call.claim is None or call.read:
            return False
        self._resolve(call, "unknown")
        self._finish(call, Answer(MAY_HAVE_RUN, True))
        return True
