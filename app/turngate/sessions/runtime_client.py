"""A session's use of its runtime: finding a process, restoring the session there, and starting its turns.

This is the only holder of the session's `RuntimeSession`.
"""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from turngate.drivers.base import Runtime, RuntimeSession, SessionDriver, SessionSpec
from turngate.pool import PoolHandle
from turngate.protocol.errors import TurngateError
from turngate.protocol.give_way import LARGE_BYTES, give_way
from turngate.protocol.parts import Content, text_of
from turngate.protocol.tools import Tool
from turngate.protocol.turn_options import SessionIdentity, TurnOptions
from turngate.sessions import prompt
from turngate.sessions.file_relay import FileRelay
from turngate.sessions.files import SessionFiles
from turngate.sessions.log import model_requests
from turngate.sessions.log.archive import Archive
from turngate.sessions.log.resumption import cut_point
from turngate.sessions.machine import effects, records
from turngate.sessions.machine.listener import RuntimeListener
from turngate.sessions.machine.model_choices import turn_options
from turngate.sessions.machine.records import Config, Ending, OpenTurn, TurnInput
from turngate.sessions.machine.turns import SessionMachine
from turngate.sessions.removed_messages import withhold_removed
from turngate.sessions.resources import SharedResources
from turngate.store.base import StoreError

logger = logging.getLogger(__name__)

OPEN_ATTEMPTS = 3
"""A process may die while a session is being restored in it."""
WORKSPACE_STEP_BYTES = 256 * 1024
"""A smaller change in a workspace's size is not worth a commit."""
STORE_RETRY_DELAY = 0.25
DRAIN_TIMEOUT = 2.0
"""How long a stopping gateway waits for a runtime to close a session. The process is stopped next anyway."""


