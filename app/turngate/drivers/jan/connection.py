"""Routes what one process says to the turns that run in it."""

import logging
import re
from collections.abc import Callable
from typing import Protocol

import msgspec

from turngate.drivers.base import DELTA_TAGS, Capabilities, TurnSink
from turngate.protocol.content import Message
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.rpc.peer import Handler, Peer
from turngate.rpc.process import Launch

log = logging.getLogger(__name__)

_UNREADABLE = f"the runtime sent a frame that is malformed or over the {MAX_MESSAGE_BYTES} byte cap"
_METHOD = re.compile(rb'"method"\s*:\s*"([^"]*)"')
_NEEDED_METHOD = re.compile(rb"item/(?!messages_updated).*|history/changed|turn/completed")
_DELTA_METHODS = {f"item/{tag}": tag for tag in DELTA_TAGS}
_OPEN_BRACE = ord("{")
_SESSION_ID = re.compile(rb'"sessionId"\s*:\s*"([^"]*)"')


class Notification(msgspec.Struct, rename="camel", gc=False):
    """The params of any notification that the gateway reads."""

    session_id: str = ""
    event: msgspec.Raw = msgspec.Raw(b"null")
    messages: list[Message] | None = None
    replace: bool = False
    stop_reason: str = "error"
    error: str | None = None
    retryable: bool = False


class Listener(Protocol):
    sink: TurnSink

    def on_event(self, tag: str, raw: msgspec.Raw) -> None: ...

    def on_completed(self, completion: Notification) -> None: ...

    def on_lost(self, reason: str) -> None: ...

    def fail(self, error: str) -> None: ...


class JanConnection(Handler[Notification]):
    params_type = Notification

    def __init__(self, launch: Launch, rpc_timeout: float) -> None:
        self.workspace = launch.cwd
        self.rpc_timeout = rpc_timeout
        self.capabilities = Capabilities()
        self.on_lost: Callable[[str], None] | None = None
        self._turns: dict[str, Listener] = {}
        self.peer = Peer(launch, self, rpc_timeout)

    def attach(self, session_id: str, turn: Listener) -> None:
        self._turns[session_id] = turn
        self.peer.keep_pinging(True)

    def detach(self, session_id: str) -> None:
        self._turns.pop(session_id, None)
        self.peer.keep_pinging(bool(self._turns))

    def notification(self, method: str, params: Notification) -> None:
        turn = self._turns.get(params.session_id)
        if turn is None:
            return
        if memoryview(params.event)[0] == _OPEN_BRACE:
            if tag := _DELTA_METHODS.get(method):
                turn.sink.event(tag, params.event)
            elif method.startswith("item/"):
                turn.on_event(method.removeprefix("item/"), params.event)
        elif method == "history/changed" and params.messages is not None:
            turn.sink.history(params.messages, params.replace)
        elif method == "turn/completed":
            turn.on_completed(params)

    def unreadable(self, head: bytes) -> None:
        method = _METHOD.search(head)
        if method is not None and not _NEEDED_METHOD.fullmatch(method[1]):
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
                    turn.on_completed(Notification(stop_reason="error"))

    def lost(self, reason: str) -> None:
        if self.on_lost is not None:
            self.on_lost(reason)
        for turn in list(self._turns.values()):
            turn.on_lost(reason)
