"""Describes and lists sessions as they are stored, without loading them or taking them from another node."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import starmap

from turngate.access.caller import Caller
from turngate.protocol import views
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import is_id
from turngate.protocol.jsonio import encode
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.protocol.log_events import Rating
from turngate.sessions.log.format1_config import upgrade_config
from turngate.sessions.log.stored_session import SESSION_KEYS, decode_session, report_damage
from turngate.sessions.machine.outbox import attribute_tag, metadata_tag, rating_tag
from turngate.sessions.presets import Presets
from turngate.sessions.registry import no_such_session
from turngate.sessions.search.indexer import Indexer
from turngate.sessions.search.terms import query_terms
from turngate.sessions.views import session_view
from turngate.store.base import DamagedError, SessionSummary
from turngate.store.interfaces import Store

_LISTED_AT_ONCE = 4

DescribeElsewhere = Callable[[str, Caller], Awaitable[views.Session | None]]
"""Asks the node that holds an ephemeral session, since the store has only its summary."""


@dataclass(frozen=True, kw_only=True)
class Filters:
    owner: str | None
    agent: str | None
    query: str
    status: views.SessionStatus | None
    rating: Rating | None
    metadata: Mapping[str, str]
    attributes: Mapping[str, str]

    def tags(self) -> list[str]:
        return [
            *starmap(metadata_tag, self.metadata.items()),
            *starmap(attribute_tag, self.attributes.items()),
            *([rating_tag(self.rating)] if self.rating else []),
        ]


class Listing:
    def __init__(
        self,
        store: Store,
        presets: Presets,
        indexer: Indexer,
        describe_elsewhere: DescribeElsewhere | None = None,
    ) -> None:
        self._store = store
        self._presets = presets
        self._indexer = indexer
        self._describe_elsewhere = describe_elsewhere

    async def describe(self, session_id: str, caller: Caller, *, ask: bool = True) -> views.Session:
        """The session as last stored. With `ask`, another node is asked for its ephemeral session."""
        view = await self._view(session_id, caller, ask)
        if view is None:
            raise no_such_session()
        return view

    async def list(
        self, caller: Caller, wanted: Filters, cursor: str | None, limit: int
    ) -> views.SessionPage:
        if not caller.operator and wanted.owner not in (None, caller.user):
            raise TurngateError("forbidden", "only the operator may list another owner's sessions")
        owner, terms = caller.user or wanted.owner, query_terms(wanted.query)
        suffix = f"~{self._store.restored_at}" if self._store.restored_at else ""  # A restore voids cursors.
        past = None if cursor is None else _parse_cursor(cursor, suffix)
        if wanted.query and not terms:
            return views.SessionPage([], None)
        if terms and past is None:
            await self._indexer.catch_up(owner)
        find = partial(
            self._store.index.summaries,
            owner=owner,
            tags=wanted.tags(),
            agent=wanted.agent,
            terms=terms,
            open=None if wanted.status is None else wanted.status != "idle",
        )
        page: list[views.Session] = []
        waiting: list[SessionSummary] = []
        size, more = 0, True
        while len(page) < limit and size < MAX_MESSAGE_BYTES and (waiting or more):
            if not waiting:  # The store cannot filter by every status, so a page may take several queries.
                waiting = await find(past=past, limit=limit + 1)
                more = len(waiting) > limit
                continue
            count = min(_LISTED_AT_ONCE, limit - len(page))
            some, waiting = waiting[:count], waiting[count:]
            found = await asyncio.gather(*(self._listed(summary.id, caller) for summary in some))
            kept = [view for view in found if view and wanted.status in (None, view.status)]
            page += kept
            size, past = size + len(encode(kept)), (some[-1].updated_at, some[-1].id)
        return views.SessionPage(
            page, f"{past[0]!r}-{past[1]}{suffix}" if past and (waiting or more) else None
        )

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
        config, state, seq, archive = await decode_session(self._store, snapshot)
        if state.deleted:
            return None
        try:
            await archive.find_preview(state)
        except TurngateError as error:
            if error.kind == "not_found":  # It was deleted just now.
                return None
            raise
        upgrade_config(config, self._presets)
        config = self._presets.for_view(config, state)
        return session_view(session_id, config, state, seq, operator=caller.operator)


def _parse_cursor(cursor: str, suffix: str) -> tuple[float, str]:
    updated_at, _, session_id = cursor.removesuffix(suffix).partition("-")
    is_time = updated_at.isascii() and updated_at.replace(".", "", 1).isdigit()
    if is_time and is_id(session_id) and cursor.endswith(suffix):
        return float(updated_at), session_id
    raise TurngateError("bad_cursor", "cursor: not a nextCursor that this route gave")
