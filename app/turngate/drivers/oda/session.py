"""One conversation in an Oda process: with Turngate's plugin, or on the stock protocol."""

import asyncio
import contextlib
import logging
import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from turngate.drivers.base import RuntimeSession, SessionSpec, TurnSink
from turngate.drivers.oda.connection import OdaConnection
from turngate.drivers.oda.routes import Routes
from turngate.drivers.oda.turn import OdaTurn
from turngate.protocol.content import Content
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.tools import Tool
from turngate.rpc.peer import Failure, RpcError

log = logging.getLogger(__name__)

DEFAULT_SYSTEM_PROMPT = "You are a helpful assistant."
CWD = "/"
"""What Oda takes for the working directory. It names the sessions' folder, so it must never change."""
LOCK_WAIT = 5.0
"""Seconds to wait for a stopping process to let go of a conversation, before starting it afresh."""

_LOCK_POLL = 0.1


class _Session(RuntimeSession):
    _plugin: bool
    resume: str

    def __init__(self, link: OdaConnection, routes: Routes, spec: SessionSpec) -> None:
        self._link = link
        self._routes = routes
        self._spec = spec
        self._route = routes.route(spec.model)
        self._tools = spec.tools
        self._turn: OdaTurn | None = None

    async def open(self) -> None:
        token = self._spec.resume
        if token is not None and self._link.files.exists(token):
            self.resumed = await self._load(token)
            if self.resumed:
                self.resume = token
                return
            # The gateway recaps under a new token, after which nothing would name these files.
            await self._link.files.erase(token)
        await self._start_afresh()

    async def reset(self) -> None:
        old = self.resume
        await self._start_afresh()
        await self._leave(old)
        await self._link.files.erase(old)

    async def close(self) -> None:
        if turn := self._running:
            turn.sink = None
            turn.stop()
            await turn.over.wait()
        await self._leave(self.resume)

    def start_turn(self, content: Content, sink: TurnSink) -> None:
        own = [spec["function"]["name"] for spec in self.own_tools]
        self._turn = OdaTurn(self._link, self.resume, sink, self._tools, own, self._plugin)
        self._turn.start(content)

    def steer(self, text: str) -> None:
        if turn := self._running:
            turn.steer(text)

    def interrupt(self) -> None:
        if turn := self._running:
            turn.stop()

    def respond_tool(
        self, request_id: str, content: Content, is_error: bool, details: JsonObject | None
    ) -> None:
        if turn := self._running:
            turn.respond(request_id, content, is_error, details)

    @abstractmethod
    async def _enter(self, token: str, stored: bool) -> None:
        """Make the conversation live in the process, from its files if `stored`."""

    @abstractmethod
    async def _leave(self, token: str) -> None:
        """Never raises."""

    @property
    def _running(self) -> OdaTurn | None:
        return self._turn if self._turn and not self._turn.over.is_set() else None

    async def _start_afresh(self) -> None:
        token = self._link.files.create()
        try:
            await self._enter(token, stored=False)
        except (RpcError, TurngateError) as error:
            await self._leave(token)
            await self._link.files.erase(token)
            raise _refusal(error) from None
        self.resume = token

    async def _load(self, token: str) -> bool:
        for _ in range(round(LOCK_WAIT / _LOCK_POLL)):
            try:
                await self._enter(token, stored=True)
            except RpcError as error:
                if "already owned" not in error.message:
                    break
                await asyncio.sleep(_LOCK_POLL)
            else:
                return True
        log.info("an Oda session could not be resumed, and starts afresh")
        await self._leave(token)
        return False

    async def _request(self, method: str, token: str, **params: Any) -> Any:
        return await self._link.peer.request(method, {"sessionId": token, **params})


class PluginSession(_Session):
    _plugin = True

    async def set_model(self, model: str) -> None:
        route = self._routes.route(model)
        await self._change("turngate/model", route=route)
        self._route = route

    async def set_tools(self, tools: Sequence[Tool]) -> None:
        await self._change("turngate/tools", tools=_declare(tools))
        self._tools = tools

    async def _change(self, method: str, **params: Any) -> None:
        try:
            await self._request(method, self.resume, **params)
        except RpcError as error:
            raise _refusal(error) from None

    async def _enter(self, token: str, stored: bool) -> None:
        if stored:
            await self._request("session/resume", token)
        opened = await self._request(
            "turngate/open",
            token,
            system=self._spec.system_prompt or DEFAULT_SYSTEM_PROMPT,
            route=self._route,
            tools=_declare(self._tools),
            subagents=self._spec.subagents,
        )
        self.own_tools = [{"type": "function", "function": tool} for tool in opened["ownTools"]]

    async def _leave(self, token: str) -> None:
        with contextlib.suppress(RpcError, TurngateError):
            await self._request("turngate/close", token)


@dataclass
class StockProcess:
    """What the sessions of one stock process share."""

    opening: asyncio.Lock = field(default_factory=asyncio.Lock)
    opened: set[str] = field(default_factory=set)
    unfinished: set[str] = field(default_factory=set)
    """Conversations that it may write to until it has exited."""


class StockSession(_Session):
    """A session takes the model of the last `initialize`, and stays open until its process ends."""

    _plugin = False

    def __init__(self, link: OdaConnection, routes: Routes, spec: SessionSpec, process: StockProcess) -> None:
        asked = {"host tools": spec.tools, "a system prompt": spec.system_prompt, "subagents": spec.subagents}
        for feature, wanted in asked.items():
            if wanted:
                raise _unsupported(feature)
        super().__init__(link, routes, spec)
        self._process = process

    async def set_model(self, model: str) -> None:
        raise _unsupported("a change of model")

    async def set_tools(self, tools: Sequence[Tool]) -> None:
        if tools:
            raise _unsupported("host tools")

    async def _load(self, token: str) -> bool:
        # Oda would run a queued prompt ahead of the next one. It also saves a turn's end a moment after
        # reporting it, so a turn that is open in the files may have an answer that they lack.
        whole = token in self._process.opened or await asyncio.to_thread(self._link.files.is_settled, token)
        return whole and await super()._load(token)

    async def _enter(self, token: str, stored: bool) -> None:
        async with self._process.opening:
            try:
                await self._link.peer.request("initialize", {"cwd": CWD, **self._route})
            except RpcError:
                detail = f"a stock Oda serves only listed models, and '{self._spec.model[:200]}' is not one"
                raise TurngateError("unknown_model", detail) from None
            try:
                # Asking for its directory is the one way to create a session without prompting it.
                await self._request("session/resume" if stored else "session/working-directory/get", token)
            except RpcError as error:
                if "already open" not in error.message:
                    raise
            self._process.opened.add(token)

    async def _leave(self, token: str) -> None:
        """A turn that was given up runs on, and may write again what is erased in the meantime."""

        def waited(_: object, failure: Failure | None) -> None:
            if failure:
                self._process.unfinished.add(token)
            self._link.files.sweep(token)

        self._link.peer.call("session/wait", {"sessionId": token}, waited, math.inf)


def _declare(tools: Sequence[Tool]) -> list[JsonObject]:
    return [{**tool.spec()["function"], "concurrent": tool.capability == "read"} for tool in tools]


def _refusal(error: RpcError | TurngateError) -> TurngateError:
    if isinstance(error, TurngateError):
        return error
    return TurngateError("invalid_request", f"the runtime refused: {error.message[:300]}")


def _unsupported(feature: str) -> TurngateError:
    return TurngateError("unsupported", f"a stock Oda does not support {feature}")
