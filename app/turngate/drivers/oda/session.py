"""What a conversation has in common with and without the plugin: opening, resetting and closing it."""

import asyncio
import logging
from abc import abstractmethod
from typing import Generic, TypeVar

from turngate.drivers.base import RuntimeSession, SessionSpec
from turngate.drivers.oda.runtime import OdaRuntime
from turngate.drivers.oda.turn import OdaTurn
from turngate.protocol.errors import TurngateError
from turngate.rpc.peer import RpcError

log = logging.getLogger(__name__)

DEFAULT_SYSTEM_PROMPT = "You are a helpful assistant."
LOCK_WAIT = 5.0
"""Seconds to wait for a stopping process to unlock a conversation, before starting it afresh."""

_LOCK_POLL = 0.1

Process = TypeVar("Process", bound=OdaRuntime)
Turn = TypeVar("Turn", bound=OdaTurn)


class OdaRuntimeSession(RuntimeSession, Generic[Process, Turn]):
    resume: str
    """The conversation's `oda_id`."""

    def __init__(self, runtime: Process, spec: SessionSpec) -> None:
        self._runtime = runtime
        self._spec = spec
        self._route = runtime.routes.route(spec.model)
        self._turn: Turn | None = None

    async def open(self) -> None:
        oda_id = self._spec.resume
        if oda_id is not None and self._runtime.files.exists(oda_id):
            self.resumed = await self._load(oda_id)
            if self.resumed:
                self.resume = oda_id
                return
            # The gateway recaps under a new id, after which nothing would name these files.
            await self._runtime.files.erase(oda_id)
        await self._start_afresh()

    async def reset(self) -> None:
        old = self.resume
        await self._start_afresh()
        await self._unload(old)
        await self._runtime.files.erase(old)

    async def close(self) -> None:
        if turn := self._running_turn:
            turn.discard()
            await turn.over.wait()
        await self._unload(self.resume)

    def steer(self, text: str) -> None:
        if text.strip() and (turn := self._running_turn):
            turn.steer(text)

    def interrupt(self) -> None:
        if turn := self._running_turn:
            turn.stop()

    @abstractmethod
    async def _open_in_process(self, oda_id: str, stored: bool) -> None:
        """Make the conversation ready for a prompt, from its files if `stored`."""

    async def _unload(self, oda_id: str) -> None:
        """Take the conversation out of the process, if the process can do that. Never raises."""

    @property
    def _running_turn(self) -> Turn | None:
        return self._turn if self._turn and not self._turn.over.is_set() else None

    async def _start_afresh(self) -> None:
        oda_id = self._runtime.files.create()
        try:
            await self._open_in_process(oda_id, stored=False)
        except (RpcError, TurngateError) as error:
            await self._unload(oda_id)
            await self._runtime.files.erase(oda_id)
            raise refusal(error) from None
        self.resume = oda_id

    async def _load(self, oda_id: str) -> bool:
        for _ in range(round(LOCK_WAIT / _LOCK_POLL)):
            try:
                await self._open_in_process(oda_id, stored=True)
            except RpcError as error:
                if "already owned" not in error.message:
                    break
                await asyncio.sleep(_LOCK_POLL)
            else:
                return True
        log.info("an Oda session could not be resumed, and starts afresh")
        await self._unload(oda_id)
        return False


def refusal(error: RpcError | TurngateError) -> TurngateError:
    if isinstance(error, TurngateError):
        return error
    return TurngateError("invalid_request", f"the runtime refused: {error.message[:300]}")
