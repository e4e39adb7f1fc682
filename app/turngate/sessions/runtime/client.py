"""A session's use of its runtime: finding a process, starting its turns there, and giving it back."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from turngate.drivers.base import Runtime, SessionDriver, SessionSpec
from turngate.pool import PoolHandle
from turngate.protocol.conversation.parts import Content, length_of
from turngate.protocol.errors import TurngateError
from turngate.protocol.turn_options import SessionIdentity, TurnOptions
from turngate.protocol.utils.give_way import LARGE_BYTES, give_way
from turngate.sessions.files.content import FileExpander
from turngate.sessions.files.stored import SessionFiles
from turngate.sessions.log import model_requests
from turngate.sessions.log.archive import Archive
from turngate.sessions.log.removed_messages import history_for_model
from turngate.sessions.log.resumption import cut_point
from turngate.sessions.machine import effects, records
from turngate.sessions.machine.listener import RuntimeListener
from turngate.sessions.machine.model_choices import turn_options
from turngate.sessions.machine.records import Ending, OpenTurn, TurnInput
from turngate.sessions.machine.turns import SessionMachine
from turngate.sessions.resources import SharedResources
from turngate.sessions.runtime import prompt
from turngate.sessions.runtime.loaded_session import LoadedSession
from turngate.store.base import StoreError

logger = logging.getLogger(__name__)

OPEN_ATTEMPTS = 3
"""How many processes are tried, since one may die while a session is being restored in it."""
STORE_RETRY_DELAY = 0.25
DRAIN_TIMEOUT = 2.0
"""How long a stopping gateway waits for a runtime to close a session. The process is stopped next anyway."""


class RuntimeClient:
    def __init__(
        self,
        resources: SharedResources,
        machine: SessionMachine,
        archive: Archive,
        files: SessionFiles,
        flush: Callable[[], Awaitable[None]],
        run_effects: Callable[[], None],
    ) -> None:
        self._resources = resources
        self._machine = machine
        self._log = machine.log
        self._archive = archive
        self._files = files
        self._flush = flush
        self._run_effects = run_effects
        self.cached_input: tuple[str, TurnInput] | None = None
        """The active turn's id and input, which saves reading it back from the store."""
        self._handle: PoolHandle | None = None
        self._loaded: LoadedSession | None = None
        self._stopped = False
        self._starting: asyncio.Task[None] | None = None
        self._closing: asyncio.Task[None] | None = None
        self._queued: OpenTurn | None = None
        """The turn for which `_starting` waits in the pool's queue."""

    @property
    def starting(self) -> bool:
        return self._starting is not None

    @property
    def loaded(self) -> LoadedSession | None:
        """The session in its process, if it is in one that is alive."""
        return self._loaded if self._loaded and self._loaded.process.alive else None

    @property
    def can_unload(self) -> bool:
        """Whether the session could be restored elsewhere with nothing lost."""
        return self.loaded is None or self._log.state.memory != "process"

    def send(self, message: effects.RuntimeMessage) -> None:
        if self._loaded:
            self._loaded.send(message)

    def offer_tools(self) -> None:
        """Give a running turn the tools of the pages that are open now."""
        if self._loaded and self._machine.attempt:
            self._loaded.offer_tools(self._log.config.offered)

    async def load(self) -> None:
        """Have the runtime check a new session, by opening it, unless it would need its own process."""
        config = self._log.config
        if isinstance(driver := self._resources.drivers[config.runtime], SessionDriver):
            driver.check_model(str(self._resources.catalog.route(config.model)))
            return
        for attempts_left in reversed(range(OPEN_ATTEMPTS)):
            process = await self._pool_handle().acquire()
            try:
                await self._load_in(process)
                return
            except TurngateError:
                if process.alive or not attempts_left:
                    raise

    def schedule(self) -> None:
        """Act on a change of the active turn: give back the process, or find one."""
        turn = self._machine.active
        if self._starting:
            if self._queued is not None and self._queued is not turn:
                self._queued = None
                self._starting.cancel()
        elif not self._machine.attempt:
            if self._handle and not self._closing:
                self._handle.end_turn()
            if turn and not self._stopped and not self._resources.draining:
                self._starting = self._resources.spawn(self._start(turn))
                self._starting.add_done_callback(self._started)

    def unload(self, *, release: bool = False) -> None:
        """Close the session in its process, stopping any turn there. `release` also gives up the process."""
        loaded, handle, self._loaded = self._loaded, self._handle, None
        if loaded:
            loaded.drop_waiting()
        if release:
            self._handle = None
        if loaded or (release and handle):
            self._closing = self._resources.spawn(self._close(loaded, handle, release, self._closing))

    def stop(self) -> None:
        """Unload the session for good."""
        self._stopped = True
        if self._starting and self._queued:
            self._starting.cancel()
        self.unload(release=True)

    async def wait_until_idle(self) -> None:
        """Wait until the session is neither being restored nor being closed in a process."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_TIMEOUT if self._stopped and self._resources.draining else None):
                while pending := [task for task in (self._closing, self._starting) if task]:
                    await asyncio.wait(pending)

    def _pool_handle(self) -> PoolHandle:
        config, new = self._log.config, self._log.state.resume is None
        self._handle = self._handle or self._resources.pool(config.runtime).handle(config.owner, new=new)
        return self._handle

    def _started(self, task: asyncio.Task[None]) -> None:
        self._starting = self._queued = None
        if self._stopped:
            self.unload(release=True)
        else:
            self.schedule()

    async def _close(
        self,
        loaded: LoadedSession | None,
        handle: PoolHandle | None,
        release: bool,
        earlier: asyncio.Task[None] | None,
    ) -> None:
        try:
            if earlier:
                await asyncio.wait([earlier])
            if loaded:
                await loaded.driver.close()
        finally:
            if handle:
                handle.end_turn()
                if release:
                    handle.release()
            if self._closing is asyncio.current_task():
                self._closing = None

    def _wanted(self, turn: OpenTurn) -> bool:
        return self._machine.active is turn and not self._stopped

    async def _start(self, turn: OpenTurn) -> None:
        try:
            for attempts_left in reversed(range(OPEN_ATTEMPTS)):
                if await self._try_to_start(turn, retry=attempts_left > 0):
                    return
        except TurngateError as error:
            if self._resources.journal.failure or isinstance(error, StoreError):
                await asyncio.sleep(STORE_RETRY_DELAY)  # The turn stays queued, and is scheduled again.
            else:
                self._fail(turn, Ending("error", error.detail, error.retryable))
        except Exception:
            logger.exception("a turn could not start", extra={"turn_id": turn.id})
            self._fail(turn, Ending("error", "the gateway could not start the turn"))

    def _fail(self, turn: OpenTurn, ending: Ending) -> None:
        if self._wanted(turn):
            self._machine.stop(turn, ending)
            self._run_effects()

    async def _try_to_start(self, turn: OpenTurn, *, retry: bool) -> bool:
        """Return False if the process died meanwhile, and another should be tried."""
        log = self._log
        while self._closing:
            await asyncio.wait([self._closing])
        was_queued = turn.first_seq != turn.accepted_seq and not turn.started
        if was_queued and turn.metered and log.config.owner is not None:
            await self._flush()  # The turns ahead of it may have used up the user's quotas.
            await self._resources.quotas.check_step(log.config.owner)
        if not turn.started:
            await self._resources.presets.refresh(log.config)
        if not self._wanted(turn):
            return True
        if not turn.started:
            self._machine.configure(self._resources.presets.resolve(log.config))
        handle, began, self._queued = self._pool_handle(), log.now(), turn
        process = await handle.begin_turn(free_to_move=self.can_unload)
        self._queued = None
        self._resources.metrics.observe("queue", log.now() - began)
        try:
            loaded = await self._load_in(process)
            request = await self._input(turn, loaded) if self._wanted(turn) else None
        except TurngateError:
            if process.alive or not retry:
                raise
            handle.end_turn()
            return False
        if request and self._wanted(turn) and self._loaded:
            self._machine.attach(process.capabilities, *request)
            self._run_effects()
        elif turn.input_acknowledged:
            self.unload()  # The turn ended meanwhile, and the process lacks the `Cut` that this added.
        return True

    async def _load_in(self, process: Runtime) -> LoadedSession:
        """Bring the session up to date if it is open in that process, and otherwise restore it there."""
        config, loaded = self._log.config, self._loaded
        is_there = loaded and loaded.process is process
        if loaded and is_there and not loaded.must_reopen(config, loses_history=not self.can_unload):
            await loaded.update(config)
            if not loaded.driver.stale:
                return loaded
        if earlier := self._loaded:
            self._loaded = None
            await earlier.driver.close()
        return await self._restore(process)

    async def _restore(self, process: Runtime) -> LoadedSession:
        resources, log, state, can = self._resources, self._log, self._log.state, process.capabilities
        config, expander = replace(log.config), FileExpander(self._files, can)
        history = None
        if state.memory == "history" and can.history:
            await self._flush()
            history = await expander.history(await history_for_model(self._archive, state.history_base))
        known_pieces = await model_requests.known_pieces(self._archive) if state.model_requests else ()
        tools = self._machine.calls.tools_to_load()
        spec = SessionSpec(
            model=str(resources.catalog.route(config.model)),
            system_prompt=config.system_prompt,
            tools=tools,
            subagents=config.subagents,
            history=history or (),
            resume=state.resume if state.memory == "files" and can.resume else None,
            known_pieces=known_pieces,
            session_id=log.session_id,
            on_workspace_size=self._files.count_workspace,
        )
        driver = await process.open(spec)
        new_listener = partial(RuntimeListener, self._machine, self._run_effects, expander.sent)
        self._loaded = LoadedSession(resources, process, driver, config, tools, expander, new_listener)
        if state.resume and state.resume != driver.resume:
            resources.spawn(resources.erase(config.runtime, state.resume))
        if not self._stopped:
            self._machine.set_own_tools(list(driver.own_tools))
            self._machine.reopened(exact=history is not None or driver.resumed, resume=driver.resume)
        return self._loaded

    async def _input(self, turn: OpenTurn, loaded: LoadedSession) -> tuple[Content | None, TurnOptions]:
        """The turn's input, or None if the turn is to be resumed, and its options."""
        log, can = self._log, loaded.process.capabilities
        config, state = log.config, log.state
        if turn.input_acknowledged and not (can.continue_turns and state.memory == "history"):
            raise TurngateError("unavailable", "the runtime was lost, and this one cannot continue a turn")
        cached, self.cached_input = self.cached_input, None
        given = cached[1] if cached and cached[0] == turn.id else None
        size = length_of(given.content) if given else 0
        if given is None or state.recap_from is not None or size >= LARGE_BYTES:
            await self._flush()
        given = given or await self._archive.record(records.INPUT + turn.id, TurnInput)
        if given is None:
            raise TurngateError("not_found", "the turn has ended")
        await give_way(length_of(given.content))
        rounds_left = max(self._resources.limits.steps_per_turn - turn.steps, 1)
        options = turn_options(self._resources.catalog, config, state, can, given, rounds_left)
        if can.session_identity:
            identity = SessionIdentity(log.session_id, config.owner, config.attributes, log.traceparent())
            options = replace(options, identity=identity)
        if turn.input_acknowledged and turn.can_continue_answer and can.continue_answers:
            seq = log.seq
            await self._flush()
            cut = await cut_point(self._archive, turn, state.history_edits, seq)
            return None, replace(options, context=None, after_error=False, cut=cut)
        if turn.input_acknowledged:
            return None, options.after_first_round()
        context = None if can.newest_context else given.context
        state.context_in_input |= bool(context)
        recap = state.recap_from and await prompt.recap(self._archive, state.recap_from, log.seq)
        date = None if config.prompt_date == loaded.config.prompt_date else config.prompt_date
        return await loaded.expander.content(prompt.compose(given, recap or None, context, date)), options
