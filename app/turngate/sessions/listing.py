"""Describes and lists sessions as they are stored, without loading them or taking them from another node."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

from turngate.access.caller import Caller
from turngate.protocol import views
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import is_id
from turngate.protocol.jsonio import encode
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.sessions.log.archive import SESSION_KEYS, read_session
from turngate.sessions.log.damage import report_damage
from turngate.sessions.log.format1_config import upgrade_config
from turngate.sessions.machine.outbox import metadata_tag
from turngate.sessions.presets import Presets
from turngate.sessions.registry import no_such_session
from turngate.sessions.views import session_view
from turngate.store.base import DamagedError
from turngate.store.interfaces import Store

_LISTED_AT_ONCE = 4

DescribeElsewhere = Callable[[str, Caller], Awaitable[views.Session | None]]
"""Asks the node that holds an ephemeral session, since the store has only its summary."""


class Listing:
    def __init__(
        self, store: Store, presets: Presets, describe_elsewhere: DescribeElsewhere | None = None
    ) -> None:
        self._store = store
        self._presets = presets
        self._describe_elsewhere = describe_elsewhere

    async def describe(self, session_id: str, caller: Caller, *, ask: bool = True) -> views.Session:
        """The session as last stored; with `ask`, also another node's ephemeral one. Raises `not_found`."""
        view = await self._view(session_id, caller, ask)
        if view is None:
            raise no_such_session()
        return view

    async def list(
        self,
        caller: Caller,
        owner: str | None,
        metadata: Mapping[str, str],
        cursor: str | None,
        limit: int,
        agent: str | None,
    ) -> views.SessionPage:
        if not caller.operator and owner not in (None, caller.user):
            raise TurngateError("forbidden", "only the operator may list another owner's sessions")
        tags = [metadata_tag(key, value) for key, value in metadata.items()]
        suffix = f"~{self._store.restored_at}" if self._store.restored_at else ""  # A restore voids cursors.
        past = None if cursor is None else _parse_cursor(cursor, suffix)
        summaries = await self._store.index.summaries(
            owner=caller.user or owner, tags=tags, past=past, limit=limit + 1, agent=agent
        )
        page: list[views.Session] = []
        size = listed = 0
        while listed < min(limit, len(summaries)) and size < MAX_MESSAGE_BYTES:
            some = summaries[listed : min(listed + _LISTED_AT_ONCE, limit)]
            found = await asyncio.gather(*(self._listed(summary.id, caller) for summary in some))
            page += filter(None, found)
            size, listed = size + len(encode(found)), listed + len(some)
        last = summaries[listed - 1] if listed < len(summaries) else None
        return views.SessionPage(page, f"{last.updated_at!r}-{last.id}{suffix}" if last else None)

    async def _listed(self, session_id: str, caller: Caller) -> views.Session | None:
        try:
            return await self._view(session_id, caller, ask=True)
        except DamagedError:  # A damaged session must not hide the others.
            report_damage(session_id)
            return None

    async def _view(self, session_id: str, caller: Caller, ask: bool) -> views.Session | None:
        snapshot = await self._store.sessions.snapshot(session_id, SESSION_KEYS)
        if snapshot is None:
            return None
        if not snapshot.records:
            elsewhere = self._describe_elsewhere if ask else None
            return await elsewhere(session_id, caller) if elsewhere else None
        config, state = await read_session(self._store, snapshot)
        if state.deleted:
            return None
        upgrade_config(config, self._presets)
        config = self._presets.for_view(config, state)
        return session_view(session_id, config, state, snapshot.seq, operator=caller.operator)


def _parse_cursor(cursor: str, suffix: str) -> tuple[float, str]:
    updated_at, _, session_id = cursor.removesuffix(suffix).partition("-")
    is_time = updated_at.isascii() and updated_at.replace(".", "", 1).isdigit()
    if is_time and is_id(session_id) and cursor.endswith(suffix):
        return float(updated_at), session_id
    raise TurngateError("bad_cursor", "cursor: not a nextCursor that this route gave")
