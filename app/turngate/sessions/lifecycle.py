"""One session in memory: its state machine, tied to the journal, the clock, a runtime and its clients."""

import asyncio
import dataclasses
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from turngate.drivers.base import Capabilities
from turngate.protocol.errors import Closing, TurngateError
from turngate.protocol.usage import Usage
from turngate.sessions.checks import Checks
from turngate.sessions.files.stored import SessionFiles
from turngate.sessions.log.archive import Archive
from turngate.sessions.log.feed import Feed
from turngate.sessions.log.gaps import NO_GAPS, Gaps
from turngate.sessions.machine import effects
from turngate.sessions.machine.config import Config
from turngate.sessions.machine.records import Ending, OpenTurn, State
from turngate.sessions.machine.turns import SessionMachine
from turngate.sessions.resources import SharedResources, StoredRequest
from turngate.sessions.runtime.client import RuntimeClient
from turngate.sessions.titles.auto_title import AutoTitle
from turngate.sessions.views import server_request_view
from turngate.store.base import Batch

logger = logging.getLogger(__name__)

MIN_CLOCK_STEP = 2.0
"""If the wall clock jumps by this many seconds, it has been set, and deadlines are moved with it."""


class SessionLifecycle:
    """The journal's `Writer`, and the layer that runs the state machine's effects."""

    def __init__(
        self,
        resources: SharedResources,
        session_id: str,
        config: Config,
        state: State,
        *,
        seq: int,
        epoch: int,
        on_closed: Callable[["SessionLifecycle"], None],
        gaps: Gaps = NO_GAPS,
    ) -> None:
        self.resources = resources
        self.id = session_id
        self.config = config
        self.state = state
        self.epoch = epoch
        self._clock_offset = time.time() - time.monotonic()
        on_event = resources.webhooks.add if resources.settings.webhooks else None
        self.log = resources.new_outbox(session_id, config, state, seq, self._now, self._wake, on_event)
        self.machine = SessionMachine(self.log, resources.limits, resources.redact)
        self.feed = Feed(resources.store, session_id, seq, gaps)
        self.archive = Archive(resources.store, session_id, gaps)
        self.files = SessionFiles(self)
        self.runtime = RuntimeClient(
            resources, self.machine, self.archive, self.files, self.flush, self.run_effects
        )
        self.lock = asyncio.Lock()
        """Held by commands that wait between checking the state and changing it."""
        self.input_lock = asyncio.Lock()
        """Held while a turn or a steer is checked and accepted. Take it before `lock`."""
        self.used_at = time.monotonic()
        self.refusal: TurngateError | None = None
        """Set once the session is leaving memory. Every later command gets this error."""
        self._on_closed = on_closed
        self._journaled = False
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at: float | None = None
        self._turn_waiters: dict[str, asyncio.Event] = {}
        self._checks = Checks(resources, self.machine, self.run_effects)
        self._auto_title = AutoTitle(self)
        self._writing_bytes = 0
        self._writing_requests: list[StoredRequest] | None = None

    @property
    def owner_or_id(self) -> str:
        """The key by which helper processes, such as the argument checker, are shared fairly."""
        return self.config.owner or self.id

    # Life cycle

    def begin(self) -> None:
        """Start committing the session's changes. It must be in the store, and held by this node."""
        self._journaled = True
        restored_seq = self.feed.gaps.restored_seq
        self.machine.end_restored_turns(restored_seq)
        self.machine.schedule.end_restored(restored_seq, self.resources.store.restored_at / 1e6)
        self.machine.recover()
        if self.log.changed or self.state.turns:
            self.log.save_state()
            self._wake(True)
        self.run_effects()

    def close(self, code: Closing, reason: str) -> None:
        """Leave memory. Unstored changes are dropped, which is safe because no client has seen them."""
        self.refuse(code, reason)
        if self._journaled:
            self._journaled = False
            self.log.close()
            self.resources.journal.forget(self)
            self.resources.publish_requests(self.id, [])
            self._on_closed(self)
        self.feed.close(code, reason)
        for waiter in self._turn_waiters.values():
            waiter.set()

    def refuse(self, code: Closing, reason: str) -> None:
        """Take no more commands, and ignore the runtime and the clock."""
        if self.refusal is None:
            gone = code is Closing.NOT_FOUND
            self.refusal = TurngateError("not_found" if gone else "unavailable", reason)
            self.machine.detach()
            self._checks.cancel()
            self._auto_title.cancel()
            self.runtime.stop()
            self._set_timer(None)

    def check(self) -> None:
        """Raise unless a command may change the session now."""
        if self.refusal:
            raise TurngateError(self.refusal.kind, self.refusal.detail)
        self.resources.journal.check()

    def check_memory(self, more: int = 0) -> None:
        """Raise `quota` if the session is ephemeral, and the node has no room for `more` bytes of it."""
        limit = self.resources.limits.ephemeral_bytes
        if self.config.ephemeral and self.resources.store.sessions.memory_bytes + more > limit:
            raise TurngateError("quota", f"this node's ephemeral_bytes ({limit}) is reached", retry_after=60)

    def mark_used(self) -> None:
        """Start the session's idle time again."""
        self.used_at = time.monotonic()

    async def flush(self) -> None:
        """Wait until everything so far is stored. Nothing is told to a caller before that."""
        await self.resources.journal.flush(self)
        if not self._journaled:
            self.check()

    async def ended(self, turn_id: str) -> None:
        """Wait until that turn has ended. `queue_timeout` and `turn_timeout` bound the wait."""
        if self.state.open_turn(turn_id):
            self.check()
            await self._turn_waiters.setdefault(turn_id, asyncio.Event()).wait()
        await self.flush()

    async def capabilities(self) -> Capabilities:
        pool = self.resources.pool(self.config.runtime)
        return pool.capabilities or await pool.describe_capabilities()

    # For the journal

    @property
    def unstored_bytes(self) -> int:
        return self.log.size

    def take(self) -> Batch:
        self._writing_bytes = self.log.size
        if not self.log.changed:
            return self.log.take(self.epoch)
        self._now()
        self._set_timer(self.machine.deadline())
        self._writing_requests = [
            StoredRequest(server_request_view(self.log, call), call.source)
            for call in self.state.calls
            if call.executor == "server" and call.kind == "tool" and call.request_id
        ]
        batch, cost = self.log.take(self.epoch), self.resources.catalog.cost
        batch.usage = [dataclasses.replace(row, cost=cost(row.model, row.usage)) for row in batch.usage]
        return batch

    def stored(self, batch: Batch) -> None:
        if not self._journaled:
            return
        if batch.frames:
            self.feed.publish(batch.frames, self._writing_bytes)
            if self.state.deleted and self.feed.seq == self.log.seq:
                self.feed.last_frame = batch.frames[-1]
        if self._writing_requests is not None:
            self.resources.publish_requests(self.id, self._writing_requests)
            self._writing_requests = None
            self.resources.webhooks.stored(batch.webhooks)

    def abandon(self, reason: str) -> None:
        logger.warning("session dropped: %s", reason, extra={"session_id": self.id})
        self.close(Closing.TRY_AGAIN, reason)

    # For the state machine

    @contextmanager
    def _step(self) -> Iterator[SessionMachine]:
        """A caller's command changes the state machine inside the block."""
        self.check()
        try:
            yield self.machine
        finally:
            self.run_effects()

    def run_effects(self) -> None:
        """Do what the state machine has asked for. This must follow each of its steps."""
        while self.log.effects:
            match effect := self.log.effects.pop(0):
                case effects.ScheduleTurn():
                    self._checks.cancel()
                    self.runtime.schedule()
                case effects.OfferTools():
                    self.runtime.offer_tools()
                case effects.DropRuntime():
                    self.runtime.unload()
                case effects.CheckArguments(call, tool):
                    self._checks.start_call(call, self.resources.as_served(tool))
                case effects.CheckPrompt():
                    self._checks.start_prompt(effect)
                case effects.CheckOutput():
                    self._checks.start_output(effect)
                case effects.ConfirmCommit(confirm):
                    self.resources.spawn(self._confirm_commit(confirm))
                case effects.CheckQuotas(turn, owner):
                    self.resources.spawn(self._check_quotas(turn, owner))
                case effects.ReportEnding(stop_reason, turn_id, billed, frames):
                    self._report_ending(stop_reason, turn_id, billed)
                    self.resources.long_turns.ended(self, turn_id, frames)
                case effects.ReportRetry(turn_id, cause):
                    ids = {"session_id": self.id, "turn_id": turn_id}
                    logger.warning("a model request is tried again: %s", cause, extra=ids)
                case effects.ReportTiming(name, seconds):
                    self.resources.metrics.observe(name, seconds)
                case _:
                    self.runtime.send(effect)

    async def _confirm_commit(self, confirm: Callable[[], None]) -> None:
        with suppress(TurngateError):  # If the store fails, the session is dropped and the turn with it.
            await self.flush()
            confirm()

    def _report_ending(self, stop_reason: str, turn_id: str, billed: Usage) -> None:
        self.mark_used()
        self.resources.metrics.turn_ended(self.config.runtime, stop_reason, billed)
        logger.info("turn ended: %s", stop_reason, extra={"session_id": self.id, "turn_id": turn_id})
        if waiter := self._turn_waiters.pop(turn_id, None):
            waiter.set()
        if stop_reason == "completed":
            self._auto_title.turn_completed(turn_id)

    def _wake(self, urgent: bool) -> None:
        if self._journaled:
            self.resources.journal.mark(self, urgent)

    async def _check_quotas(self, turn: OpenTurn, owner: str) -> None:
        try:
            await self.flush()
            self.check_memory()
            await self.resources.quotas.check_step(owner)
        except TurngateError as error:
            if error.kind == "quota" and self.machine.active is turn and not self.refusal:
                self.machine.stop(turn, Ending("error", error.detail, retryable=True))
                self.run_effects()

    def _now(self) -> float:
        """The wall clock. Deadlines are wall-clock times, so if it has been set, they are moved first."""
        now = time.time()
        if abs(step := now - time.monotonic() - self._clock_offset) >= MIN_CLOCK_STEP:
            self._clock_offset += step
            self._timer_at = self._timer_at and self._timer_at + step
            self.machine.clock_stepped(step)
        return now

    def _set_timer(self, at: float | None) -> None:
        """Have `_tick` run by that time. An earlier timer is kept, since `_tick` sets the next one."""
        if self.refusal:
            at = None
        if at is not None and self._timer_at is not None and self._timer_at <= at:
            return
        if self._timer:
            self._timer.cancel()
        self._timer_at = at
        self._timer = (
            None if at is None else asyncio.get_running_loop().call_later(at - time.time(), self._tick)
        )

    def _tick(self) -> None:
        self._timer = self._timer_at = None
        self._now()
        self.machine.tick()
        self.run_effects()
        self._set_timer(self.machine.deadline())
