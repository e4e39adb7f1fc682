"""A node's background work: renewing its lease, resuming and starting turns, and unloading idle sessions."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Iterator

from turngate.protocol.errors import Closing, TurngateError
from turngate.sessions.due_turns import DueTurns
from turngate.sessions.registry import Registry
from turngate.sessions.session import Session
from turngate.store.base import DamagedError, StoreError

logger = logging.getLogger(__name__)

_PAGE = 200
_LONGEST_INTERVAL = 15
_DRAIN_INTERVAL = 0.05
_DAY = 86400
RESTARTING = "the gateway is restarting"


class Maintenance:
    def __init__(
        self,
        registry: Registry,
        *,
        on_handed_over: Callable[[str], None] = lambda session_id: None,
        on_cut_off: Callable[[], None] = lambda: None,
    ) -> None:
        self._on_handed_over = on_handed_over
        """Called for each session that a drain releases with a turn open."""
        self._on_cut_off = on_cut_off
        """Called repeatedly while the lease may have expired and the store cannot be reached."""
        self._erased_up_to = 0
        self._renewed_at = time.monotonic()
        self._renewal: asyncio.Task[None] | None = None
        self._renewal_failure: StoreError | None = None
        self._registry = registry
        self._resources = registry.resources
        self._store = registry.resources.store
        self._limits = registry.resources.limits

    def start(self) -> None:
        limits = self._limits
        if self._store.shared:
            self._every(limits.lease / 4, self._renew)
            self._every(limits.lease / 4, self._erase_announced)
            journal = self._resources.journal
            self._resources.metrics.store_up.set_function(
                lambda: not (journal.failure or self._renewal_failure)
            )
        self._every(limits.idle_session / 4, self._unload_idle)
        if limits.retention_days:
            self._every(limits.retention_days * _DAY / 4, self._delete_expired)

    async def confirm_lease(self) -> None:
        """Renew the lease if it may have expired. If it has, the sessions in memory are dropped."""
        if self._lease_may_have_expired:
            await self._renew()

    @property
    def _lease_may_have_expired(self) -> bool:
        return time.monotonic() - self._renewed_at >= self._limits.lease

    async def take_over(self) -> None:
        """Call this once the node can serve, because `claim_grace` starts when a session is taken over."""
        await self._recover()
        self._every(self._limits.lease / 4, self._recover)
        self._resources.spawn(DueTurns(self._registry).run())

    async def _recover(self) -> None:
        """Take over the sessions that have an open turn and no live node."""
        after = ""
        while not self._resources.draining and (found := await self._store.index.orphans(after, _PAGE)):
            for session_id in found:
                await self._recover_session(session_id)
            after = found[-1]

    async def _recover_session(self, session_id: str) -> None:
        """Loading a session resumes or ends its turn, and finishes a deletion that was cut short."""
        session = self._registry.resident.get(session_id)
        if session is None or session.state.deleted:
            with _skipping_errors(session_id):
                await self._registry.open(session_id)

    async def drain(self, deadline: float, hurry: Callable[[], bool]) -> None:
        """Hand over each session once that loses nothing, and the rest at `deadline` or on `hurry`."""
        resources = self._resources
        alone = not resources.draining and await self._is_alone()
        resources.draining, resources.draining_alone = True, alone
        while alone and time.monotonic() < deadline and not hurry() and not self._suspend_waiting_turns():
            await asyncio.sleep(_DRAIN_INTERVAL)
        resources.draining_alone = False
        while sessions := list(self._registry.resident.values()):
            late = time.monotonic() >= deadline or hurry()
            leaving = [
                self._hand_over(session, late) for session in sessions if late or session.machine.portable
            ]
            await asyncio.gather(*leaving)
            if len(leaving) < len(sessions) or self._registry.resident:
                await asyncio.sleep(_DRAIN_INTERVAL)

    async def _is_alone(self) -> bool:
        with contextlib.suppress(StoreError):
            return not self._store.shared or not await self._store.nodes.peers()
        return False

    def _suspend_waiting_turns(self) -> bool:
        """Suspend turns that wait for a call, while that is safe. Returns whether every session can move."""
        sessions = list(self._registry.resident.values())
        for session in sessions:
            if session.machine.portable and session.open_calls():
                session.machine.suspend()
                session.run_effects()
        return all(session.machine.portable for session in sessions)

    async def _hand_over(self, session: Session, late: bool) -> None:
        if session.machine.portable:
            session.machine.suspend()
        elif not late:
            return
        else:
            session.machine.cut_off(RESTARTING)
        session.run_effects()
        with contextlib.suppress(TurngateError):  # The next node can go on from what is stored.
            await self._registry.release(session, Closing.RESTARTING, RESTARTING)
            if session.state.turns:
                self._on_handed_over(session.id)

    def _every(self, seconds: float, work: Callable[[], Awaitable[None]]) -> None:
        async def repeat() -> None:
            while True:
                await asyncio.sleep(min(seconds, _LONGEST_INTERVAL))
                try:
                    await work()
                except StoreError as error:
                    logger.debug("maintenance waits for the store: %s", error.detail)
                except Exception:
                    logger.exception("maintenance failed")

        self._resources.spawn(repeat())

    async def _renew(self) -> None:
        """Renew the lease, or join a renewal that is under way."""
        if self._renewal is None or self._renewal.done():
            self._renewal = self._resources.spawn(self._renew_once())
        await asyncio.wait([self._renewal])
        if self._renewal_failure:
            raise StoreError(self._renewal_failure.detail)

    async def _renew_once(self) -> None:
        began = time.monotonic()
        try:
            kept = await self._store.nodes.renew()
        except StoreError as error:
            self._renewal_failure = error
            if self._lease_may_have_expired:
                self._on_cut_off()
            return
        self._renewed_at, self._renewal_failure = began, None
        if not kept:
            logger.warning("this node's lease ran out, and it has joined again with no sessions")
            self._registry.lease_lost()

    async def _erase_announced(self) -> None:
        """Delete the runtimes' files here that belong to sessions which other nodes have erased."""
        while found := await self._store.nodes.erasures(self._erased_up_to, _PAGE):
            for position, runtime, resume in found:
                self._erased_up_to = position
                if driver := self._resources.drivers.get(runtime):
                    await driver.erase(resume)

    async def _unload_idle(self) -> None:
        for session in list(self._registry.resident.values()):
            idle = time.monotonic() - session.used_at >= self._limits.idle_session
            in_command = session.lock.locked() or session.input_lock.locked()
            if not idle or session.state.turns or in_command or session.runtime.starting:
                continue
            with contextlib.suppress(TurngateError):
                if session.config.ephemeral:
                    await self._registry.delete(session)
                elif session.runtime.can_unload and session.feed.subscriptions:
                    session.runtime.unload(release=True)
                elif session.runtime.can_unload:
                    await self._registry.release(session, Closing.TRY_AGAIN, "the session was idle")

    async def _delete_expired(self) -> None:
        before = time.time() - self._limits.retention_days * _DAY
        deleted = True
        while deleted and not self._resources.draining:
            deleted = False
            for session_id in await self._store.index.idle_since(before, _PAGE):
                with _skipping_errors(session_id):
                    deleted |= await self._delete_if_idle(session_id, before)

    async def _delete_if_idle(self, session_id: str, since: float) -> bool:
        try:
            session = await self._registry.open(session_id)
        except DamagedError:
            await self._registry.delete_damaged(session_id)
            return True
        if session.state.updated_at >= since or session.state.turns or session.state.scheduled:
            return False
        await self._registry.delete(session)
        return True


@contextlib.contextmanager
def _skipping_errors(session_id: str) -> Iterator[None]:
    """One session's failure must not keep the others waiting."""
    try:
        yield
    except TurngateError:
        pass  # It was deleted, taken or damaged meanwhile, or the next pass tries again.
    except Exception:
        logger.exception("a session cannot be loaded", extra={"session_id": session_id})
