"""Search terms in PostgreSQL, under a GIN index."""

from collections.abc import Sequence

from turngate.store.search_terms import SearchTerms, TermRow, Unindexed

# The lock makes a delete of the session wait, but not a commit.
_UNCHANGED = (
    "EXISTS (SELECT FROM search_sessions WHERE session_id = $1 AND changed_at + 0 = $2 FOR KEY SHARE)"
)


class PostgresSearchTerms(SearchTerms):
    steps_at_once = 8

    def sessions_with(self, term: str, most: int) -> tuple[str, str]:
        matches = f"sessions_with_term({term}, {most}) AS id"
        return f"(SELECT id, count(*) AS hits FROM {matches} GROUP BY 1) AS c", "s.id = c.id"

    def has_term(self, term: str) -> str:
        has = f"strpos(terms, {term}) > 0"
        return f"EXISTS (SELECT FROM search_terms WHERE session_id = s.id AND {has} OFFSET 0)"

    async def rows(self, session_id: str) -> list[TermRow]:
        query = "SELECT id, title, terms FROM search_terms WHERE session_id = $1"
        found = await self._sql.fetch(query, session_id)
        return [TermRow(row, title, terms.split()) for row, title, terms in found]

    async def add(self, session: Unindexed, title: bool, terms: Sequence[str]) -> None:
        query = f"INSERT INTO search_terms (session_id, title, terms) SELECT $1, $3, $4 WHERE {_UNCHANGED}"
        await self._sql.write_unsynced(query, session.session_id, session.changed_at, title, " ".join(terms))

    async def remove(self, session: Unindexed, row: int) -> None:
        query = f"DELETE FROM search_terms WHERE session_id = $1 AND id = $3 AND {_UNCHANGED}"
        await self._sql.write_unsynced(query, session.session_id, session.changed_at, row)