def send_message(
    to: RuntimeSession, message: effects.RuntimeMessage, new_sink: Callable[[], RuntimeListener]
) -> None:
    match message:
        case effects.SendTurn(None, after_round, options):
            to.continue_turn(after_round, new_sink(), options)
        case effects.SendTurn(content, _, options) if content is not None:
            to.start_turn(content, new_sink(), options)
        case effects.SendSteer(text):
            to.steer(text)
        case effects.SendInterrupt():
            to.interrupt()
        case effects.SendEdit(runtime_id, args):
            to.edit_call(runtime_id, args)
        case effects.SendResult(runtime_id, result):
            to.respond_tool(runtime_id, result.content, result.is_error, result.details, result.context)
        case effects.SendDecision(runtime_id, decision, reason):
            to.respond_permission(runtime_id, decision, reason)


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
        self.cached_input: tuple[str, TurnInput] | None = None
        """The active turn's id and input, which saves reading it back from the store."""
        self._resources = resources
        self._machine = machine
        self._archive = archive
        self._files = files
        self._relay: FileRelay | None = None
        self._flush = flush
        self._run_effects = run_effects
        self._handle: PoolHandle | None = None
        self._process: Runtime | None = None
        self._session: RuntimeSession | None = None
        self._given = machine.log.config
        """The configuration that `_session` has, which is a copy once it is loaded."""
        self._tools: list[Tool] = []
        """The tools that `_session` has."""
        self._starting: asyncio.Task[None] | None = None
        self._closing: asyncio.Task[None] | None = None
        self._queued: OpenTurn | None = None
        """The turn for which `_starting` waits in the pool's queue."""
        self._stopped = False

    @property
    def loaded(self) -> RuntimeSession | None:
        """The session in its process, if it is in one that is alive."""
        return self._session if self._process and self._process.alive else None

    @property
    def can_unload(self) -> bool:
        """Whether the session could be restored elsewhere with nothing lost."""
        return self.loaded is None or self._machine.state.memory != "process"

    @property
    def starting(self) -> bool:
        return self._starting is not None

    def send(self, message: effects.RuntimeMessage) -> None:
        if (session := self._session) and (relay := self._relay):
            new_sink = partial(RuntimeListener, self._machine, self._run_effects, relay.sent)
            relay.send(message, lambda ready: send_message(session, ready, new_sink))

    async def load(self) -> RuntimeSession | None:
        """Put the session in a process without starting a turn, unless it would need one to itself."""
        config = self._machine.log.config
        if isinstance(driver := self._resources.drivers[config.runtime], SessionDriver):
            driver.check_model(str(self._resources.catalog.route(config.model)))
            return None
        for _ in range(OPEN_ATTEMPTS - 1):
            process = await self._pool_handle().acquire()
            try:
                return await self._load_in(process)
            except TurngateError:
                if process.alive:
                    raise
        return await self._load_in(await self._pool_handle().acquire())

    async def update(self, config: Config) -> None:
        """Give the loaded session this model and these tools."""
        session, given = self.loaded, self._given
        if session and config.model != given.model:
            await session.set_model(str(self._resources.catalog.route(config.model)))
            given.model = config.model
        if session and (tools := config.offered) != self._tools:
            await session.set_tools(tools)
            self._tools = tools

    def offer_tools(self) -> None:
        """Give a running turn the tools of the pages that are open now, if its runtime can take them."""
        attempt, tools = self._machine.attempt, self._machine.log.config.offered
        if self._session and attempt and attempt.capabilities.live_tools and tools != self._tools:
            self._session.offer_tools(tools)
            self._tools = tools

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
        session, handle = self._session, self._handle
        self._session = self._process = None
        if self._relay:
            self._relay.cancel()
        if release:
            self._handle = None
        if session or (release and handle):
            self._closing = self._resources.spawn(self._close(session, handle, release, self._closing))

    def stop(self) -> None:
        """Unload the session for good."""
        self._stopped = True
        if self._starting and self._queued:
            self._starting.cancel()
        self.unload(release=True)

    async def wait_until_idle(self) -> None:
        """With no turn to start, wait until the session is neither being restored nor being closed."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_TIMEOUT if self._stopped and self._resources.draining else None):
                while pending := [task for task in (self._closing, self._starting) if task]:
                    await asyncio.wait(pending)

    def _count_workspace(self, size: int) -> None:
        state = self._machine.state
        if not self._stopped and abs(size - state.workspace_bytes) >= WORKSPACE_STEP_BYTES:
            state.size, state.workspace_bytes = state.size + size - state.workspace_bytes, size
            self._machine.log.touch()

    def _pool_handle(self) -> PoolHandle:
        config = self._machine.log.config
        new = self._machine.state.resume is None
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
        session: RuntimeSession | None,
        handle: PoolHandle | None,
        release: bool,
        earlier: asyncio.Task[None] | None,
    ) -> None:
        try:
            if earlier:
                await asyncio.wait([earlier])
            if session:
                await session.close()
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
        log = self._machine.log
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
            await self._load_in(process)
            request = await self._input(turn, process) if self._wanted(turn) else None
            if request and request[0] and self._relay:
                request = await self._relay.expander.content(request[0]), request[1]
        except TurngateError:
            if process.alive or not retry:
                raise
            handle.end_turn()
            return False
        if request and self._wanted(turn) and self._session:
            self._machine.attach(process.capabilities, *request)
            self._run_effects()
        elif turn.input_acknowledged:
            self.unload()  # It was restored without the `Cut` that ended the turn.
        return True

    async def _input(self, turn: OpenTurn, process: Runtime) -> tuple[Content | None, TurnOptions]:
        """The turn's input, or None if the turn is to be resumed, and its options."""
        config, state, can = self._machine.log.config, self._machine.state, process.capabilities
        if turn.input_acknowledged and not (can.continue_turns and state.memory == "history"):
            raise TurngateError("unavailable", "the runtime was lost, and this one cannot continue a turn")
        cached, self.cached_input = self.cached_input, None
        given = cached[1] if cached and cached[0] == turn.id else None
        size = len(text_of(given.content)) if given else 0
        if given is None or state.recap_from is not None or size >= LARGE_BYTES:
            await self._flush()
            await give_way(size)  # Storing a large input and sending it would otherwise fill the same pass.
        given = given or await self._archive.record(records.INPUT + turn.id, TurnInput)
        if given is None:
            raise TurngateError("not_found", "the turn has ended")
        rounds_left = max(self._resources.limits.steps_per_turn - turn.steps, 1)
        options = turn_options(self._resources.catalog, config, state, can, given, rounds_left)
        if can.session_identity:
            log = self._machine.log
            identity = SessionIdentity(log.session_id, config.owner, config.attributes, log.traceparent())
            options = replace(options, identity=identity)
        if turn.input_acknowledged and turn.can_continue_answer and can.continue_answers:
            seq = self._machine.log.seq
            await self._flush()
            cut = await cut_point(self._archive, turn, state.history_edits, seq)
            return None, replace(options, context=None, after_error=False, cut=cut)
        if turn.input_acknowledged:
            return None, options.after_first_round()
        context = None if can.newest_context else given.context
        state.context_in_input |= bool(context)
        recap = state.recap_from and await prompt.recap(
            self._archive, state.recap_from, self._machine.log.seq
        )
        date = None if config.prompt_date == self._given.prompt_date else config.prompt_date
        return prompt.compose(given, recap or None, context, date), options

    def _must_reopen(self, process: Runtime) -> bool:
        """Whether the loaded session lacks a change that a runtime only takes when it opens a session."""
        config, given = self._machine.log.config, self._given
        loaded_prompt = given.system_prompt
        if loaded_prompt and given.prompt_date and config.prompt_date and not self.can_unload:
            # Reopening would lose the exact history, so the new date goes with each turn's input instead.
            loaded_prompt = loaded_prompt.replace(given.prompt_date, config.prompt_date)
        return (
            config.system_prompt not in (given.system_prompt, loaded_prompt)
            or config.subagents != given.subagents
            or (config.model != given.model and not process.capabilities.model_change)
        )

    async def _load_in(self, process: Runtime) -> RuntimeSession:
        if (loaded := self._session) and self._process is process and not self._must_reopen(process):
            await self.update(self._machine.log.config)
            if not loaded.stale:
                return loaded
        if earlier := self._session:
            self._session = self._process = None
            await earlier.close()
        config, state, can = replace(self._machine.log.config), self._machine.state, process.capabilities
        history, relay = None, FileRelay(self._resources, self._files, self._machine.log.config, can)
        if state.memory == "history" and can.history:
            await self._flush()
            history, edits = await self._archive.history(state.history_base)
            if removed := await self._archive.record(records.REMOVED, records.Removed):
                withhold_removed(history, edits, removed)
            history = await relay.expander.history(history)
        resume = state.resume if state.memory == "files" and can.resume else None
        model = str(self._resources.catalog.route(config.model))
        known = await model_requests.landmarks(self._archive) if state.model_requests else ()
        tools = self._machine.calls.tools_to_load()
        spec = SessionSpec(
            model,
            config.system_prompt,
            tools,
            config.subagents,
            history or (),
            resume,
            known,
            self._machine.log.session_id,
            self._count_workspace,
        )
        session = await process.open(spec)
        self._relay, self._tools = relay, tools
        self._session, self._process, self._given = session, process, config
        if state.resume and state.resume != session.resume:
            self._resources.spawn(self._resources.erase(config.runtime, state.resume))
        if not self._stopped:
            if (own_tools := list(session.own_tools)) != config.own_tools:
                self._machine.log.config.own_tools = own_tools
                if state.turns:  # Otherwise the session is new, and is about to be stored.
                    self._machine.log.save_config()
            self._machine.reopened(exact=history is not None or session.resumed, resume=session.resume)
        return session
