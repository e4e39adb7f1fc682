"""Search terms in SQLite, under an FTS5 index."""

import asyncio
from collections.abc import Sequence

from turngate.store.search_terms import SearchTerms, TermRow, Unindexed

_UNCHANGED = "EXISTS (SELECT 1 FROM search_sessions WHERE session_id = $1 AND changed_at = $2)"


def of_session(number: str) -> str:
    """A condition on `search_terms w`. Above its lowest 24 bits, a row's id is its session's number."""
    return f"w.id >= {number} << 24 AND w.id < ({number} + 1) << 24"


class SqliteSearchTerms(SearchTerms):
    def sessions_with(self, term: str, most: int) -> tuple[str, str]:
        matches = f"SELECT rowid >> 24 AS number FROM search_index('\"' || {term} || '\"') LIMIT {most}"
        return f"(SELECT number, count(*) AS hits FROM ({matches}) GROUP BY 1) AS c", "s.number = c.number"

    def has_term(self, term: str) -> str:
        return (
            f"EXISTS (SELECT 1 FROM search_terms w WHERE {of_session('s.number')} AND instr(terms, {term}))"
        )

    async def rows(self, session_id: str) -> list[TermRow]:
        query = (
            "SELECT w.id, title, terms FROM sessions s CROSS JOIN search_terms w"
            f" WHERE s.id = $1 AND {of_session('number')}"
        )
        found = await self._sql.fetch(query, session_id)
        return [TermRow(row, bool(title), terms.split()) for row, title, terms in found]

    async def add(self, session: Unindexed, title: bool, terms: Sequence[str]) -> None:
        last = f"SELECT max(w.id) FROM search_terms w WHERE {of_session('number')}"
        query = (
            f"INSERT INTO search_terms SELECT coalesce(({last}) + 1, number << 24), $3, $4"
            f" FROM sessions WHERE id = $1 AND {_UNCHANGED}"
        )
        await self._sql.write_unsynced(query, session.session_id, session.changed_at, title, " ".join(terms))
        await asyncio.sleep(0)

    async def remove(self, session: Unindexed, row: int) -> None:
        query = f"DELETE FROM search_terms WHERE id = $3 AND {_UNCHANGED}"
        await self._sql.write_unsynced(query, session.session_id, session.changed_at, row)
        await asyncio.sleep(0)
