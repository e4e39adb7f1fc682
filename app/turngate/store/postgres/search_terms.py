"""Search terms in PostgreSQL, under a GIN index."""

from collections.abc import Sequence

from turngate.store.postgres.node import FREE, Node
from turngate.store.search_terms import SearchTerms, TermRow, Unindexed

# The lock makes a delete of the session wait, but not a commit.
_UNCHANGED = (
    "EXISTS (SELECT FROM search_sessions WHERE session_id = $1 AND changed_at + 0 = $2 FOR KEY SHARE)"
)
_WAITING = f"""
    SELECT session_id FROM search_sessions
    WHERE changed_at < $2 AND (SELECT {FREE} FROM sessions s WHERE s.id = session_id)
    ORDER BY changed_at DESC LIMIT $3"""


class PostgresSearchTerms(SearchTerms):
    def __init__(self, node: Node) -> None:
        super().__init__(node.pool.fetch, node.pool.fetch)
        self._node = node

    async def waiting(self, before: float, limit: int) -> list[str]:
        return [session_id for (session_id,) in await self._fetch(_WAITING, self._node.id, before, limit)]

    async def rows(self, session_id: str) -> list[TermRow]:
        found = await self._fetch(
            "SELECT id, title, terms FROM search_terms WHERE session_id = $1", session_id
        )
        return [TermRow(row, title, terms.split()) for row, title, terms in found]

    async def add(self, session: Unindexed, title: bool, terms: Sequence[str]) -> None:
        query = f"INSERT INTO search_terms (session_id, title, terms) SELECT $1, $3, $4 WHERE {_UNCHANGED}"
        await self._write(query, session.session_id, session.changed_at, title, " ".join(terms))

    async def remove(self, session: Unindexed, row: int) -> None:
        query = f"DELETE FROM search_terms WHERE session_id = $1 AND id = $3 AND {_UNCHANGED}"
        await self._write(query, session.session_id, session.changed_at, row)
