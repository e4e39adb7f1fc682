"""A turn as JSON-RPC notifications, and what happens when the client reads them too slowly."""

import asyncio
from collections.abc import Callable, Iterator

import msgspec

from turngate.protocol import events
from turngate.protocol.conversation.chat_form import to_chat
from turngate.protocol.conversation.messages import Message
from turngate.protocol.conversation.parts import Content
from turngate.protocol.jsonio import JsonObject, encode, encode_line
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.protocol.turn_options import TurnOptions
from turngate.runtime.agent.outcome import TurnOutcome
from turngate.runtime.agent.session import AgentSession, RuntimeContext, new_uuid
from turngate.runtime.transports.jan.engine import NewTurn
from turngate.runtime.transports.jan.rpc_params import HistoryChanged, TurnCompleted
from turngate.runtime.transports.stdio import StdoutWriter

STRICT_QUEUE = 1024
"""Unwritten records at which `--strict` aborts the turn, as Jan does."""
STRICT_GRACE = 0.25
"""How long the reader of a full queue has to read something. Unlike Jan, we write in bursts."""
HISTORY_BATCH_BYTES = MAX_MESSAGE_BYTES // 2
MIN_TURN_SECONDS = 0.05
"""Jan's Python ADK loses a `turn/completed` that arrives before its caller has woken from `turn/start`."""


class RpcTurn:
    def __init__(
        self,
        runtime: RuntimeContext,
        session: AgentSession,
        output: StdoutWriter,
        options: TurnOptions,
        *,
        new_turn: NewTurn,
        follows_history: bool,
        min_seconds: float,
        on_ended: Callable[[], object],
    ) -> None:
        self.id = new_uuid()
        self.follows_history = follows_history
        self.kept_input: Content | None = None
        """The turn's input, if the client has kept it. Sending it back could hold up every session."""
        self._session_id = session.id
        self._strict = runtime.strict
        self._output = output
        self._flow = None if runtime.strict else session.id
        self._on_ended = on_ended
        self._prefixes: dict[type[events.Event], bytes] = {}
        self._loop = asyncio.get_running_loop()
        self._earliest_end = self._loop.time() + min_seconds
        self._unreported: TurnOutcome | None = None
        self.turn = new_turn(runtime, session, self, options)

    def interrupt(self, reason: events.CancelReason) -> None:
        """`turn/completed` has been written when this returns, also if the turn had just ended by itself."""
        self.turn.interrupt(reason)
        self._report_end()

    def event(self, event: events.Event) -> None:
        prefix = self._prefixes.get(type(event)) or self._prefix(type(event))
        self._output.write(b"%b%b}}\n" % (prefix, encode(event)), self._flow)

    def history(self, messages: list[Message], replace: bool) -> None:
        if not replace and len(messages) == 1 and messages[0].content is self.kept_input:
            self.kept_input, rest = None, to_chat(messages[0]) | {"content": ""}
            self._notify("history/changed", HistoryChanged(self._session_id, self.id, [rest], False, True))
            return
        for index, batch in enumerate(_batches([to_chat(message) for message in messages])):
            self._notify(
                "history/changed", HistoryChanged(self._session_id, self.id, batch, replace and not index)
            )

    async def backpressure(self) -> None:
        if not self._strict:
            await self._output.wait_for_flow(self._flow)
            return
        try:
            while self._output.unwritten_lines > STRICT_QUEUE:
                async with asyncio.timeout(STRICT_GRACE):
                    await self._output.wait_for_progress()
        except TimeoutError:
            self.turn.abort("RPC output queue overloaded")
            await asyncio.sleep(0)  # The abort has cancelled this task, which takes effect here.

    def ended(self, outcome: TurnOutcome) -> None:
        self._unreported = outcome
        if (wait := self._earliest_end - self._loop.time()) > 0:
            self._loop.call_later(wait, self._report_end)
        else:
            self._report_end()

    def _report_end(self) -> None:
        outcome, self._unreported = self._unreported, None
        if outcome is None:
            return
        self._on_ended()
        retryable = outcome.retryable and not self._strict
        completed = TurnCompleted(self._session_id, self.id, outcome.stop_reason, outcome.error, retryable)
        self._notify("turn/completed", completed)

    def _prefix(self, kind: type[events.Event]) -> bytes:
        """Everything before the event is the same for a whole turn, so it is encoded once."""
        params = {"sessionId": self._session_id, "turnId": self.id, "event": None}
        frame = encode({"jsonrpc": "2.0", "method": f"item/{events.tag_of(kind)}", "params": params})
        return self._prefixes.setdefault(kind, frame.removesuffix(b"null}}"))

    def _notify(self, method: str, params: msgspec.Struct) -> None:
        self._output.write(encode_line({"jsonrpc": "2.0", "method": method, "params": params}), self._flow)


def _batches(messages: list[JsonObject]) -> Iterator[list[JsonObject]]:
    """Runs of messages that each fit a line. There is always at least one run."""
    start = size = 0
    for index, message in enumerate(messages if len(messages) > 1 else ()):
        length = len(encode(message))
        if size and size + length > HISTORY_BATCH_BYTES:
            yield messages[start:index]
            start, size = index, 0
        size += length
    yield messages[start:]
