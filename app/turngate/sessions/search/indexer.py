"""Keeps the search index up with the stored conversations, apart from their turns.

It reads only the store, so the same code indexes new messages, forks, an older store's sessions and a
restored backup, and forgets what a reset has removed.
"""

import asyncio
import logging
import re
import time
from contextlib import suppress

from turngate.protocol.conversation.parts import Content, load_content, text_of
from turngate.protocol.errors import TurngateError
from turngate.sessions.log.stored_session import StoredSession, read_stored, report_damage
from turngate.sessions.machine import records
from turngate.sessions.resources import SharedResources
from turngate.sessions.search.terms import message_terms, title_terms
from turngate.store.base import DamagedError, StoreError
from turngate.store.search_terms import TERMS_PER_ROW, TermRow, Unindexed

logger = logging.getLogger(__name__)

INTERVAL = 2.0
"""A session is indexed once it has not changed for this many seconds, so a quick exchange is read once."""
OPEN_TURN_INTERVAL = 30.0
"""The same for a session with an open turn. Most turns end sooner, and so are indexed only once."""
MAX_TERMS = 50_000
"""The most terms that are indexed for one session's messages."""
NEWEST = 50
"""Before a search, this many of the caller's most recent sessions are brought up to date."""
CATCH_UP_TIMEOUT = 2.0
_AT_ONCE = 4
_PAGE = 100
_PIECES = re.compile(r".{1,4096}\S{0,64}", re.DOTALL)
"""Other work runs between the pieces of a long text."""


class Indexer:
    def __init__(self, resources: SharedResources) -> None:
        self._resources = resources
        self._store = resources.store
        self._running: dict[str, asyncio.Task[None]] = {}
        self._slots = asyncio.Semaphore(_AT_ONCE)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(INTERVAL)
            with suppress(StoreError):
                await self._index_waiting()

    async def _index_waiting(self) -> None:
        done: list[str] = []
        # The same page twice means that the store takes no writes, so it is left for the next round.
        while (page := await self._due_sessions()) != done:
            for session_id in page:
                began = time.monotonic()
                await asyncio.wait([self._start(session_id)])
                await asyncio.sleep(time.monotonic() - began)  # A backlog takes half of the time at most.
            done = page

    async def _due_sessions(self) -> list[str]:
        now = time.time()
        return await self._store.search.waiting(now - INTERVAL, now - OPEN_TURN_INTERVAL, _PAGE)

    async def catch_up(self, owner: str | None) -> None:
        """Index the owner's newest sessions now, so that a search finds what was said a moment ago."""
        with suppress(TimeoutError):
            async with asyncio.timeout(CATCH_UP_TIMEOUT):
                if waiting := await self._store.search.waiting_among_newest(owner, NEWEST):
                    # Work that is under way may have read an earlier state.
                    if under_way := [self._running[each] for each in waiting if each in self._running]:
                        await asyncio.wait(under_way)
                    await asyncio.wait(map(self._start, waiting))

    def _start(self, session_id: str) -> asyncio.Task[None]:
        if session_id not in self._running:
            self._running[session_id] = self._resources.spawn(self._index(session_id))
        return self._running[session_id]

    async def _index(self, session_id: str) -> None:
        try:
            async with self._slots:
                self._store.check_room()
                if unindexed := await self._store.search.unindexed(session_id):
                    await self._store.search.finish(unindexed, await self._update_or_skip(unindexed))
        except TurngateError:
            pass  # The store is failing or full, so the session stays among those that wait.
        finally:
            del self._running[session_id]

    async def _update_or_skip(self, unindexed: Unindexed) -> str | None:
        """A session that cannot be read waits for its next change, and holds up no other."""
        try:
            session = await read_stored(self._store, unindexed.session_id)
            return await self._update(unindexed, session) if session else None
        except DamagedError:
            report_damage(unindexed.session_id)
        except StoreError:
            raise
        except TurngateError:
            pass  # It is being deleted.
        except Exception:
            logger.exception("a session cannot be indexed", extra={"session_id": unindexed.session_id})
        return None

    async def _update(self, unindexed: Unindexed, session: StoredSession) -> str | None:
        """Returns the id of the newest message, and those of the open turns, with spaces between."""
        last_message, *were_open = (unindexed.last_message or "").split(" ")
        open_ids = [turn.id for turn in session.state.turns]
        # An input that was indexed while its turn was open may have been cancelled or replaced since.
        missing = set(were_open) - set(open_ids)
        terms: set[str] = set()
        for turn in session.state.turns:
            if given := await session.archive.record(records.INPUT + turn.id, records.TurnInput):
                await _collect(given.content, terms)
        newest, whole = "", True
        async for message in session.archive.newest_first(None, session.seq):
            newest = newest or message["id"]
            if message["id"] == last_message and not missing:
                whole = False
                break
            missing.discard(message["turnId"])
            await _collect(load_content(message.get("content") or ""), terms)
        rows = await self._store.search.rows(unindexed.session_id)
        await self._write(unindexed, rows, terms, title=False, whole=whole)
        await self._write(
            unindexed, rows, set(title_terms(session.config.title or "")), title=True, whole=True
        )
        return " ".join([newest, *open_ids])

    async def _write(
        self, session: Unindexed, rows: list[TermRow], terms: set[str], *, title: bool, whole: bool
    ) -> None:
        """Add the terms that the rows lack. With `whole`, `terms` is complete, so remove all others."""
        known: set[str] = set()
        for row in rows:
            if row.title != title:
                continue
            if whole and not terms.issuperset(row.terms):
                await self._store.search.remove(session, row.id)
            else:
                known.update(row.terms)
        new = sorted(terms - known)[: max(MAX_TERMS - len(known), 0)]  # Sorting hides the words' order.
        for start in range(0, len(new), TERMS_PER_ROW):
            await self._store.search.add(session, title, new[start : start + TERMS_PER_ROW])


async def _collect(content: Content, terms: set[str]) -> None:
    for piece in _PIECES.finditer(text_of(content)):
        if len(terms) >= MAX_TERMS:
            return
        terms.update(message_terms(piece[0]))
        await asyncio.sleep(0)
