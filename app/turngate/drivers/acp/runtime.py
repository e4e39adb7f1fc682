"""One place in the pool, which holds at most one agent's process and one session.

An agent's folders, model and keys are fixed when it is launched. So the spare process from `start` can serve
only a new session on the usual model, and `open` launches another for any other.
"""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from turngate.drivers.acp.files import CONVERSATION_PREFIX, ConversationRecord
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
        self._driver, self._files, self._known_capabilities = driver, driver.files, capabilities
        self._process: AgentProcess | None = None
        self._spare = False
        """Whether `_process` was launched ahead of time, and no session has taken it yet."""
        self._alive = self._paused = False
        self._on_lost: Callable[[str], None] = lambda reason: None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process and self._process.alive else None

    @property
    def alive(self) -> bool:
        return self._alive

    async def start(self, on_lost: Callable[[str], None]) -> None:
        self._on_lost, self._alive = on_lost, True
        if self._known_capabilities:
            self.capabilities = self._known_capabilities
            return
        catalog, conversation = self._driver.catalog, new_id(CONVERSATION_PREFIX)
        model = [str(catalog.route(catalog.default_model)), *self._driver.preset_models()][-1]
        self._spare = True
        try:
            process = await self._launch(model, conversation, self._files.folder(conversation) / "workspace")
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
            return await self._resume(spec) or await self._open_new(spec)
        except RpcError as error:
            await self._stop_process()
            raise TurngateError("invalid_request", f"the agent refused: {describe(error)}") from None
        except (StartupError, OSError) as error:
            await self._stop_process()
            log.error("runtime '%s': %s", self._driver.name, error)
            raise TurngateError("unavailable", "the agent cannot start; the gateway's log says why") from None

    async def _resume(self, spec: SessionSpec) -> AcpSession | None:
        record = self._files.record(spec.session_id)
        if record and record.conversation == spec.resume and self._files.folder(record.conversation).is_dir():
            await self._stop_process()
            try:
                return await self._open_conversation(spec, record)
            except RpcError:
                log.info("an agent could not load its conversation, which starts afresh")
        return None

    async def _open_new(self, spec: SessionSpec) -> AcpSession:
        """Begin a conversation in place of any earlier one, in the spare process if that fits."""
        spare = self._take_spare(spec)
        if not spare:
            await self._stop_process()
        if earlier := self._files.record(spec.session_id):
            await self._driver.erase(earlier.conversation)
        record = ConversationRecord(spare.conversation if spare else new_id(CONVERSATION_PREFIX))
        self._files.save(spec.session_id, record)
        return await self._open_conversation(spec, record, spare)

    def _take_spare(self, spec: SessionSpec) -> AgentProcess | None:
        process, workspace = self._process, self._files.workspace(spec.session_id)
        if self._spare and process and process.model == spec.model and process.move_workspace(workspace):
            self._spare = False
            return process
        return None

    async def _open_conversation(
        self, spec: SessionSpec, record: ConversationRecord, spare: AgentProcess | None = None
    ) -> AcpSession:
        workspace = self._files.workspace(spec.session_id)
        process = spare or await self._launch(spec.model, record.conversation, workspace)
        process.isolation.on_size = spec.on_workspace_size
        session = AcpSession(process, spec, record, lambda: self._files.save(spec.session_id, record))
        await session.open()
        return session

    async def _launch(self, model: str, conversation: str, workspace: Path) -> AgentProcess:
        if not self._alive:
            raise TurngateError("unavailable", "the runtime was stopped")
        process = self._process = AgentProcess(self._driver, model, conversation, workspace)
        await process.start(self._lost)
        process.pause(self._paused)
        return process

    async def _stop_process(self) -> None:
        if process := self._process:
            spare, self._spare = self._spare, False
            await process.stop()
            if spare:
                await asyncio.shield(self._driver.erase(process.conversation))

    def _lost(self, reason: str) -> None:
        self._alive = False
        self._on_lost(reason)
