"""A session's stay in a runtime process: finding one, restoring the session there, and starting its turns."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable

from turngate.drivers.base import Runtime, RuntimeSession, SessionSpec
from turngate.pool import PoolHandle
from turngate.protocol.content import Content
from turngate.protocol.errors import TurngateError
from turngate.sessions.log.archive import Archive
from turngate.sessions.machine import prompt, records
from turngate.sessions.machine.core import Core
from turngate.sessions.machine.records import Ending, Turn, TurnInput
from turngate.sessions.services import Services

logger = logging.getLogger(__name__)

OPEN_ATTEMPTS = 3
"""A process may die while a session is being restored in it."""
STORE_RETRY_DELAY = 0.25
DRAIN_PATIENCE = 2.0
"""How long a stopping gateway waits for a runtime to close a session. The process is stopped next anyway."""


class Runner:
    def __init__(
        self, services: Services, core: Core, archive: Archive, flush: Callable[[], Awaitable[None]]
    ) -> None:
        self.next_input: tuple[str, TurnInput] | None = None
        """The active turn's id and input, when they are at hand and need not be read back."""
        self._services = services
        self._core = core
        self._archive = archive
        self._flush = flush
        self._place: PoolHandle | None = None
        self._runtime: Runtime | None = None
        self._link: RuntimeSession | None = None
        self._task: asyncio.Task[None] | None = None
        self._queued: Turn | None = None
        self._closing: asyncio.Task[None] | None = None
        self._stopped = False

    @property
    def link(self) -> RuntimeSession | None:
        """The session in its process, if it is in one that lives."""
        return self._link if self._runtime and self._runtime.alive else None

    @property
    def can_leave(self) -> bool:
        """Whether the session could be restored elsewhere with nothing lost."""
        return self.link is None or self._core.state.memory != "process"

    @property
    def busy(self) -> bool:
        return self._task is not None

    async def open(self) -> RuntimeSession:
        """Put the session in a process without starting a turn."""
        for _ in range(OPEN_ATTEMPTS - 1):
            runtime = await self._my_place().acquire()
            try:
                return await self._open_in(runtime)
            except TurngateError:
                if runtime.alive:
                    raise
        return await self._open_in(await self._my_place().acquire())

    def follow(self) -> None:
        """Act on a change of the active turn: give back the process, or find one."""
        turn = self._core.active
        if self._task is not None:
            if self._queued is not None and self._queued is not turn:
                self._queued = None
                self._task.cancel()
            return
        if self._place and self._closing is None and not self._core.attached:
            self._place.end_turn()
        if turn and not self._core.attached and not self._stopped and not self._services.draining:
            self._task = self._services.spawn(self._start(turn))
            self._task.add_done_callback(self._started)

    def drop(self, *, leave: bool = False) -> None:
        """Close the session in its process, stopping any turn there. `leave` also gives up its place."""
        link, self._link, self._runtime = self._link, None, None
        place = self._place
        if leave:
            self._place = None
        if link or (leave and place):
            self._closing = self._services.spawn(self._close(link, place, leave, self._closing))

    def stop(self) -> None:
        """Leave the process for good."""
        self._stopped = True
        if self._task and self._queued:
            self._task.cancel()
        self.drop(leave=True)

    async def settled(self) -> None:
        """With no turn to start, wait until the session is neither being restored nor being closed."""
        patience = DRAIN_PATIENCE if self._stopped and self._services.draining else None
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(patience):
                while pending := [task for task in (self._closing, self._task) if task]:
                    await asyncio.wait(pending)

    def _my_place(self) -> PoolHandle:
        config = self._core.log.config
        if self._place is None:
            self._place = self._services.pool(config.runtime).handle(config.owner)
        return self._place

    def _started(self, task: asyncio.Task[None]) -> None:
        self._task = self._queued = None
        if self._stopped:
            self.drop(leave=True)
        else:
            self.follow()

    async def _close(
        self,
        link: RuntimeSession | None,
        place: PoolHandle | None,
        leave: bool,
        earlier: asyncio.Task[None] | None,
    ) -> None:
        try:
            if earlier:
                await asyncio.wait([earlier])
            if link:
                await link.close()
        finally:
            if place:
                place.end_turn()
                if leave:
                    place.release()
            if self._closing is asyncio.current_task():
                self._closing = None

    def _wanted(self, turn: Turn) -> bool:
        return self._core.active is turn and not self._stopped

    async def _start(self, turn: Turn) -> None:
        try:
            for attempts_left in reversed(range(OPEN_ATTEMPTS)):
                if await self._try_to_start(turn, retry=attempts_left > 0):
                    return
        except TurngateError as error:
            if self._services.journal.failure:
                await asyncio.sleep(STORE_RETRY_DELAY)  # the turn is stored or will be: it waits, and goes on
            elif self._wanted(turn):
                self._core.stop(turn, Ending("error", error.detail, error.retryable))
        except Exception:
            logger.exception("a turn could not start", extra={"turn_id": turn.id})
            if self._wanted(turn):
                self._core.stop(turn, Ending("error", "the gateway could not start the turn"))

    async def _try_to_start(self, turn: Turn, *, retry: bool) -> bool:
        """False if the process died meanwhile, and another should be tried."""
        while self._closing:
            await asyncio.wait([self._closing])
        await self._check_quotas(turn)
        if not self._wanted(turn):
            return True
        place, began = self._my_place(), self._core.log.now()
        self._queued = turn
        runtime = await place.begin_turn(free_to_move=self.can_leave)
        self._queued = None
        self._services.metrics.observe("queue", self._core.log.now() - began)
        try:
            link = await self._open_in(runtime)
            content = await self._content(turn, runtime) if self._wanted(turn) else None
        except TurngateError:
            if runtime.alive or not retry:
                raise
            place.end_turn()
            return False
        if self._wanted(turn):
            self._core.attach(link, runtime.capabilities, content)
        elif turn.heard:
            self.drop()  # it was restored without the cut that ended the turn
        return True

    async def _check_quotas(self, turn: Turn) -> None:
        """The turns ahead of a queued one may have used up what was left when it was accepted."""
        owner, was_queued = self._core.log.config.owner, turn.first_seq != turn.accepted_seq
        if turn.metered and owner is not None and was_queued and not turn.started:
            await self._flush()
            await self._services.quotas.check_step(owner)

    async def _content(self, turn: Turn, runtime: Runtime) -> Content | None:
        """The turn's input, or None if it is to carry on."""
        state, log = self._core.state, self._core.log
        if turn.heard:
            if not (runtime.capabilities.continue_turns and state.memory == "history"):
                raise TurngateError(
                    "unavailable", "the runtime was lost, and this one cannot continue a turn"
                )
            return None
        at_hand, self.next_input = self.next_input, None
        given = at_hand[1] if at_hand and at_hand[0] == turn.id else None
        if given is None or state.recap_from is not None:
            await self._flush()
        given = given or await self._archive.record(records.INPUT + turn.id, TurnInput)
        if given is None:
            raise TurngateError("not_found", "the turn has ended")
        recap = state.recap_from and await prompt.recap(self._archive, state.recap_from, log.seq)
        return prompt.compose(given, recap or None)

    async def _open_in(self, runtime: Runtime) -> RuntimeSession:
        if self._link and self._runtime is runtime:
            return self._link
        if link := self._link:
            self._link = self._runtime = None
            await link.close()
        config, state, can = self._core.log.config, self._core.state, runtime.capabilities
        history = None
        if state.memory == "history" and can.history:
            await self._flush()
            history, _ = await self._archive.history(state.history_base)
        resume = state.resume if state.memory == "files" and can.resume else None
        model = str(self._services.catalog.route(config.model))
        spec = SessionSpec(model, config.system_prompt, config.tools, config.subagents, history or (), resume)
        link = await runtime.open(spec)
        self._link, self._runtime = link, runtime
        if state.resume and state.resume != link.resume:
            self._services.spawn(self._services.erase(config.runtime, state.resume))
        if not self._stopped:
            self._core.reopened(exact=history is not None or link.resumed, resume=link.resume)
        return link
