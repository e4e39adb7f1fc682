"""What an authorized caller does with a session's turns, over any transport.

Each command checks, changes the state machine in one step, and waits for that to be stored before it answers.
"""

import logging
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

from msgspec import Raw
from msgspec.structs import replace

from turngate.access.caller import Caller
from turngate.protocol import views
from turngate.protocol.conversation.content import check_caller_content, check_content
from turngate.protocol.conversation.parts import images_of, length_of, text_of
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import digest
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.limits import MAX_MESSAGE_BYTES, MAX_OUTPUT_SCHEMA_BYTES
from turngate.protocol.log_events import Origin
from turngate.protocol.utils.give_way import give_way
from turngate.sessions.commands.files import FileCommands
from turngate.sessions.idempotency import request_digest
from turngate.sessions.log.branches import plan_truncation, turns_from
from turngate.sessions.machine import choices, records
from turngate.sessions.machine.endings import INTERRUPTED
from turngate.sessions.machine.model_choices import turn_options
from turngate.sessions.machine.records import OpenTurn, Receipt, TurnInput
from turngate.sessions.machine.turn_records import Truncation
from turngate.sessions.runtime.prompt import RECAP_BYTES
from turngate.sessions.views import scheduled_turn_view, turn_view

logger = logging.getLogger(__name__)

_ENVELOPE_BYTES = 1024
"""Room for the JSON-RPC frame around what a caller sends."""


class InputSteps(NamedTuple):
    """The extra steps with which an adapter's post is accepted as a turn."""

    extend: Callable[[TurnInput], Awaitable[TurnInput]]
    """Adds to the input, once that has passed `before_turn`."""
    prepare: Callable[[], Awaitable[None]]
    """Runs once the turn has passed every check, before it is accepted."""
    record: Callable[[OpenTurn], None]
    """What it stores is committed together with the turn."""


