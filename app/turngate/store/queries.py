"""The questions that are put to SQLite and PostgreSQL in the same SQL."""

from abc import abstractmethod
from collections.abc import Sequence

from turngate.store import rows
from turngate.store.base import OwnerUsage, SessionSummary, Store, UsageRow

COUNT_AT_MOST = 1000
"""How far to count each filter's sessions when looking for the rarest."""
USERS_PER_QUERY = 200

_HEAD = ", ".join(f"s.{column}" for column in rows.HEAD_COLUMNS.split(", "))
_STANDING = """
    SELECT sessions, open, size, live_tokens,
        (SELECT sum(tokens) FROM hourly_tokens WHERE owner = $1 AND hour >= $2),
        (SELECT sum(total_tokens) FROM ledger WHERE owner = $1 AND at >= $3 AND at < $4)
    FROM (SELECT 1) AS one LEFT JOIN holdings ON owner = $1"""


class _Values(list[object]):
    """A query's parameters, gathered while its text is built."""

    def mark(self, *values: object) -> str:
        self.extend(values)
        return ", ".join(f"${place + 1}" for place in range(len(self) - len(values), len(self)))


class SqlStore(Store):
    @abstractmethod
    async def _fetch(self, query: str, *values: object) -> Sequence[rows.Row]:
        """Run a query whose parameters are `$1`, `$2` and so on."""

    async def created_with(self, key: str) -> str | None:
        found = await self._fetch("SELECT id FROM sessions WHERE create_key = $1", key)
        return found[0][0] if found else None

    async def heads(
        self, *, owner: str | None, tags: Sequence[str], past: tuple[float, str] | None, limit: int
    ) -> list[SessionSummary]:
        """Walks the index of the rarest filter in order, and checks the other filters row by row."""
        wanted, values = sorted(set(tags)), _Values()
        source, time, name, conditions = "sessions s", "s.updated_at", "s.id", ["1 = 1"]
        if (tag := await self._rarest_tag(owner, wanted)) is not None:
            source, time, name = "tags t CROSS JOIN sessions s", "t.updated_at", "t.session_id"
            conditions.append(f"s.id = t.session_id AND t.tag = {values.mark(tag)}")
            wanted.remove(tag)
        if wanted:
            matching = (
                f"SELECT count(*) FROM tags WHERE session_id = s.id AND tag IN ({values.mark(*wanted)})"
            )
            conditions.append(f"({matching}) = {len(wanted)}")
        if owner is not None:
            conditions.append(f"s.owner = {values.mark(owner)}")
        if past is not None:
            conditions.append(f"({time}, {name}) < ({values.mark(*past)})")
        query = (
            f"SELECT {_HEAD} FROM {source} WHERE {' AND '.join(conditions)}"
            f" ORDER BY {time} DESC, {name} DESC LIMIT {values.mark(limit)}"
        )
        return [rows.to_head(row) for row in await self._fetch(query, *values)]

    async def _rarest_tag(self, owner: str | None, tags: list[str]) -> str | None:
        """None if there is no tag, or none that is known to have fewer sessions than the owner."""
        if not tags or (len(tags) == 1 and owner is None):
            return next(iter(tags), None)
        counting = f"SELECT count(*) FROM (SELECT 1 FROM tags WHERE tag = $1 LIMIT {COUNT_AT_MOST}) AS few"
        count, tag = min([((await self._fetch(counting, tag))[0][0], tag) for tag in tags])
        if owner is None:
            return tag
        has_more = "SELECT 1 FROM holdings WHERE owner = $1 AND sessions > $2"
        return tag if count < COUNT_AT_MOST and await self._fetch(has_more, owner, count) else None

    async def standing(self, owner: str, since: float) -> OwnerUsage:
        hour = rows.first_whole_hour(since)
        (row,) = await self._fetch(_STANDING, owner, hour, since, hour * rows.HOUR)
        sessions, open_sessions, size, *tokens = (int(value or 0) for value in row)
        return OwnerUsage(sessions, open_sessions, size, sum(tokens))

    async def usage(self, owner: str | None, after: int, limit: int) -> list[tuple[int, UsageRow]]:
        values = _Values()
        query = (
            f"SELECT position, {rows.USAGE_COLUMNS} FROM ledger"
            f" WHERE position > {values.mark(rows.bounded(after))}"
            f" {'' if owner is None else f'AND owner = {values.mark(owner)}'}"
            f" ORDER BY position LIMIT {values.mark(limit)}"
        )
        return [(row[0], rows.to_usage(row[1:])) for row in await self._fetch(query, *values)]

    async def secret(self) -> bytes:
        return bytes((await self._fetch("SELECT value FROM settings WHERE name = 'secret'"))[0][0])

    async def generations(self, users: Sequence[str]) -> dict[str, int]:
        found: dict[str, int] = {}
        for start in range(0, len(users), USERS_PER_QUERY):
            values = _Values()
            marks = values.mark(*users[start : start + USERS_PER_QUERY])
            query = f"SELECT owner, generation FROM revocations WHERE owner IN ({marks})"
            found.update((row[0], row[1]) for row in await self._fetch(query, *values))
        return found
