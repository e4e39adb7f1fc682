"""Gives an untitled session a title after a turn, if its preset has `auto_title`."""

import asyncio
from typing import TYPE_CHECKING

from turngate.protocol.conversation.parts import text_of
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import new_id
from turngate.protocol.log_events import SessionUpdated, TurnAccepted
from turngate.sessions.machine import records
from turngate.sessions.machine.turn_records import EndedTurn

if TYPE_CHECKING:
    from turngate.sessions.lifecycle import SessionLifecycle
    from turngate.sessions.titles.title_model import TitleModel, TitleRequest

MAX_ATTEMPTS = 3
"""How often the model is asked in a session's whole life: at most once after each completed turn."""


class AutoTitle:
    __slots__ = ("_session", "_task", "_unbilled")

    def __init__(self, session: "SessionLifecycle") -> None:
        self._session = session
        self._task: asyncio.Task[None] | None = None
        self._unbilled: TitleRequest | None = None

    def turn_completed(self, turn_id: str) -> None:
        resources = self._session.resources
        model, preset = resources.title_model, resources.presets.of(self._session.config)
        enabled = preset and preset.auto_title and not resources.draining
        if model and enabled and self._wanted and (self._task is None or self._task.done()):
            self._task = resources.spawn(self._write(model, turn_id))

    def cancel(self) -> None:
        """The session is leaving memory. What the request has cost goes into its last commit."""
        if self._task:
            self._task.cancel()
            self._bill()

    @property
    def _wanted(self) -> bool:
        config = self._session.config
        return config.title is None and not config.choices.title and config.title_attempts < MAX_ATTEMPTS

    async def _write(self, model: "TitleModel", turn_id: str) -> None:
        session = self._session
        log, config = session.log, session.config
        await session.flush()
        if config.owner is not None:
            try:
                await session.resources.quotas.check_step(config.owner)
            except TurngateError:
                return
        text = await self._input_text(turn_id)
        if not text.strip() or model.slots.locked():
            return
        async with model.slots:
            # A caller's change copies the configuration and then waits, so this takes the same lock.
            async with session.lock:
                if not self._wanted:
                    return
                config.title_attempts += 1
                log.save_config()
            self._unbilled = model.new_request(log.session_id, config.model, text)
            title = await model.ask(self._unbilled)
            self._bill()
        async with session.lock:
            if title and not config.choices.title:
                config.title = title
                log.save_config()
                log.event(SessionUpdated(title=title))

    async def _input_text(self, turn_id: str) -> str:
        archive = self._session.archive
        turn = await archive.record(records.TURN + turn_id, EndedTurn)
        return text_of((await archive.event(turn.accepted_seq, TurnAccepted)).input) if turn else ""

    def _bill(self) -> None:
        request, self._unbilled = self._unbilled, None
        if request is None:
            return
        usage, estimated = request.usage()
        if usage.total_tokens:
            self._session.log.add_usage(new_id("title"), request.model, usage, estimated=estimated)
