"""One place in the pool, which holds at most one agent's process and one session.

An agent's folders, model and keys are fixed when it is launched. So the process that `start` warms can serve
only a new session on the usual model, and `open` launches another for any other.
"""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from turngate.drivers.acp.files import TOKEN_PREFIX, Record
from turngate.drivers.acp.process import AgentProcess, describe
from turngate.drivers.acp.session import AcpSession
from turngate.drivers.base import Capabilities, Runtime, RuntimeSession, SessionSpec
from turngate.protocol.errors import StartupError, TurngateError
from turngate.protocol.ids import new_id
from turngate.rpc.peer import RpcError

if TYPE_CHECKING:
    from turngate.drivers.acp.driver import AcpDriver

log = logging.getLogger(__name__)


class AcpRuntime(Runtime):
    def __init__(self, driver: "AcpDriver", capabilities: Capabilities | None) -> None:
        """With `capabilities`, `start` launches nothing."""
        self._driver, self._files, self._known = driver, driver.files, capabilities
        self._process: AgentProcess | None = None
        self._spare = self._alive = self._paused = False
        self._on_lost: Callable[[str], None] = lambda reason: None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process and self._process.alive else None

    @property
    def alive(self) -> bool:
        return self._alive

    async def start(self, on_lost: Callable[[str], None]) -> None:
        self._on_lost, self._alive = on_lost, True
        if self._known:
            self.capabilities = self._known
            return
        driver, token = self._driver, new_id(TOKEN_PREFIX)
        model = next(
            reversed(driver.preset_models()), str(driver.catalog.route(driver.catalog.default_model))
        )
        self._spare = True
        try:
            process = await self._launch(model, token, self._files.conversation(token) / "workspace")
        except BaseException:
            await self.stop()
            raise
        self.capabilities = process.capabilities

    async def stop(self) -> None:
        self._alive = False
        await self._stop_process()

    def pause(self, paused: bool) -> None:
        self._paused = paused
        if self._process:
            self._process.pause(paused)

    async def open(self, spec: SessionSpec) -> RuntimeSession:
        self._driver.check_model(spec.model)
        try:
            record = self._files.record(spec.session_id)
            if record and record.token == spec.resume and self._files.conversation(record.token).is_dir():
                try:
                    return await self._open_in(await self._relaunch(spec, record.token), spec, record)
                except RpcError:
                    log.info("an agent could not load its conversation, which starts afresh")
            process = self._take_spare(spec)
            if not process:
                await self._stop_process()
            if record:
                await self._driver.erase(record.token)
            record = Record(process.token if process else new_id(TOKEN_PREFIX))
            self._files.save(spec.session_id, record)
            return await self._open_in(process or await self._relaunch(spec, record.token), spec, record)
        except RpcError as error:
            await self._stop_process()
            raise TurngateError("invalid_request", f"the agent refused: {describe(error)}") from None
        except (StartupError, OSError) as error:
            await self._stop_process()
            log.error("runtime '%s': %s", self._driver.name, error)
            raise TurngateError("unavailable", "the agent cannot start; the gateway's log says why") from None

    def _take_spare(self, spec: SessionSpec) -> AgentProcess | None:
        process, workspace = self._process, self._files.workspace(spec.session_id)
        if self._spare and process and process.model == spec.model and process.move_workspace(workspace):
            self._spare = False
            return process
        return None

    async def _open_in(self, process: AgentProcess, spec: SessionSpec, record: Record) -> RuntimeSession:
        process.enclosure.on_size = spec.on_workspace_size
        session = AcpSession(process, spec, record, lambda: self._files.save(spec.session_id, record))
        await session.open()
        return session

    async def _relaunch(self, spec: SessionSpec, token: str) -> AgentProcess:
        await self._stop_process()
        return await self._launch(spec.model, token, self._files.workspace(spec.session_id))

    async def _launch(self, model: str, token: str, workspace: Path) -> AgentProcess:
        if not self._alive:
            raise TurngateError("unavailable", "the runtime was stopped")
        process = self._process = AgentProcess(self._driver, model, token, workspace)
        await process.start(self._lost)
        process.pause(self._paused)
        return process

    async def _stop_process(self) -> None:
        if process := self._process:
            spare, self._spare = self._spare, False
            await process.stop()
            if spare:
                await asyncio.shield(self._driver.erase(process.token))

    def _lost(self, reason: str) -> None:
        self._alive = False
        self._on_lost(reason)
