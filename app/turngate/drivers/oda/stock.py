"""Oda without Turngate's plugin. It needs only `initialize`, `session/prompt` and `shutdown`.

A session takes the model of the last `initialize`, and stays open until its process ends. If the runtime
also has `session/resume`, sessions are restored from its files.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from turngate.drivers.base import Capabilities, RuntimeSession, SessionSpec, TurnSink
from turngate.drivers.oda.blocks import to_blocks
from turngate.drivers.oda.runtime import OdaRuntime
from turngate.drivers.oda.session import OdaRuntimeSession
from turngate.drivers.oda.turn import OdaTurn
from turngate.protocol.conversation.parts import Content
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.tools import Tool
from turngate.protocol.turn_options import NO_OPTIONS, TurnOptions
from turngate.rpc.peer import RpcError

if TYPE_CHECKING:
    from turngate.drivers.oda.driver import OdaDriver

_MISSING = ("ephemeral", "live_tokens", "tools", "interrupt", "model_change", "system_prompt", "subagents")


class StockRuntime(OdaRuntime):
    def __init__(self, driver: "OdaDriver") -> None:
        super().__init__(driver)
        self.route_lock = asyncio.Lock()
        """Held from an `initialize` until the session that needs its model exists."""
        self.open_ids: set[str] = set()

    async def _end_probe(self, oda_id: str) -> Capabilities:
        self.open_ids.add(oda_id)
        can_resume = False
        try:
            await self.peer.request("session/resume", {"sessionId": oda_id})
        except RpcError as error:  # A runtime that has the method refuses to resume an open session.
            can_resume = "already open" in error.message
        return Capabilities(concurrent_turns=True, resume=can_resume, **dict.fromkeys(_MISSING, False))

    async def open(self, spec: SessionSpec) -> RuntimeSession:
        asked = {"host tools": spec.tools, "a system prompt": spec.system_prompt, "subagents": spec.subagents}
        for feature, wanted in asked.items():
            if wanted:
                raise _unsupported(feature)
        session = StockSession(self, spec)
        await session.open()
        return session

    async def stop(self) -> None:
        await super().stop()
        for oda_id in self.open_ids:  # Oda saves them as it exits, even those that have been erased.
            self.files.sweep(oda_id)


class StockTurn(OdaTurn):
    """Ends when `session.status` reports `idle` and no steer is left to send."""

    def __init__(
        self,
        runtime: OdaRuntime,
        oda_id: str,
        sink: TurnSink,
        prompt: Callable[[list[JsonObject]], Awaitable[None]],
    ) -> None:
        super().__init__(runtime, oda_id, sink)
        self._prompt = prompt
        self._prompted = False
        self._steers: list[JsonObject] = []
        """These wait here, because in Oda's queue they would outlast a failure and run in the next turn."""

    def steer(self, text: str) -> None:
        self._steers += to_blocks(text, "input")

    def on_notification(self, agent: str, method: str, params: JsonObject) -> None:
        if self._prompted and method == "session.event" and agent == self._session_id:
            self._on_event(self._main, params["event"])

    def _send_prompt(self, blocks: list[JsonObject]) -> None:
        self._task = asyncio.create_task(self._run(blocks))

    def _cancel(self) -> None:
        asyncio.get_running_loop().call_soon(self._finish)

    async def _run(self, blocks: list[JsonObject]) -> None:
        try:
            # A turn that was given up cannot be stopped. It may still be running, and its events are ignored.
            await self._runtime.until_idle(self._session_id)
            while blocks and not self._stopping:
                self._prompted = True
                await self._prompt(blocks)
                self._end_upload(None)
                await self._runtime.until_idle(self._session_id)
                blocks, self._steers = self._steers, []
        except (RpcError, TurngateError) as error:
            self._request_failed(error)
        else:
            self._finish()


class StockSession(OdaRuntimeSession[StockRuntime, StockTurn]):
    async def set_model(self, model: str) -> None:
        raise _unsupported("a change of model")

    async def set_tools(self, tools: Sequence[Tool]) -> None:
        if tools:
            raise _unsupported("host tools")

    def start_turn(self, content: Content, sink: TurnSink, options: TurnOptions = NO_OPTIONS) -> None:
        self._turn = StockTurn(self._runtime, self.resume, sink, partial(self._prompt, self.resume))
        self._turn.start(content)

    async def _prompt(self, oda_id: str, blocks: list[JsonObject]) -> None:
        if oda_id in self._runtime.open_ids:
            await self._runtime.prompt(oda_id, blocks)
            return
        async with self._runtime.route_lock:  # The first prompt creates the session.
            await self._select_model()
            await self._runtime.prompt(oda_id, blocks)
            self._runtime.open_ids.add(oda_id)

    async def _load(self, oda_id: str) -> bool:
        if oda_id in self._runtime.open_ids:
            return True
        # Oda would run a queued prompt ahead of the next one. It also saves a turn's end a moment after
        # reporting it, so the files of a turn that looks unfinished may lack an answer that the user saw.
        return await asyncio.to_thread(self._runtime.files.is_settled, oda_id) and await super()._load(oda_id)

    async def _open_in_process(self, oda_id: str, stored: bool) -> None:
        async with self._runtime.route_lock:
            await self._select_model()
            if stored:
                await self._runtime.peer.request("session/resume", {"sessionId": oda_id})
                self._runtime.open_ids.add(oda_id)

    async def _select_model(self) -> None:
        try:
            await self._runtime.initialize(self._route)
        except RpcError as error:
            detail = f"this Oda cannot serve '{self._spec.model[:200]}': {error.message[:300]}"
            raise TurngateError("unknown_model", detail) from None


def _unsupported(feature: str) -> TurngateError:
    return TurngateError("unsupported", f"a stock Oda does not support {feature}")
