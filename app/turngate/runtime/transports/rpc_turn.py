"""A turn as JSON-RPC notifications, and what happens when the client reads them too slowly."""

import asyncio
from collections.abc import Callable, Iterator

import msgspec

from turngate.protocol import events
from turngate.protocol.content import Message
from turngate.protocol.jsonio import encode
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.runtime.agent.outcome import Outcome
from turngate.runtime.agent.session import Engine, Session, new_uuid
from turngate.runtime.agent.turn import Turn
from turngate.runtime.transports.rpc_params import HistoryChanged, TurnCompleted
from turngate.runtime.transports.stdio import Output

STRICT_QUEUE = 1024
"""Unwritten records at which `--strict` aborts the turn, as Jan does."""
STRICT_GRACE = 0.25
"""We write in bursts where Jan writes record by record, so the reader gets this long to take some."""
HISTORY_BATCH_BYTES = MAX_MESSAGE_BYTES // 2


class RpcTurn:
    def __init__(
        self,
        engine: Engine,
        session: Session,
        output: Output,
        *,
        follows_history: bool,
        on_ended: Callable[[], object],
    ) -> None:
        self.id = new_uuid()
        self.follows_history = follows_history
        self._session_id = session.id
        self._strict = engine.strict
        self._output = output
        self._on_ended = on_ended
        self._heads: dict[type[events.Event], bytes] = {}
        self.turn = Turn(engine, session, self)

    def event(self, event: events.Event) -> None:
        head = self._heads.get(type(event)) or self._head(type(event))
        self._output.write(b"%b%b}}\n" % (head, encode(event)))

    def history(self, messages: list[Message], replace: bool) -> None:
        for index, batch in enumerate(_batches(messages)):
            self._notify(
                "history/changed", HistoryChanged(self._session_id, self.id, batch, replace and not index)
            )

    async def pace(self) -> None:
        if not self._strict:
            await self._output.room()
            return
        try:
            while self._output.unwritten_lines > STRICT_QUEUE:
                async with asyncio.timeout(STRICT_GRACE):
                    await self._output.progress()
        except TimeoutError:
            self.turn.abort("RPC output queue overloaded")
            await asyncio.sleep(0)  # where the abort's cancellation lands

    def ended(self, outcome: Outcome) -> None:
        self._on_ended()
        retryable = outcome.retryable and not self._strict
        completed = TurnCompleted(self._session_id, self.id, outcome.stop_reason, outcome.error, retryable)
        self._notify("turn/completed", completed)

    def _head(self, kind: type[events.Event]) -> bytes:
        """Everything before the event is the same for a whole turn, so it is encoded once."""
        params = {"sessionId": self._session_id, "turnId": self.id, "event": None}
        frame = encode({"jsonrpc": "2.0", "method": f"item/{events.tag_of(kind)}", "params": params})
        return self._heads.setdefault(kind, frame.removesuffix(b"null}}"))

    def _notify(self, method: str, params: msgspec.Struct) -> None:
        self._output.write(encode({"jsonrpc": "2.0", "method": method, "params": params}) + b"\n")


def _batches(messages: list[Message]) -> Iterator[list[Message]]:
    """Runs of messages that each fit a line. There is always at least one run."""
    start = size = 0
    for index, message in enumerate(messages if len(messages) > 1 else ()):
        length = len(encode(message))
        if size and size + length > HISTORY_BATCH_BYTES:
            yield messages[start:index]
            start, size = index, 0
        size += length
    yield messages[start:]
