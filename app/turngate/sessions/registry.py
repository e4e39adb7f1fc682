"""Creates, loads, releases and deletes sessions, and knows which are in this node's memory."""

import asyncio
import time
from dataclasses import replace

from turngate.access.caller import Caller
from turngate.access.tokens import check_not_revoked
from turngate.protocol.errors import Closing, TurngateError
from turngate.protocol.ids import digest, is_id, new_id
from turngate.sessions.files.workspace import Workspace
from turngate.sessions.fork import ForkPoint, copy_conversation
from turngate.sessions.idempotency import key_reused, request_digest
from turngate.sessions.importing import import_conversation
from turngate.sessions.lifecycle import SessionLifecycle
from turngate.sessions.log.format1_config import upgrade_config
from turngate.sessions.log.gaps import add_gap
from turngate.sessions.log.one_batch import commit_one
from turngate.sessions.log.stored_session import SESSION_KEYS, decode_session, report_damage
from turngate.sessions.machine import choices
from turngate.sessions.machine.config import Config
from turngate.sessions.machine.model_choices import check_models
from turngate.sessions.machine.outbox import CREATION_TAG
from turngate.sessions.machine.records import State
from turngate.sessions.resources import SharedResources
from turngate.sessions.session import Session
from turngate.store.base import Batch, DamagedError, OwnedElsewhereError

_DELETED = "the session was deleted"
_LEASE_LOST = "this node's lease ran out"


def no_such_session() -> TurngateError:
    return TurngateError("not_found", "no such session")


class DrainingError(TurngateError):
    """No node holds the session, and this one takes no more."""

    def __init__(self) -> None:
        super().__init__("unavailable", "the gateway is shutting down", retry_after=1)


