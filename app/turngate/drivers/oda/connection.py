"""The connection to one Oda process, which hands each message to the turn that it belongs to."""

import re
from collections.abc import Callable

from turngate.drivers.oda.files import SessionFiles
from turngate.protocol.jsonio import JsonObject
from turngate.rpc.peer import Handler, Peer, RequestId
from turngate.rpc.process import Launch

# Any other line may be dropped at no loss: it echoes what the driver sent.
_NEEDED_LINE = re.compile(rb'"(?:turngate[./]\w+|assistant/message|tool/result|turn/end|subagent\.finished)"')
_SESSION_IN_HEAD = re.compile(rb'"(?:parentS|s)essionId":"(\w+)')


class Listener:
    """Hears a conversation and its subagents, and by default ignores them. `agent` is one's session id."""

    def notified(self, agent: str, method: str, params: JsonObject) -> None: ...

    def asked(self, request_id: RequestId, params: JsonObject) -> None: ...

    def fail(self, message: str) -> None: ...

    def lost(self, reason: str) -> None: ...


class OdaConnection(Handler[JsonObject]):
    params_type = dict

    def __init__(
        self, launch: Launch, files: SessionFiles, rpc_timeout: float, on_lost: Callable[[str], None]
    ) -> None:
        self.files = files
        self._on_lost = on_lost
        self._listeners: dict[str, Listener] = {}
        self.peer = Peer(launch, self, rpc_timeout)

    def attach(self, token: str, listener: Listener) -> None:
        self._listeners[token] = listener
        self.peer.keep_pinging(True)

    def detach(self, token: str) -> None:
        self._listeners.pop(token, None)
        self.peer.keep_pinging(bool(self._listeners))

    def notification(self, method: str, params: JsonObject) -> None:
        agent = params.get("sessionId") or params.get("childSessionId", "")
        token = _token_of(agent)
        if method == "session.event":
            self.files.hold_images(token, params["event"])
        if listener := self._listeners.get(token):
            listener.notified(agent, method, params)

    def request(self, request_id: RequestId, method: str, params: JsonObject) -> bool:
        listener = self._listeners.get(_token_of(params["sessionId"])) if method == "turngate/tool" else None
        if listener:
            listener.asked(request_id, params)
        return listener is not None

    def unreadable(self, head: bytes) -> None:
        session = _SESSION_IN_HEAD.search(head)
        if session and _NEEDED_LINE.search(head) and (listener := self._listeners.get(session[1].decode())):
            listener.fail("the runtime sent an event that is too large to read")

    def lost(self, reason: str) -> None:
        listeners, self._listeners = self._listeners, {}
        self._on_lost(reason)
        for listener in listeners.values():
            listener.lost(reason)


def _token_of(agent: str) -> str:
    """The plugin names a subagent's session `<token>.<suffix>`."""
    return agent.partition(".")[0]
