"""Finding and listing sessions, in SQL that SQLite and PostgreSQL share."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from turngate.store import rows
from turngate.store.base import SessionSummary
from turngate.store.search_terms import SearchTerms
from turngate.store.sql import Parameters, Sql

COUNT_AT_MOST = 1000
"""How far to count each tag's sessions when looking for the rarest."""
MAX_SORTED = 2000
"""With more sessions than this for a term, it is quicker to look through the newest than to sort them."""
MAX_COUNTED_TERMS = 8
WALK_STEP = 500
"""How many sessions a search for common words looks at before it lets other work run."""

_SUMMARY = ", ".join(f"s.{column}" for column in rows.SUMMARY_COLUMNS.split(", "))
_HAS_MORE = "SELECT 1 FROM holdings WHERE owner = $1 AND sessions > $2"
AGENTS_IN_USE = """
    WITH RECURSIVE used (agent) AS (
        SELECT min(agent) FROM sessions WHERE agent IS NOT NULL
        UNION ALL
        SELECT (SELECT min(agent) FROM sessions WHERE agent > used.agent) FROM used WHERE agent IS NOT NULL
    )
    SELECT agent FROM used WHERE agent IS NOT NULL"""
"""Takes one step in the index for each name, however many sessions there are."""
_UNINDEXED = "|| ''"


class _Query:
    """A listing's query. It walks an index in the listing's order, or sorts a few candidates."""

    def __init__(self, tag: str | None) -> None:
        self.values = Parameters()
        self.conditions = ["1 = 1"]
        self.sorts = False
        self._tag = tag
        self._source, self._order = "sessions s", ("s.updated_at", "s.id")
        if tag is not None:
            self._source, self._order = "tags t CROSS JOIN sessions s", ("t.updated_at", "t.session_id")
            self.conditions.append(f"s.id = t.session_id AND t.tag = {self.values.mark(tag)}")

    @property
    def position(self) -> str:
        return ", ".join(self._order)

    def start_from(self, candidates: str, join: str) -> None:
        """Sort the rows of the subquery `candidates`, instead of walking an index."""
        # Here and in `narrow`, an expression in place of a column keeps the column's index unused.
        self._source, self._order = f"{candidates} CROSS JOIN sessions s", ("s.updated_at + 0", "s.id || ''")
        self.conditions.append(join)
        self.sorts = True

    def narrow(
        self,
        owner: str | None,
        agent: str | None,
        tags: set[str],
        open: bool | None,
        past: tuple[float, str] | None,
    ) -> None:
        mark, require = self.values.mark, self.conditions.append
        if wanted := sorted(tags - {self._tag}):
            matching = f"SELECT count(*) FROM tags WHERE session_id = s.id AND tag IN ({mark(*wanted)})"
            require(f"({matching}) = {len(wanted)}")
        if owner is not None:
            require(f"s.owner {_UNINDEXED if self.sorts else ''} = {mark(owner)}")
        if agent is not None:  # An owner has fewer sessions than a preset.
            require(f"s.agent {_UNINDEXED if self.sorts or owner is not None else ''} = {mark(agent)}")
        if open is not None:
            require(f"CAST(s.open AS integer) = {int(open)}")
        if past is not None:
            require(f"({self.position}) < ({mark(*past)})")

    def select(self, columns: str, limit: str) -> str:
        return (
            f"SELECT {columns} FROM {self._source} WHERE {' AND '.join(self.conditions)}"
            f" ORDER BY {' DESC, '.join(self._order)} DESC LIMIT {limit}"
        )


