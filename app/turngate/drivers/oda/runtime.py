"""One Oda process."""

from collections.abc import Callable

from turngate.drivers.base import Capabilities, Runtime, RuntimeSession, SessionSpec
from turngate.drivers.oda.connection import OdaConnection
from turngate.drivers.oda.files import SessionFiles
from turngate.drivers.oda.probe import verify_lockdown
from turngate.drivers.oda.routes import PROBE_ROUTE, Routes
from turngate.drivers.oda.session import CWD, PluginSession, StockProcess, StockSession
from turngate.drivers.stderr_tail import StderrTail
from turngate.protocol.errors import StartupError, TurngateError
from turngate.rpc.peer import RpcError
from turngate.rpc.process import Launch
from turngate.settings import Settings


class OdaRuntime(Runtime):
    def __init__(
        self,
        prepare: Callable[[], Launch],
        routes: Routes,
        files: SessionFiles,
        settings: Settings,
        plugin: bool,
    ) -> None:
        self._prepare = prepare
        self._routes = routes
        self._files = files
        self._rpc_timeout = settings.limits.rpc_timeout
        self._last_words = StderrTail(settings)
        self._plugin = plugin
        self._link: OdaConnection | None = None
        self._on_lost: Callable[[str], None] | None = None
        self._loss: str | None = None
        self._stock = StockProcess()
        self.capabilities = Capabilities(
            concurrent_turns=True,
            resume=True,
            ephemeral=False,
            live_tokens=plugin,
            tools=plugin,
            interrupt=plugin,
            model_change=plugin,
            system_prompt=plugin,
            subagents=plugin,
        )

    @property
    def pid(self) -> int | None:
        return self._link.peer.process.pid if self._link else None

    @property
    def alive(self) -> bool:
        return self._link is not None and self._link.peer.alive

    async def start(self, on_lost: Callable[[str], None]) -> None:
        link = self._link = OdaConnection(self._prepare(), self._files, self._rpc_timeout, self._lost)
        try:
            await link.peer.handshake("initialize", {"cwd": CWD, **PROBE_ROUTE})
            await verify_lockdown(link, self._plugin)
            await link.peer.request(
                "initialize", {"cwd": CWD, **self._routes.route(self._routes.first_model)}
            )
            if self._loss is not None:  # heard of together with that reply
                raise TurngateError("unavailable", self._loss)
        except BaseException as error:
            await self.stop()
            if not isinstance(error, RpcError | TurngateError | StartupError):
                raise
            cause = (
                error
                if isinstance(error, StartupError)
                else self._last_words.explain(error, link.peer.process)
            )
            raise StartupError(f"Oda did not start: {cause}") from None
        self._on_lost = on_lost

    async def stop(self) -> None:
        self._on_lost = None
        if self._link:
            await self._link.peer.stop()
            for token in self._stock.unfinished:
                self._files.sweep(token)

    async def open(self, spec: SessionSpec) -> RuntimeSession:
        if self._link is None:
            raise TurngateError("unavailable", "the runtime has not started")
        session = (
            PluginSession(self._link, self._routes, spec)
            if self._plugin
            else StockSession(self._link, self._routes, spec, self._stock)
        )
        await session.open()
        return session

    def pause(self, paused: bool) -> None:
        if self._link:
            self._link.peer.pause(paused)

    def _lost(self, reason: str) -> None:
        self._loss = reason
        if self._on_lost and self._link:
            self._last_words.log(self._link.peer.process)
            self._on_lost(reason)
