"""The bundled Oda with Turngate's plugin, which is in `profile/` and adds the `turngate/...` methods."""

import contextlib
import logging
from collections.abc import Sequence
from typing import Any

from turngate.drivers.base import Capabilities, RuntimeSession, SessionSpec, TurnSink
from turngate.drivers.oda.plugin_turn import PluginTurn
from turngate.drivers.oda.runtime import OdaRuntime
from turngate.drivers.oda.session import DEFAULT_SYSTEM_PROMPT, OdaRuntimeSession, refusal
from turngate.protocol.conversation.parts import Content
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.tools import Answer, Tool
from turngate.protocol.turn_options import NO_OPTIONS, TurnOptions
from turngate.rpc.peer import Failure, RpcError

logger = logging.getLogger(__name__)


class PluginRuntime(OdaRuntime):
    async def _end_probe(self, oda_id: str) -> Capabilities:
        await self.peer.request("turngate/close", {"sessionId": oda_id})
        return Capabilities(concurrent_turns=True, resume=True, ephemeral=False, live_tools=True)

    async def open(self, spec: SessionSpec) -> RuntimeSession:
        session = PluginSession(self, spec)
        await session.open()
        return session


class PluginSession(OdaRuntimeSession[PluginRuntime, PluginTurn]):
    def __init__(self, runtime: PluginRuntime, spec: SessionSpec) -> None:
        super().__init__(runtime, spec)
        self._tools = spec.tools

    async def set_model(self, model: str) -> None:
        route = self._runtime.routes.route(model)
        await self._change("turngate/model", route=route)
        self._route = route

    async def set_tools(self, tools: Sequence[Tool]) -> None:
        await self._change("turngate/tools", tools=_declare(tools))
        self._tools = tools

    def start_turn(self, content: Content, sink: TurnSink, options: TurnOptions = NO_OPTIONS) -> None:
        own_names = [spec["function"]["name"] for spec in self.own_tools]
        self._turn = PluginTurn(self._runtime, self.resume, sink, self._tools, own_names)
        self._turn.start(content)

    def offer_tools(self, tools: Sequence[Tool]) -> None:
        self._tools = tools
        if turn := self._running_turn:
            turn.expect_tools(tools)
        params = {"sessionId": self.resume, "tools": _declare(tools)}

        def on_reply(_: Any, failure: Failure | None) -> None:
            if isinstance(failure, RpcError):
                logger.warning("Oda refused the pages' tools (error %s)", failure.code)

        self._runtime.peer.call("turngate/tools", params, on_reply)

    def respond_tool(self, request_id: str, answer: Answer) -> None:
        if turn := self._running_turn:
            turn.respond(request_id, answer)

    async def _open_in_process(self, oda_id: str, stored: bool) -> None:
        if stored:
            await self._request("session/resume", oda_id)
        opened = await self._request(
            "turngate/open",
            oda_id,
            system=self._spec.system_prompt or DEFAULT_SYSTEM_PROMPT,
            route=self._route,
            tools=_declare(self._tools),
            subagents=self._spec.subagents,
        )
        self.own_tools = [{"type": "function", "function": tool} for tool in opened["ownTools"]]

    async def _unload(self, oda_id: str) -> None:
        with contextlib.suppress(RpcError, TurngateError):
            await self._request("turngate/close", oda_id)

    async def _change(self, method: str, **params: Any) -> None:
        try:
            await self._request(method, self.resume, **params)
        except RpcError as error:
            raise refusal(error) from None

    async def _request(self, method: str, oda_id: str, **params: Any) -> Any:
        return await self._runtime.peer.request(method, {"sessionId": oda_id, **params})


def _declare(tools: Sequence[Tool]) -> list[JsonObject]:
    return [{**tool.spec()["function"], "concurrent": tool.capability == "read"} for tool in tools]
