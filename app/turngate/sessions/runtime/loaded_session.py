"""A session in a runtime's process: restoring it there, keeping it up to date, and sending it messages.

This is the only holder of the session's `RuntimeSession`.
"""

from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from turngate.drivers.base import Runtime, RuntimeSession, SessionSpec
from turngate.protocol.tools import Tool
from turngate.sessions.commands.removed_messages import withhold_removed
from turngate.sessions.files.relay import FileRelay
from turngate.sessions.files.stored import SessionFiles
from turngate.sessions.log import model_requests
from turngate.sessions.log.archive import Archive
from turngate.sessions.machine import effects, records
from turngate.sessions.machine.listener import RuntimeListener
from turngate.sessions.machine.records import Config
from turngate.sessions.machine.turn_records import Removed
from turngate.sessions.machine.turns import SessionMachine
from turngate.sessions.resources import SharedResources

WORKSPACE_STEP_BYTES = 256 * 1024
"""A smaller change in a workspace's size is not worth a commit."""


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
            to.respond_tool(runtime_id, result)
        case effects.SendDecision(runtime_id, decision, reason):
            to.respond_permission(runtime_id, decision, reason)


class LoadedSession:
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
        self._archive = archive
        self._files = files
        self._relay: FileRelay | None = None
        self._flush = flush
        self._run_effects = run_effects
        self._process: Runtime | None = None
        self._session: RuntimeSession | None = None
        self._given = machine.log.config
        """The configuration that `_session` has, which is a copy once it is loaded."""
        self._tools: list[Tool] = []
        """The tools that `_session` has."""
        self._stopped = False

    @property
    def loaded(self) -> RuntimeSession | None:
        """The session in its process, if it is in one that is alive."""
        return self._session if self._process and self._process.alive else None

    @property
    def can_unload(self) -> bool:
        """Whether the session could be restored elsewhere with nothing lost."""
        return self.loaded is None or self._machine.state.memory != "process"

    def send(self, message: effects.RuntimeMessage) -> None:
        if (session := self._session) and (relay := self._relay):
            new_sink = partial(RuntimeListener, self._machine, self._run_effects, relay.sent)
            relay.send(message, lambda ready: send_message(session, ready, new_sink))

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

    def _count_workspace(self, size: int) -> None:
        state = self._machine.state
        if not self._stopped and abs(size - state.workspace_bytes) >= WORKSPACE_STEP_BYTES:
            state.size, state.workspace_bytes = state.size + size - state.workspace_bytes, size
            self._machine.log.touch()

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
            if removed := await self._archive.record(records.REMOVED, Removed):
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