@dataclass
class SessionIndex:
    """Finds sessions by their summaries."""

    _sql: Sql
    _search: SearchTerms

    async def idle_since(self, before: float, limit: int) -> list[str]:
        """Sessions with no open or scheduled turn, older than `before`, that no other live node holds."""
        values = Parameters([before, limit])
        query = (
            f"SELECT id FROM {self._not_held_elsewhere('sessions_idle', values)}"
            " AND updated_at < $1 AND NOT open AND due_at IS NULL ORDER BY updated_at LIMIT $2"
        )
        return await self._sql.column(query, *values)

    async def due(self, until: float, past: tuple[float, str], limit: int) -> list[tuple[float, str]]:
        """The `(due_at, id)` of sessions that no other live node holds, in rising order, beyond `past`."""
        values = Parameters([until, *past, limit])
        query = (
            f"SELECT due_at, id FROM {self._not_held_elsewhere('sessions_due', values)}"
            " AND due_at <= $1 AND (due_at, id) > ($2, $3) ORDER BY due_at, id LIMIT $4"
        )
        return [(due_at, session_id) for due_at, session_id in await self._sql.fetch(query, *values)]

    async def orphans(self, after: str, limit: int) -> list[str]:
        """Sessions with an open turn that no other live node holds, in id order, past the id `after`."""
        values = Parameters([after, limit])
        query = f"SELECT id FROM {self._not_held_elsewhere('sessions_open', values)} AND open AND id > $1"
        return await self._sql.column(f"{query} ORDER BY id LIMIT $2", *values)

    def _not_held_elsewhere(self, index: str, values: Parameters) -> str:
        return f"sessions {self._sql.indexed_by.format(index)} WHERE {self._sql.not_held_elsewhere(values)}"

    async def created_with(self, key: str) -> str | None:
        """The session that was made with this idempotency digest, unless it has been deleted."""
        found = await self._sql.column("SELECT id FROM sessions WHERE create_key = $1", key)
        return found[0] if found else None

    async def agents(self) -> list[str]:
        """The presets that sessions name."""
        return await self._sql.column(AGENTS_IN_USE)

    async def summaries(
        self,
        *,
        owner: str | None,
        tags: Sequence[str],
        past: tuple[float, str] | None,
        limit: int,
        agent: str | None = None,
        terms: Sequence[str] = (),
        open: bool | None = None,
    ) -> list[SessionSummary]:
        """Sessions with all of `tags` and `terms`, by falling `(updated_at, id)`. None means any.

        The query starts from the index of the rarest filter, and checks the other filters row by row.
        So a rare word's matches are sorted, while common words are sought in the newest sessions first.
        """
        rare_term = await self._rarest_term(owner, terms)
        rare_tag = None if rare_term or open else await self._rarest_tag(owner, sorted(set(tags)))
        found: list[SessionSummary] = []
        while True:
            query = _Query(rare_tag)
            if rare_term:
                query.start_from(*self._search.sessions_with(query.values.mark(rare_term), MAX_SORTED))
            elif open:
                query.start_from("(SELECT id FROM sessions WHERE open LIMIT 1000000000) AS c", "s.id = c.id")
            query.narrow(owner, agent, set(tags), open, past)
            # A search for common words looks at a stretch of sessions at a time.
            last = None
            if terms and not query.sorts:
                step = self._search.steps_at_once * WALK_STEP
                stop = await self._sql.fetch(query.select(query.position, f"1 OFFSET {step}"), *query.values)
                if stop:
                    last = stop[0][0], stop[0][1]
                    query.conditions.append(f"({query.position}) >= ({query.values.mark(*last)})")
            query.conditions += [self._search.has_term(query.values.mark(t)) for t in terms if t != rare_term]
            select = query.select(_SUMMARY, query.values.mark(limit - len(found)))
            found += map(rows.to_summary, await self._sql.fetch(select, *query.values))
            if last is None or len(found) == limit:
                return found
            past = last
            await asyncio.sleep(0)

    async def _rarest_term(self, owner: str | None, terms: Sequence[str]) -> str | None:
        """None if every term has too many sessions to sort, or the owner has few enough to look at each."""
        if not terms or (owner is not None and not await self._sql.fetch(_HAS_MORE, owner, WALK_STEP)):
            return None
        rarest, fewest = None, MAX_SORTED
        for term in terms[:MAX_COUNTED_TERMS]:
            source, _ = self._search.sessions_with("$1", MAX_SORTED)
            ((count,),) = await self._sql.fetch(f"SELECT coalesce(sum(hits), 0) FROM {source}", term)
            if count < fewest:
                rarest, fewest = term, count
            if fewest < WALK_STEP:
                break
        return rarest

    async def _rarest_tag(self, owner: str | None, tags: list[str]) -> str | None:
        """None if there is no tag, or none that is known to have fewer sessions than the owner."""
        if not tags or (len(tags) == 1 and owner is None):
            return next(iter(tags), None)
        counting = f"SELECT count(*) FROM (SELECT 1 FROM tags WHERE tag = $1 LIMIT {COUNT_AT_MOST}) AS few"
        count, tag = min([((await self._sql.fetch(counting, tag))[0][0], tag) for tag in tags])
        if owner is None:
            return tag
        return tag if count < COUNT_AT_MOST and await self._sql.fetch(_HAS_MORE, owner, count) else None