class Registry:
    def __init__(self, resources: SharedResources) -> None:
        self.resources = resources
        self.resident: dict[str, Session] = {}
        self._store = resources.store
        self._leases_lost = 0
        self._moving: dict[str, asyncio.Event] = {}
        """Sessions on their way into or out of memory. Whoever wants one waits, and looks again."""
        resources.metrics.sessions.set_function(lambda: len(self.resident))

    async def owner(self, session_id: str) -> str | None:
        """Whose the session is, without taking it. Raises `not_found`."""
        if session := self.resident.get(session_id):
            return session.config.owner
        if is_id(session_id) and (snapshot := await self._store.sessions.snapshot(session_id, ())):
            return snapshot.summary.owner
        raise no_such_session()

    async def open(self, session_id: str) -> Session:
        """The session, brought into memory if need be.

        Raises `not_found`, `OwnedElsewhereError`, `DrainingError` and `DamagedError`.
        """
        while moving := self._moving.get(session_id):
            await moving.wait()
        session = self.resident.get(session_id)
        if session is None:
            self._moving[session_id] = asyncio.Event()
            try:
                session = await self._load(session_id)
            finally:
                self._moving.pop(session_id).set()
        if session.state.deleted:
            await self.delete(session)  # An earlier deletion was cut short.
            raise no_such_session()
        session.mark_used()
        return session

    def has_left(self, session: Session) -> bool:
        """Whether that `Session` object has been unloaded, or is being unloaded."""
        return self.resident.get(session.id) is not session or session.id in self._moving

    async def create(self, caller: Caller, asked: choices.NewSession, key: str | None) -> str:
        """Make a session, or find the one that `key` made before, and return its id."""
        resources = self.resources
        config = choices.new_config(resources.presets, caller, asked, time.time())
        # One user may have tokens for several tenants, whose sessions must stay apart.
        tenant = (digest(name, value) for name, value in sorted(caller.attributes))
        key = digest("create", caller.user or "", config.owner or "", key, *tenant) if key else None
        request = config.creation_request = request_digest(asked) if key else None
        if key and (earlier := await self._store.index.created_with(key)):
            return await self._repeated(earlier, request)
        resources.check_open()
        await resources.quotas.check_room(caller)
        session = self._new(config)
        try:
            declared = [tool for tool in config.tools if tool.name in config.choices.tools]
            await resources.checker.check_schemas(session.owner_or_id, declared)
            can = await session.capabilities()
            choices.check_supported(config, can)
            check_models(resources.catalog, config, can)
            await session.runtime.load()
            if asked.messages:
                session.runtime.unload()  # The first turn opens it again, with the conversation.
                await import_conversation(caller, session, asked.messages)
            await self._check_not_erased(caller)
            session_id = await self._add(caller, session, key)
        finally:
            await self._discard_unless_added(session)
        try:
            await self._check_not_erased(caller)  # An erasure that begins later will find the session.
        except TurngateError as error:
            if error.kind == "unauthenticated" and session_id == session.id:
                await self.delete(session)
            raise
        return session_id

    async def _check_not_erased(self, caller: Caller) -> None:
        """The user may have been erased while their request waited for a runtime or for the store."""
        if caller.revocable:
            check_not_revoked(caller, await self._store.tokens.revocations([caller.revocation_name]))

    async def fork(self, caller: Caller, source: Session, point: ForkPoint, key: str | None) -> str:
        key = digest("fork", caller.user or "", source.id, key) if key else None
        request = request_digest(*point) if key else None
        if key and (earlier := await self._store.index.created_with(key)):
            return await self._repeated(earlier, request)
        self.resources.check_open()
        await self.resources.quotas.check_room(caller)
        async with source.lock:
            source.machine.require_idle()
            config = choices.forked_config(self.resources.presets, source.config, caller, time.time())
            config.creation_request = request
            session = self._new(config)
            await copy_conversation(source, session, point)
        async with source.files.lock:
            source.check()
            session.files.count(source.state.file_bytes)
            session.state.workspace_bytes = source.state.workspace_bytes
            session.state.size += source.state.workspace_bytes
            try:
                await source.workspace.copy_to(session.workspace)
                return await self._add(caller, session, key, files_from=source.id)
            finally:
                if session.id not in self.resident:
                    await session.workspace.erase()

    async def delete(self, session: Session) -> None:
        if not session.state.deleted:
            session.check()
            session.machine.delete()
            session.run_effects()
        session.refuse(Closing.NOT_FOUND, _DELETED)
        await session.flush()
        session.feed.close(Closing.NOT_FOUND, _DELETED)
        await session.runtime.wait_until_idle()
        if session.state.resume:
            await self.resources.erase(session.config.runtime, session.state.resume)
        async with session.files.lock:
            await session.workspace.erase()
            await self._store.sessions.delete(session.id)
        session.close(Closing.NOT_FOUND, _DELETED)

    async def delete_damaged(self, session_id: str) -> None:
        """Erase a session for which `open` has raised `DamagedError`."""
        for runtime in self.resources.drivers:
            await Workspace(self.resources, runtime, session_id).erase()
        await self._store.sessions.delete(session_id)

    async def release(self, session: Session, code: Closing, reason: str) -> None:
        """Store what is left of a session, and let any node take it."""
        if self.has_left(session):
            return
        self._moving[session.id] = asyncio.Event()
        try:
            session.refuse(code, reason)
            await session.flush()
            await session.runtime.wait_until_idle()
            await self._store.sessions.release(session.id, session.epoch)
        finally:
            session.close(code, reason)
            self._moving.pop(session.id).set()

    def lease_lost(self) -> None:
        """Drop every session, even those still being loaded. Other nodes may have taken them."""
        self._leases_lost += 1
        for session in list(self.resident.values()):
            session.abandon(_LEASE_LOST)

    def _new(self, config: Config) -> Session:
        state = State(config.created_at, preview="")
        return Session(self.resources, new_id("ses"), config, state, seq=0, epoch=1, on_closed=self._closed)

    async def _add(
        self, caller: Caller, session: Session, key: str | None, files_from: str | None = None
    ) -> str:
        session.log.save_config()
        session.check_memory(session.log.size)
        size = session.log.size + session.state.file_bytes + session.state.workspace_bytes
        async with self.resources.quotas.new_session(caller, size):
            self.resources.check_open()
            batch, leases_lost = session.log.take(session.epoch), self._leases_lost
            batch.files_from = files_from
            stored_id = await self._store.sessions.create(batch, key)
        if stored_id != session.id:
            return await self._repeated(stored_id, session.config.creation_request)
        session.feed.publish(batch.frames, 0)
        self._keep(session, leases_lost)
        return stored_id

    async def _repeated(self, session_id: str, request: str | None) -> str:
        """The id of the session that an idempotency key made before, if this request is the same one."""
        snapshot = await self._store.sessions.snapshot(session_id, ())
        tags = snapshot.summary.tags if snapshot else ()
        if any(tag.startswith(CREATION_TAG) and tag != f"{CREATION_TAG}{request}" for tag in tags):
            raise key_reused()
        return session_id

    def _keep(self, session: Session, leases_lost: int) -> None:
        self.resident[session.id] = session
        session.begin()
        if leases_lost != self._leases_lost:
            session.abandon(_LEASE_LOST)

    async def _discard_unless_added(self, session: Session) -> None:
        if session.id not in self.resident:
            session.close(Closing.NOT_FOUND, _DELETED)
            await session.runtime.wait_until_idle()
            if session.state.resume:
                await self.resources.drivers[session.config.runtime].erase(session.state.resume)

    async def _load(self, session_id: str) -> Session:
        # An abandoned copy's last batch may still be on its way to the store.
        await self.resources.journal.wait_for_commit(session_id)
        if self.resources.draining and not self.resources.draining_alone:
            url = await self._store.nodes.locate(session_id)
            raise DrainingError if url is None else OwnedElsewhereError(url)
        leases_lost = self._leases_lost
        epoch = await self._store.sessions.acquire(session_id)
        if epoch is None:
            raise no_such_session()
        try:
            snapshot = await self._store.sessions.snapshot(session_id, SESSION_KEYS)
            if snapshot is None or not snapshot.records:
                raise no_such_session()
            config, state, seq, archive = await decode_session(self._store, snapshot)
            upgrade_config(config, self.resources.presets)
        except DamagedError:
            report_damage(session_id)
            await self._mark_idle(session_id, epoch)
            raise
        gaps = archive.gaps
        if snapshot.rollbacks != gaps.rollbacks:
            gaps, seq = await add_gap(self.resources.journal, snapshot, epoch, gaps)
        session = Session(
            self.resources, session_id, config, state, seq=seq, epoch=epoch, on_closed=self._closed, gaps=gaps
        )
        self._keep(session, leases_lost)
        return session

    async def _mark_idle(self, session_id: str, epoch: int) -> None:
        """A damaged session cannot run, so it must not hold a running turn's quota or come up as due."""
        snapshot = await self._store.sessions.snapshot(session_id, ())
        if snapshot and (snapshot.summary.open or snapshot.summary.due_at is not None):
            idle = replace(snapshot.summary, open=False, live_tokens=0, due_at=None)
            await commit_one(self.resources.journal, Batch(session_id, epoch, snapshot.seq + 1, summary=idle))

    def _closed(self, session: SessionLifecycle) -> None:
        if self.resident.get(session.id) is session:
            del self.resident[session.id]
