"""One process that speaks Jan's RPC: its handshake, and the routing of its notifications to turns."""

import logging
import re
from typing import TYPE_CHECKING

import msgspec

from turngate.drivers.base import DELTA_TAGS, Capabilities, RuntimeSession, SessionSpec
from turngate.drivers.environment import Folders
from turngate.drivers.jan.session import JanSession
from turngate.drivers.jan.turn import JanTurn, Notification
from turngate.drivers.rpc_runtime import RpcRuntime
from turngate.protocol.errors import TurngateError
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.rpc.process import Launch
from turngate.version import __version__

if TYPE_CHECKING:
    from turngate.drivers.jan.driver import JanProtocolDriver

log = logging.getLogger(__name__)

PROTOCOL_VERSION = 1

_DELTA_METHODS = {f"item/{tag}": tag for tag in DELTA_TAGS}
_OPEN_BRACE = ord("{")
_UNREADABLE = f"the runtime sent a frame that is malformed or over the {MAX_MESSAGE_BYTES} byte cap"
_METHOD = re.compile(rb'"method"\s*:\s*"([^"]*)"')
_NEEDED_METHOD = re.compile(rb"item/(?!messages_updated).*|history/changed|turn/completed")
_SESSION_ID = re.compile(rb'"sessionId"\s*:\s*"([^"]*)"')


class _InitializeResult(msgspec.Struct, rename="camel"):
    protocol_version: int
    capabilities: Capabilities = Capabilities()


class JanRuntime(RpcRuntime[Notification, JanTurn]):
    protocol = f"Jan's RPC, version {PROTOCOL_VERSION},"
    params_type = Notification

    def __init__(self, driver: "JanProtocolDriver", folders: Folders) -> None:
        super().__init__(driver)
        self._driver = driver
        self._folders = folders
        self._workspace = folders.workspace
        self._providers = driver.catalog.export()
        """This and `_workspace` are as the process sees them."""

    def prepare(self) -> Launch:
        self._folders.create()
        return self._driver.launch(self._folders, self._workspace, self._providers)

    async def handshake(self) -> Capabilities:
        params = {
            "protocolVersion": PROTOCOL_VERSION,
            "clientInfo": {"name": "turngate", "version": __version__},
            "capabilities": {
                "history": True,
                "checksArguments": True,
                "keepsInput": True,
                "providers": self._providers if self._driver.providers_in_handshake else None,
            },
        }
        result = msgspec.convert(await self.peer.handshake("initialize", params), _InitializeResult)
        if result.protocol_version != PROTOCOL_VERSION:
            raise TurngateError("unsupported", f"it speaks protocol version {result.protocol_version}")
        self.peer.notify("initialized")
        return result.capabilities

    async def open(self, spec: SessionSpec) -> RuntimeSession:
        session = JanSession(self)
        await session.open(spec)
        return session

    def notification(self, method: str, params: Notification) -> None:
        turn = self.turns.get(params.session_id)
        if turn is None:
            return
        if memoryview(params.event)[0] == _OPEN_BRACE:
            if tag := _DELTA_METHODS.get(method):
                turn.sink.event(tag, params.event)
            elif method.startswith("item/"):
                turn.on_event(method.removeprefix("item/"), params.event)
        elif method == "history/changed" and params.messages is not None:
            turn.on_history(params.messages, params.replace, params.omits_input)
        elif method == "turn/completed":
            turn.on_completed(params)

    def unreadable(self, head: bytes) -> None:
        """Fail the turn that has lost a message, or every turn if the line does not say which."""
        method = _METHOD.search(head)
        if method is not None and not _NEEDED_METHOD.fullmatch(method[1]):
            return
        log.warning("%s (process %d)", _UNREADABLE, self.pid)
        # Only the part before the event is searched, because text in an event may look like a session id.
        # Jan sorts its keys, so its id comes after the event and is not found.
        named = _SESSION_ID.search(head.partition(b'"event"')[0])
        if named is not None:
            session_ids = [named[1].decode()]
        elif method is not None or len(self.turns) == 1:
            session_ids = list(self.turns)
        else:
            return
        for session_id in session_ids:
            if turn := self.turns.get(session_id):
                turn.fail(_UNREADABLE)
                if method is not None and method[1] == b"turn/completed" and len(session_ids) == 1:
                    turn.on_completed(Notification(stop_reason="error"))
