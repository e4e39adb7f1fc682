"""What the search index knows of each session.

A term is a short digest of a word, and the store never sees the word. A session's terms are rows of
`search_terms`, which the database's own index covers. Triggers note in `search_sessions` when a session
has changed. Each write here is small, and does nothing if the session has changed again or is gone.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from turngate.store.sql import Parameters, Sql

TERMS_PER_ROW = 128
"""A row is added or erased in one step, which on SQLite holds up the event loop."""


class Unindexed(NamedTuple):
    session_id: str
    changed_at: float
    last_message: str | None
    """The id of the newest message that is indexed."""


class TermRow(NamedTuple):
    id: int
    title: bool
    terms: list[str]


@dataclass
class SearchTerms(ABC):
    _sql: Sql
    steps_at_once: ClassVar[int] = 1
    """How many `WALK_STEP`s one statement of a search takes. SQLite's hold up the event loop."""

    @abstractmethod
    def sessions_with(self, term: str, most: int) -> tuple[str, str]:
        """A subquery `c` of the sessions in the term's first `most` rows, and what joins it to `sessions s`.

        `term` is a placeholder. The column `hits` counts those rows.
        """

    @abstractmethod
    def has_term(self, term: str) -> str:
        """A condition on `sessions s`. `term` is a placeholder."""

    @abstractmethod
    async def rows(self, session_id: str) -> list[TermRow]: ...

    @abstractmethod
    async def add(self, session: Unindexed, title: bool, terms: Sequence[str]) -> None: ...

    @abstractmethod
    async def remove(self, session: Unindexed, row: int) -> None: ...

    async def waiting(self, before: float, open_before: float, limit: int) -> list[str]:
        """Unindexed sessions that no other node holds and that last changed before then, newest first.

        `open_before` is that time for a session with an open turn.
        """
        values = Parameters([before, limit, open_before])
        conditions = f"(NOT open OR changed_at < $3) AND {self._sql.not_held_elsewhere(values)}"
        due = f"SELECT {conditions} FROM sessions s WHERE s.id = session_id"
        query = f"SELECT session_id FROM search_sessions WHERE changed_at < $1 AND ({due})"
        return await self._sql.column(f"{query} ORDER BY changed_at DESC LIMIT $2", *values)

    async def waiting_among_newest(self, owner: str | None, newest: int) -> list[str]:
        whose, values = ("", ()) if owner is None else ("WHERE owner = $2", (owner,))
        query = (
            f"SELECT id FROM (SELECT id FROM sessions {whose} ORDER BY updated_at DESC LIMIT $1) AS s"
            " WHERE (SELECT changed_at FROM search_sessions WHERE session_id = s.id) IS NOT NULL"
        )
        return await self._sql.column(query, newest, *values)

    async def unindexed(self, session_id: str) -> Unindexed | None:
        query = "SELECT changed_at, last_message FROM search_sessions WHERE session_id = $1"
        found = await self._sql.fetch(query, session_id)
        return Unindexed(session_id, *found[0]) if found and found[0][0] is not None else None

    async def finish(self, session: Unindexed, last_message: str | None) -> None:
        query = (
            "UPDATE search_sessions SET changed_at = NULL, last_message = $3"
            " WHERE session_id = $1 AND changed_at + 0 = $2"
        )
        await self._sql.write_unsynced(query, session.session_id, session.changed_at, last_message)
