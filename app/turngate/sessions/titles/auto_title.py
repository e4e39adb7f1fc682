"""Gives an untitled session a title after a turn, if its preset has `auto_title`."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from turngate.protocol.conversation.parts import text_of
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import new_id
from turngate.protocol.log_events import SessionUpdated, TurnAccepted
from turngate.sessions.log.archive import Archive
from turngate.sessions.machine import records
from turngate.sessions.machine.outbox import Outbox
from turngate.sessions.machine.turn_records import EndedTurn
from turngate.sessions.resources import SharedResources
from turngate.store.base import UsageRow

if TYPE_CHECKING:
    from turngate.sessions.titles.title_model import TitleModel, TitleRequest

MAX_ATTEMPTS = 3
"""In a session's whole life. Each completed turn makes at most one."""


class AutoTitle:
    def __init__(
        self,
        resources: SharedResources,
        model: "TitleModel",
        log: Outbox,
        archive: Archive,
        lock: asyncio.Lock,
        flush: Callable[[], Awaitable[None]],
    ) -> None:
        self._resources = resources
        self._model = model
        self._log = log
        self._archive = archive
        self._lock = lock
        self._flush = flush
        self._task: asyncio.Task[None] | None = None
        self._unbilled: TitleRequest | None = None

    def turn_completed(self, turn_id: str) -> None:
        if self._wanted and (self._task is None or self._task.done()):
            self._task = self._resources.spawn(self._write(turn_id))

    def cancel(self) -> None:
        """The session is leaving memory. What the request has cost goes into its last commit."""
        if self._task:
            self._task.cancel()
            self._bill()

    @property
    def _wanted(self) -> bool:
        config = self._log.config
        return config.title is None and not config.choices.title and config.title_attempts < MAX_ATTEMPTS

    async def _write(self, turn_id: str) -> None:
        log, config = self._log, self._log.config
        await self._flush()
        if config.owner is not None:
            try:
                await self._resources.quotas.check_step(config.owner)
            except TurngateError:
                return
        text = await self._input_text(turn_id)
        if not text.strip() or self._model.slots.locked():
            return
        async with self._model.slots:
            # A caller's change copies the configuration and then waits, so this takes the same lock.
            async with self._lock:
                if not self._wanted:
                    return
                config.title_attempts += 1
                log.save_config()
            self._unbilled = self._model.new_request(log.session_id, config.model, text)
            title = await self._model.ask(self._unbilled)
            self._bill()
        async with self._lock:
            if title and not config.choices.title:
                config.title = title
                log.save_config()
                log.event(SessionUpdated(title=title))

    async def _input_text(self, turn_id: str) -> str:
        turn = await self._archive.record(records.TURN + turn_id, EndedTurn)
        return text_of((await self._archive.event(turn.accepted_seq, TurnAccepted)).input) if turn else ""

    def _bill(self) -> None:
        request, self._unbilled = self._unbilled, None
        if request is None:
            return
        log, (usage, estimated) = self._log, request.usage()
        if usage.total_tokens:
            owner, attributes = log.config.owner, log.config.attributes
            row = UsageRow(
                owner, log.session_id, new_id("title"), request.model, log.now(), usage, estimated, attributes
            )
            log.save_state().usage.append(row)
