"""Carries a session's files to its runtime. Reading one takes time, and messages must keep their order."""

import asyncio
import dataclasses
from collections.abc import Callable

from msgspec.structs import replace

from turngate.drivers.base import Capabilities
from turngate.protocol.conversation.parts import TextPart, as_parts
from turngate.sessions.files.content import FileExpander
from turngate.sessions.files.stored import SessionFiles
from turngate.sessions.machine.effects import RuntimeMessage, SendResult, SendTurn
from turngate.sessions.machine.records import Config
from turngate.sessions.machine.sent_files import SentFiles
from turngate.sessions.resources import SharedResources
from turngate.store.base import StoreError

STORE_RETRY_DELAY = 1.0


class FileRelay:
    """One for each time that the session is opened in a process."""

    def __init__(
        self, resources: SharedResources, files: SessionFiles, config: Config, capabilities: Capabilities
    ) -> None:
        self.sent = SentFiles()
        self._resources, self._files, self._config, self._capabilities = (
            resources,
            files,
            config,
            capabilities,
        )
        self._waiting: list[RuntimeMessage] = []
        self._task: asyncio.Task[None] | None = None

    @property
    def expander(self) -> FileExpander:
        resources = self._resources
        text_bytes = resources.catalog.file_text_bytes(self._config.model, resources.limits.file_text_bytes)
        return FileExpander(self._files, self.sent, self._capabilities, text_bytes)

    def send(self, message: RuntimeMessage, deliver: Callable[[RuntimeMessage], None]) -> None:
        """Deliver it now, unless it is a result with files or images, or such a result is still waiting."""
        if isinstance(message, SendTurn):  # Its input is already expanded, and the last turn is over.
            self.cancel()
        if not (self._waiting or _has_files(message)):
            deliver(message)
            return
        self._waiting.append(message)
        if len(self._waiting) == 1:
            self._task = self._resources.spawn(self._deliver_in_order(self._waiting, deliver))

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()
        self._waiting, self._task = [], None
        self.sent.texts.clear()

    async def _deliver_in_order(
        self, waiting: list[RuntimeMessage], deliver: Callable[[RuntimeMessage], None]
    ) -> None:
        while waiting:
            try:
                message = await self._expanded(waiting[0])
            except StoreError:  # The turn's time limit ends this.
                await asyncio.sleep(STORE_RETRY_DELAY)
                continue
            deliver(message)
            del waiting[0]

    async def _expanded(self, message: RuntimeMessage) -> RuntimeMessage:
        if not isinstance(message, SendResult):
            return message
        content = await self.expander.content(message.result.content)
        self.sent.expect_echo(as_parts(content), as_parts(message.result.content))
        return dataclasses.replace(message, result=replace(message.result, content=content))


def _has_files(message: RuntimeMessage) -> bool:
    parts = as_parts(message.result.content) if isinstance(message, SendResult) else ()
    return not all(isinstance(part, TextPart) for part in parts)
