"""What every runtime that speaks JSON-RPC on its pipes has in common: starting, stopping and being lost."""

import asyncio
import contextlib
import logging
import os
from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

import msgspec

from turngate.drivers.base import Capabilities, Driver, Runtime
from turngate.drivers.key_files import release_key_files, write_key_files
from turngate.protocol.errors import StartupError, TurngateError
from turngate.protocol.utils.redact import hide_keys
from turngate.rpc.peer import Handler, Params, Peer, RpcError
from turngate.rpc.process import STOP_GRACE, Launch

if TYPE_CHECKING:
    from turngate.drivers.sandbox.isolation import Isolation

log = logging.getLogger(__name__)

_QUOTED_CHARACTERS = 400
_LOGGED_CHARACTERS = 4000


class RunningTurn(Protocol):
    def on_lost(self, reason: str) -> None: ...


Turn = TypeVar("Turn", bound=RunningTurn)


class RpcRuntime(Runtime, Handler[Params], Generic[Params, Turn]):
    """A subclass adds the handshake, opens sessions, and routes each message to one of `turns`."""

    protocol: str
    """The name of what the process must speak, for error messages."""
    shutdown_method: str | None = None
    """A request that lets the process save its work before its stdin is closed."""
    peer: Peer
    cwd: Path
    """Its working folder, as it sees it. This and `peer` are set by `start`."""
    isolation: "Isolation | None" = None
    """Set by `prepare`, for a process that reaches its model through the gateway."""

    def __init__(self, driver: Driver) -> None:
        settings = driver.settings
        self._check_model = driver.check_model
        self.builtins = driver.config.builtins
        self.rpc_timeout = settings.limits.rpc_timeout
        self.turns: dict[str, Turn] = {}
        """The running turns, by the runtime's own session id."""
        self._keys = [secret for provider in settings.providers.values() for secret in provider.secrets()]
        self._launched = self._stopping = False
        self._data_dir = settings.data_dir.absolute()
        self._home: tuple[str, os.stat_result] | None = None
        """The path and identity of its home folder, if that is in the data folder."""
        self._on_lost: Callable[[str], None] | None = None

    @abstractmethod
    def prepare(self) -> Launch:
        """Write the process's files, and say how to launch it."""

    @abstractmethod
    async def handshake(self) -> Capabilities: ...

    def streams(self) -> int:
        return len(self.turns)

    @property
    def pid(self) -> int | None:
        return self.peer.process.pid if self._launched else None

    @property
    def alive(self) -> bool:
        return self._launched and not self._stopping and self.peer.alive and self._has_home()

    def _has_home(self) -> bool:
        """A process whose folders were deleted has lost its settings. The next process writes them again."""
        with contextlib.suppress(OSError):
            if self._home is None or os.path.samestat(os.stat(self._home[0]), self._home[1]):
                return True
        asyncio.get_running_loop().call_soon(self.peer.abandon, "the runtime's folder was deleted")
        return False

    async def start(self, on_lost: Callable[[str], None]) -> None:
        try:
            launch = self.prepare()
            write_key_files(launch.key_files, self)
            if Path(home := launch.env.get("HOME", "")).is_relative_to(self._data_dir):
                self._home = home, os.stat(home)
            wrapped = self.isolation.wrap(launch) if self.isolation else launch
            self.peer = Peer(wrapped, self, self.rpc_timeout)
            self._launched, self.cwd = True, launch.cwd
            if self.isolation:
                self.isolation.start(self._kill)
            self.capabilities = await self.handshake()
            self.peer.check_alive()  # Its exit may have been noticed together with its last reply.
        except (RpcError, TurngateError, msgspec.ValidationError) as error:
            await self.stop()
            raise StartupError(self.describe_failed_start(launch, error)) from None
        except OSError as error:
            await self.stop()
            raise StartupError(f"cannot write {error.filename or 'its files'}: {error.strerror}") from None
        except BaseException:
            await self.stop()
            raise
        self._on_lost = on_lost

    def describe_failed_start(self, launch: Launch, error: Exception) -> str:
        cause = self._quote(str(error), _QUOTED_CHARACTERS)
        if stderr := self._quote(self.peer.process.stderr_tail, _QUOTED_CHARACTERS):
            cause += f" (its stderr ends: {stderr})"
        return (
            f"the handshake with '{launch.command[0]}' failed: {cause}; "
            f"the command must serve {self.protocol} on stdin and stdout"
        )

    async def stop(self) -> None:
        was_alive, self._stopping, self._on_lost = self.alive, True, None
        try:
            if was_alive:
                self.lost("the runtime was stopped")
                await self._request_shutdown()
        finally:
            release_key_files(self)
            try:
                if self._launched:
                    await self.peer.stop()
            finally:
                if self.isolation:
                    await self.isolation.close()

    def pause(self, paused: bool) -> None:
        if self._launched:
            self.peer.pause(paused)

    def accept_model(self, model: str) -> None:
        """Called before a session takes this model. Raises `TurngateError` to refuse it."""
        self._check_model(model)

    def attach(self, session_id: str, turn: Turn) -> None:
        self.turns[session_id] = turn
        self.peer.keep_pinging(True)

    def detach(self, session_id: str) -> None:
        self.turns.pop(session_id, None)
        self.peer.keep_pinging(bool(self.turns))

    def lost(self, reason: str) -> None:
        if self._on_lost is not None:
            # This is logged only for debugging, because a dying process may quote a conversation.
            if stderr := self._quote(self.peer.process.stderr_tail, _LOGGED_CHARACTERS):
                log.debug("the stderr of lost process %d ends: %s", self.pid, stderr)
            self._on_lost(reason)
        for turn in list(self.turns.values()):
            turn.on_lost(reason)

    def _kill(self, reason: str) -> None:
        self.peer.process.kill()
        self.peer.abandon(reason)

    async def _request_shutdown(self) -> None:
        if self.shutdown_method:
            self.peer.pause(False)
            with contextlib.suppress(RpcError, TurngateError, TimeoutError):
                await asyncio.wait_for(self.peer.request(self.shutdown_method, {}), STOP_GRACE)

    def _quote(self, text: str, length: int) -> str:
        """Return the end of `text` on one line, without any provider's key."""
        return " ".join(hide_keys(text, self._keys).split())[-length:]
