"""One Oda process, with or without the plugin: its handshake, and the routing of its messages to turns."""

import asyncio
import contextlib
import re
from abc import abstractmethod
from collections.abc import Collection
from typing import TYPE_CHECKING

from turngate.drivers.base import Capabilities
from turngate.drivers.oda.routes import PROBE_ROUTE
from turngate.drivers.rpc_runtime import RpcRuntime
from turngate.protocol.errors import StartupError, TurngateError
from turngate.protocol.jsonio import JsonObject
from turngate.rpc.peer import MIN_HANDSHAKE_TIMEOUT, RequestId
from turngate.rpc.process import Launch

if TYPE_CHECKING:
    from turngate.drivers.oda.driver import OdaDriver

CWD = "/"
"""What Oda takes for the working directory. It names the sessions' folder, so it must never change."""

# Any other line only echoes what the driver sent, so nothing is lost if it is too large to read.
_NEEDED_LINE = re.compile(rb'"(?:turngate[./]\w+|assistant/message|tool/result|turn/end|subagent\.finished)"')
_SESSION_IN_HEAD = re.compile(rb'"(?:parentS|s)essionId":"(\w+)')


class OdaTurnListener:
    """Receives the messages of a conversation and its subagents. `agent` is the sender's session id."""

    def on_notification(self, agent: str, method: str, params: JsonObject) -> None: ...

    def on_tool_call(self, request_id: RequestId, params: JsonObject) -> None: ...

    def on_lost(self, reason: str) -> None: ...

    def fail(self, message: str) -> None: ...


class _Probe(OdaTurnListener):
    offered_tools: list[str] | None = None

    def on_notification(self, agent: str, method: str, params: JsonObject) -> None:
        if method == "session.event" and params["event"]["type"] == "request/header":
            self.offered_tools = unexpected_tools(params["event"], ())


def unexpected_tools(event: JsonObject, expected: Collection[str]) -> list[str]:
    """Return the other tools in a `request/header` event, which Oda sends before each model request."""
    return [tool["name"] for tool in event["data"]["header"].get("tools", ()) if tool["name"] not in expected]


class OdaRuntime(RpcRuntime[JsonObject, OdaTurnListener]):
    protocol = "Oda's SDK protocol"
    params_type = JsonObject
    shutdown_method = "shutdown"  # Oda loses a partial answer if its stdin just closes.

    def __init__(self, driver: "OdaDriver") -> None:
        super().__init__(driver)
        self.routes = driver.routes
        self.files = driver.files
        self._driver = driver
        self._became_idle: dict[str, asyncio.Event] = {}
        """For each conversation that `prompt` has made busy."""
        self._running: set[str] = set()

    def prepare(self) -> Launch:
        return self._driver.launch()

    async def initialize(self, route: JsonObject) -> None:
        """Choose the model of the sessions that Oda creates or resumes from now on."""
        await self.peer.handshake("initialize", {"cwd": CWD, **route})

    async def prompt(self, oda_id: str, blocks: list[JsonObject]) -> None:
        """Send a prompt to an idle conversation, and return once Oda has queued it."""
        self._became_idle[oda_id] = asyncio.Event()
        try:
            await self.peer.handshake("session/prompt", {"sessionId": oda_id, "contentBlocks": blocks})
        except Exception:
            self._mark_idle(oda_id)
            raise

    async def until_idle(self, oda_id: str) -> None:
        """Wait until `session.status` says that the last `prompt` is done, or the process is lost."""
        if became_idle := self._became_idle.get(oda_id):
            await became_idle.wait()

    async def handshake(self) -> Capabilities:
        oda_id = self.files.create()
        try:
            await self._verify_lockdown(oda_id)
            capabilities = await self._end_probe(oda_id)
        finally:
            await self.files.erase(oda_id)
        await self.initialize(self.routes.route(self.routes.first_model))
        return capabilities

    @abstractmethod
    async def _end_probe(self, oda_id: str) -> Capabilities:
        """Finish with the session that `_verify_lockdown` opened, and say what this process can do."""

    async def _verify_lockdown(self, oda_id: str) -> None:
        """Run a turn on a route that reaches no model, and raise `StartupError` if it is offered any tool.

        Oda ignores a patch that does not apply, so only such a turn shows that its own tools are gone.
        """
        # The probe is not attached, because Oda loads its modules now and may be too busy to answer a ping.
        probe = self.turns[oda_id] = _Probe()
        await self.initialize(PROBE_ROUTE)
        await self.prompt(oda_id, [{"type": "text", "text": "."}])
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.until_idle(oda_id), max(self.rpc_timeout, MIN_HANDSHAKE_TIMEOUT))
        del self.turns[oda_id]
        self.peer.check_alive()
        if oda_id in self._became_idle:
            raise TurngateError("unavailable", "it never reported its first session as running and then idle")
        if probe.offered_tools is None:
            raise StartupError("Oda did not report which tools it offers the model, so it may not be safe")
        if probe.offered_tools:
            raise StartupError(
                f"Oda offers the model tools of its own ({', '.join(probe.offered_tools)}), which every user "
                "could run; take them out of the profile that `command` names"
            )

    def notification(self, method: str, params: JsonObject) -> None:
        agent = params.get("sessionId") or params.get("childSessionId", "")
        oda_id = _conversation_of(agent)
        if method == "session.event":
            self.files.hold_images(oda_id, params["event"])
        elif method == "session.status" and agent in self._became_idle:
            if params["status"] == "running":
                self._running.add(agent)
            elif agent in self._running:
                self._mark_idle(agent)
        if listener := self.turns.get(oda_id):
            listener.on_notification(agent, method, params)

    def request(self, request_id: RequestId, method: str, params: JsonObject) -> bool:
        listener = (
            self.turns.get(_conversation_of(params["sessionId"])) if method == "turngate/tool" else None
        )
        if listener:
            listener.on_tool_call(request_id, params)
        return listener is not None

    def unreadable(self, head: bytes) -> None:
        session = _SESSION_IN_HEAD.search(head)
        if session and _NEEDED_LINE.search(head) and (listener := self.turns.get(session[1].decode())):
            listener.fail("the runtime sent an event that is too large to read")

    def lost(self, reason: str) -> None:
        super().lost(reason)
        for oda_id in list(self._became_idle):
            self._mark_idle(oda_id)

    def _mark_idle(self, oda_id: str) -> None:
        self._running.discard(oda_id)
        if became_idle := self._became_idle.pop(oda_id, None):
            became_idle.set()
            self.files.sweep(oda_id)


def _conversation_of(agent: str) -> str:
    """The plugin names a subagent's session `<oda_id>.<suffix>`."""
    return agent.partition(".")[0]