class TurnCommands(FileCommands):
    async def start_turn(
        self,
        caller: Caller,
        content: Any,
        *,
        context: str | None = None,
        model_settings: JsonObject | None = None,
        output_schema: JsonObject | None = None,
        origin: Origin | None = None,
        enforce_quota: bool = False,
        run_at: float | None = None,
        queue: bool = False,
        key: str | None = None,
        replaces: str | None = None,
        socket: Hashable | None = None,
    ) -> views.Turn:
        """Accept a turn or schedule it, or find the one that `key` started before, and return it.

        It takes the place of the turn that it `replaces`, and of all later ones.
        """
        if replaces is not None and run_at is not None:
            raise TurngateError("invalid_request", "replaceTurnId: a turn that has runAt cannot replace one")
        if not caller.operator and (origin or run_at is not None):
            raise TurngateError("forbidden", f"only the operator may set {'origin' if origin else 'runAt'}")
        quota_holder = self._owner() if enforce_quota and caller.operator else caller
        settings = choices.choose_model_settings(self.resources.settings, caller, model_settings)
        sent = TurnInput(check_caller_content(content, "input"), context, settings, output_schema, origin)
        request = request_digest(replaces or "turn" if run_at is None else run_at, sent) if key else ""
        await give_way(length_of(sent.content) if key else 0)
        # Scheduling does not wait for `input_lock`, so that `before_turn` may itself schedule a turn.
        async with self.input_lock if run_at is None else self.lock:
            if key and (earlier := await self.turn_for_key(key, request)):
                return await self.turn(earlier)
            if run_at is not None:
                return await self._schedule(quota_holder, sent, run_at, key, request)
            return await self._accept(
                quota_holder, sent, queue=queue, key=key, request=request, replaces=replaces, socket=socket
            )

    async def _accept(
        self,
        quota_holder: Caller,
        sent: TurnInput,
        *,
        queue: bool,
        key: str | None = None,
        request: str = "",
        scheduled_id: str | None = None,
        replaces: str | None = None,
        steps: InputSteps | None = None,
        socket: Hashable | None = None,
    ) -> views.Turn:
        """Every turn enters the conversation here, at once or when it is due. `input_lock` must be held.

        Nothing is stopped, dropped or prepared until the turn has passed every check.
        """
        resources, metered = self.resources, not quota_holder.operator
        resources.check_open()
        if replaces is None:
            self.machine.check_room(queue=queue)
        elif not (self.active_turn and self.active_turn.id == replaces):
            await self.flush()
            await turns_from(self.archive, replaces, "replaceTurnId")
        screened, context_from_hook = await self._screen(sent, is_steer=False)
        given, encoded = await self._with_stored_files(quota_holder, screened)
        if steps and (extended := await steps.extend(given)) is not given:
            given, encoded = await self._with_stored_files(quota_holder, extended)
        size = len(encoded)
        quota = partial(resources.quotas.new_turn, quota_holder, size, running=lambda: bool(self.active_turn))
        if checked_early := bool(replaces or steps):  # Stopping other turns cannot be undone.
            async with self.lock:
                await self._check_turn(given, size)
                async with quota():
                    pass
            if replaces:
                await self._stop_all()
            if steps:
                await steps.prepare()
        async with self.lock:
            await self._check_turn(given, size)
            await self.archive.find_preview(self.state)
            dropped = await self._plan_truncation(replaces, "replaceTurnId") if replaces else None
            async with quota(counted=checked_early):
                with self._step() as machine:
                    if dropped:
                        machine.truncate(dropped)
                    if not machine.active:
                        machine.configure(resources.presets.resolve(self.config))
                    turn = machine.accept(
                        given, queue=queue, metered=metered, scheduled_id=scheduled_id, encoded=encoded
                    )
                    turn.context_from_hook = context_from_hook
                    machine.calls.page_acted(socket, turn)
                logger.info("turn accepted", extra={"session_id": self.id, "turn_id": turn.id})
                self._remember(key, Receipt(turn.id, request))
                if steps:
                    steps.record(turn)
                if turn is self.active_turn:
                    self.runtime.cached_input = (turn.id, given)
                await self.flush()
        return turn_view(turn)

    async def _check_turn(self, given: TurnInput, size: int) -> None:
        self.resources.check_open()
        self.check_memory(size)
        await self._check_options(given)

    async def _stop_all(self) -> None:
        """Interrupt every open turn. The queued ones go first, so that none of them starts."""
        if self.machine.attempt:
            choices.require((await self.capabilities()).interrupt, "interrupts")
        turn_ids = [turn.id for turn in reversed(self.state.turns)]
        for turn_id in turn_ids:
            await self.ended(await self.interrupt(turn_id))

    async def truncate(self, before_turn_id: str) -> None:
        async with self.lock:
            dropped = await self._plan_truncation(before_turn_id, "beforeTurnId")
            with self._step() as machine:
                machine.truncate(dropped)
            await self.flush()

    async def _plan_truncation(self, turn_id: str, field: str) -> Truncation:
        """`lock` must be held until the plan is carried out."""
        self.check()
        self.machine.require_idle()
        await self.runtime.wait_until_idle()
        await self.flush()
        return await plan_truncation(self.archive, self.state, turn_id, field)

    async def _schedule(
        self, quota_holder: Caller, sent: TurnInput, run_at: float, key: str | None, request: str
    ) -> views.Turn:
        """This works during a drain too, because a tool that is finishing may schedule a follow-up."""
        self.machine.schedule.check_room(run_at)
        await self.resources.quotas.check_bytes(quota_holder)
        given, _ = await self._with_stored_files(quota_holder, sent)
        await self._check_options(given)
        with self._step() as machine:
            turn = machine.schedule.add(given, run_at, metered=not quota_holder.operator)
        logger.info("turn scheduled", extra={"session_id": self.id, "turn_id": turn.id})
        self._remember(key, Receipt(turn.id, request))
        await self.flush()
        self.resources.schedule_changed.set()
        return scheduled_turn_view(turn)

    async def _with_stored_files(self, caller: Caller, sent: TurnInput) -> tuple[TurnInput, bytes]:
        """The input with references to its files, and its JSON. Raises if the runtime could not take it."""
        content, file_bytes = await self._accept_files(caller, sent.content, is_input=True)
        given = replace(sent, content=content)
        encoded = encode_for_frame(given, "input", reserve=2 * RECAP_BYTES + file_bytes)
        await give_way(len(encoded))
        if images_of(content):
            choices.require((await self.capabilities()).images, "images")
        return given, encoded

    def _owner(self) -> Caller:
        if self.config.owner is None:
            raise TurngateError("invalid_request", "enforceQuota: this session has no owner")
        return Caller(self.config.owner)

    async def steer(self, caller: Caller, text: str, *, key: str | None = None) -> None:
        """Add a message to the running turn, unless `key` has added it before."""
        check_content(text, "input")
        choices.require((await self.capabilities()).steer, "steering")
        request = request_digest("steer", text) if key else ""
        async with self.input_lock:
            if key and await self.turn_for_key(key, request):
                return
            self.check()  # While the store fails, the turn may have ended only in memory.
            self.machine.steerable_turn()
            screened, _ = await self._screen(TurnInput(text), is_steer=True)
            text = text_of(screened.content)
            self.check_memory(size := len(encode_for_frame(text, "input")))
            async with self.lock, self.resources.quotas.new_turn(caller, size, running=lambda: True):
                with self._step() as machine:
                    self._remember(key, Receipt(machine.steer(text).id, request))
                await self.flush()

    async def _screen(self, given: TurnInput, *, is_steer: bool) -> tuple[TurnInput, bool]:
        """Every turn and steer passes the application's `before_turn` here, before anything is stored.

        `lock` must not be held, because the hook may itself read or change this session.
        """
        self.check()
        return await self.resources.hooks.screen_input(self.id, self.config, given, is_steer=is_steer)

    async def interrupt(self, turn_id: str | None) -> str:
        """Begin to stop that turn, or else the running one, and return its id for `Session.ended`."""
        if self.machine.attempt and turn_id in (None, self.state.turns[0].id):
            choices.require((await self.capabilities()).interrupt, "interrupts")
        with self._step() as machine:
            if scheduled := machine.schedule.find(turn_id):
                machine.schedule.end(scheduled, INTERRUPTED)
                return scheduled.id
            if turn := next((turn for turn in self.state.turns if turn_id in (None, turn.id)), None):
                machine.stop(turn)
                return turn.id
        if turn_id is None:
            raise TurngateError("no_active_turn", "there is no running turn to interrupt")
        return (await self.ended_turn(turn_id)).id

    async def _check_options(self, given: TurnInput) -> None:
        """Refuse options that would fail the turn. The session's own were checked when they were set."""
        if given.model_settings is None and given.output_schema is None and given.context != "":
            return
        resources, can = self.resources, await self.capabilities()
        config = resources.presets.resolve_without_prompt(self.config)
        turn_options(resources.catalog, config, self.state, can, given, 0)
        if given.output_schema is not None:
            schema = Raw(encode(given.output_schema))
            if len(schema) > MAX_OUTPUT_SCHEMA_BYTES:
                raise TurngateError("too_large", f"outputSchema is over {MAX_OUTPUT_SCHEMA_BYTES} bytes")
            if problem := await resources.checker.schema_problem(self.owner_or_id, schema):
                raise TurngateError("invalid_request", f"outputSchema: {problem}")

    def _remember(self, key: str | None, receipt: Receipt) -> None:
        if key:
            self.log.put(records.IDEMPOTENCY + digest(key), receipt)


def encode_for_frame(value: Any, name: str, reserve: int = 0) -> bytes:
    """The value as JSON. Raises `too_large` if that and `reserve` more bytes would not fit in a frame."""
    encoded = encode(value)
    if len(encoded) + reserve + _ENVELOPE_BYTES > MAX_MESSAGE_BYTES:
        raise TurngateError("too_large", f"{name} does not fit in a frame of {MAX_MESSAGE_BYTES} bytes")
    return encoded
