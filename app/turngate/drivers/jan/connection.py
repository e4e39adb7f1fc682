"""Routes what one process says to the turns that run in it."""

import logging
import re
from collections.abc import Callable
from typing import Protocol

import msgspec

from turngate.drivers.base import Capabilities, Lane
from turngate.protocol.content import Message
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.rpc.peer import Handler, Peer
from turngate.rpc.process import Launch

log = logging.getLogger(__name__)

_UNREADABLE = f"the runtime sent a frame that is malformed or over the {MAX_MESSAGE_BYTES} byte cap"
_METHOD = re.compile(rb'"method"\s*:\s*"([^"]*)"')
_SESSION_ID = re.compile(rb'"sessionId"\s*:\s*"([^"]*)"')


class Completion(msgspec.Struct, rename="camel"):
    session_id: str
    stop_reason: str
    error: str | None = None
    retryable: bool = False


class Listener(Protocol):
    def on_event(self, tag: str, raw: msgspec.Raw) -> Lane | None: ...

    def on_history(self, messages: list[Message], replace: bool) -> None: ...

    def on_completed(self, completion: Completion) -> None: ...

    def on_lost(self, reason: str) -> None: ...

    def fail(self, error: str) -> None: ...


class _HistoryChange(msgspec.Struct, rename="camel"):
    session_id: str
    messages: list[Message]
    replace: bool = False


class _ItemParams(msgspec.Struct, rename="camel", gc=False):
    session_id: str
    event: msgspec.Raw


class _Item(msgspec.Struct, gc=False):
    method: str = ""
    params: _ItemParams | None = None


_decode_item = msgspec.json.Decoder(_Item).decode
_decode_history_change = msgspec.json.Decoder(_HistoryChange).decode
_decode_completion = msgspec.json.Decoder(Completion).decode
_OPEN_BRACE = ord("{")


class JanConnection(Handler):
    def __init__(self, launch: Launch, rpc_timeout: float) -> None:
        self.workspace = launch.cwd
        self.rpc_timeout = rpc_timeout
        self.capabilities = Capabilities()
        self.on_lost: Callable[[str], None] | None = None
        self._turns: dict[str, Listener] = {}
        self._lanes: dict[str, dict[str, Lane]] = {}
        """By method, and then by session."""
        self.peer = Peer(launch, self, rpc_timeout)

    def attach(self, session_id: str, turn: Listener) -> None:
        self._turns[session_id] = turn
        self.peer.watch(True)

    def detach(self, session_id: str) -> None:
        self._turns.pop(session_id, None)
        self.drop_lanes(session_id)
        self.peer.watch(bool(self._turns))

    def drop_lanes(self, session_id: str) -> None:
        for lanes in self._lanes.values():
            lanes.pop(session_id, None)

    def shortcut(self, line: bytes) -> bool:
        try:
            item = _decode_item(line)
        except msgspec.DecodeError:
            return False
        method, params = item.method, item.params
        if params is None or memoryview(params.event)[0] != _OPEN_BRACE:
            return False
        lanes = self._lanes.get(method)
        if lanes is not None and (lane := lanes.get(params.session_id)) is not None:
            lane.add(params.event)
        elif not method.startswith("item/"):
            return False
        elif (turn := self._turns.get(params.session_id)) and (
            lane := turn.on_event(method[5:], params.event)
        ):
            self._lanes.setdefault(method, {})[params.session_id] = lane
        return True

    def notification(self, method: str, params: msgspec.Raw) -> None:
        if method == "history/changed":
            change = _decode_history_change(params)
            if turn := self._turns.get(change.session_id):
                turn.on_history(change.messages, change.replace)
        elif method == "turn/completed":
            completion = _decode_completion(params)
            if turn := self._turns.get(completion.session_id):
                turn.on_completed(completion)

    def unreadable(self, head: bytes) -> None:
        method = _METHOD.search(head)
        if method is not None and method[1] == b"item/messages_updated":
            return
        log.warning("%s (process %d)", _UNREADABLE, self.peer.process.pid)
        # Jan sorts its keys, so the id may lie past the head; and text inside the event may imitate one.
        named = _SESSION_ID.search(head.partition(b'"event"')[0])
        if named is not None:
            suspects = [named[1].decode()]
        elif method is not None or len(self._turns) == 1:
            suspects = list(self._turns)
        else:
            return
        for session_id in suspects:
            if turn := self._turns.get(session_id):
                turn.fail(_UNREADABLE)
                if method is not None and method[1] == b"turn/completed" and len(suspects) == 1:
                    turn.on_completed(Completion(session_id, "error"))

    def lost(self, reason: str) -> None:
        if self.on_lost is not None:
            self.on_lost(reason)
        for turn in list(self._turns.values()):
            turn.on_lost(reason)
