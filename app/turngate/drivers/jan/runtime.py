"""One process that speaks Jan's RPC: its start, its handshake and its end."""

import asyncio
from collections.abc import Callable

import msgspec

from turngate.drivers.base import Capabilities, Runtime, RuntimeSession, SessionSpec
from turngate.drivers.jan.connection import JanConnection
from turngate.drivers.jan.session import JanSession
from turngate.drivers.stderr_tail import StderrTail
from turngate.protocol.errors import StartupError, TurngateError
from turngate.rpc.peer import RpcError
from turngate.rpc.process import Launch
from turngate.settings import Settings
from turngate.version import __version__

PROTOCOL_VERSION = 1


class _Extensions(msgspec.Struct, rename="camel"):
    concurrent_turns: bool = False
    history: bool = False
    continue_turns: bool = msgspec.field(default=False, name="continue")


class _Greeting(msgspec.Struct, rename="camel"):
    protocol_version: int
    capabilities: _Extensions = msgspec.field(default_factory=_Extensions)


class JanRuntime(Runtime):
    def __init__(self, prepare: Callable[[], Launch], builtins: bool, settings: Settings) -> None:
        self._prepare = prepare
        self._builtins = builtins
        self._rpc_timeout = settings.limits.rpc_timeout
        self._last_words = StderrTail(settings)
        self._link: JanConnection | None = None
        self._stopped = False

    @property
    def pid(self) -> int | None:
        return self._link.peer.process.pid if self._link else None

    @property
    def alive(self) -> bool:
        return self._link is not None and self._link.peer.alive

    async def start(self, on_lost: Callable[[str], None]) -> None:
        launch = await asyncio.to_thread(self._prepare)
        if self._stopped:
            raise StartupError("the runtime was stopped while it started")
        link = self._link = JanConnection(launch, self._rpc_timeout)
        try:
            self.capabilities = link.capabilities = await _shake_hands(link)
        except (RpcError, TurngateError, msgspec.ValidationError) as error:
            await self.stop()
            cause = self._last_words.explain(error, link.peer.process)
            raise StartupError(
                f"the handshake with '{launch.command[0]}' failed: {cause}; "
                f"the command must serve Jan's RPC, version {PROTOCOL_VERSION}, on stdin and stdout"
            ) from None
        except BaseException:
            await self.stop()
            raise

        def lost(reason: str) -> None:
            self._last_words.log(link.peer.process)
            on_lost(reason)

        link.on_lost = lost

    async def stop(self) -> None:
        self._stopped = True
        if self._link is not None:
            self._link.on_lost = None
            await self._link.peer.stop()

    async def open(self, spec: SessionSpec) -> RuntimeSession:
        if self._link is None:
            raise TurngateError("unavailable", "the runtime has not started")
        return await JanSession.open(self._link, spec, self._builtins)

    def pause(self, paused: bool) -> None:
        if self._link is not None:
            self._link.peer.pause(paused)


async def _shake_hands(link: JanConnection) -> Capabilities:
    hello = {
        "protocolVersion": PROTOCOL_VERSION,
        "clientInfo": {"name": "turngate", "version": __version__},
        "capabilities": {"history": True},
    }
    greeting = msgspec.convert(await link.peer.handshake("initialize", hello), _Greeting)
    if greeting.protocol_version != PROTOCOL_VERSION:
        raise TurngateError("unsupported", f"it speaks protocol version {greeting.protocol_version}")
    link.peer.notify("initialized")
    return Capabilities(**msgspec.structs.asdict(greeting.capabilities))
