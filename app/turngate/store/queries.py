"""The questions that are put to SQLite and PostgreSQL in the same SQL."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

from turngate.protocol.errors import TurngateError
from turngate.store import rows
from turngate.store.base import OwnerUsage, Revocation, SessionSummary, UsageRow

COUNT_AT_MOST = 1000
"""How far to count each filter's sessions when looking for the rarest."""
USERS_PER_QUERY = 200

_SUMMARY = ", ".join(f"s.{column}" for column in rows.SUMMARY_COLUMNS.split(", "))
_TOTALS = """
    SELECT sessions, open, size, live_tokens,
        (SELECT sum(tokens) FROM hourly_tokens WHERE owner = $1 AND hour >= $2),
        (SELECT sum(total_tokens) FROM ledger WHERE owner = $1 AND at >= $3 AND at < $4)
    FROM (SELECT 1) AS one LEFT JOIN holdings ON owner = $1"""
AGENTS_IN_USE = """
    WITH RECURSIVE used (agent) AS (
        SELECT min(agent) FROM sessions WHERE agent IS NOT NULL
        UNION ALL
        SELECT (SELECT min(agent) FROM sessions WHERE agent > used.agent) FROM used WHERE agent IS NOT NULL
    )
    SELECT agent FROM used WHERE agent IS NOT NULL"""
"""Takes one step in the index for each name, however many sessions there are."""
_IN_LEDGER = "SELECT 1 FROM ledger WHERE position = $1"
_REVOKE = """
    INSERT INTO revocations VALUES ($1, 1, $2)
    ON CONFLICT (owner) DO UPDATE SET generation = revocations.generation + 1, at = excluded.at"""


class RunSql(Protocol):
    async def __call__(self, query: str, /, *values: object) -> Sequence[rows.Row]:
        """Run one statement, whose parameters are `$1`, `$2` and so on."""


async def restored_at(fetch: RunSql) -> int:
    return int((await fetch("SELECT value FROM settings WHERE name = 'restored_at'"))[0][0])


class _Values(list[object]):
    """A query's parameters, gathered while its text is built."""

    def mark(self, *values: object) -> str:
        self.extend(values)
        return ", ".join(f"${place + 1}" for place in range(len(self) - len(values), len(self)))


class SessionIndex(ABC):
    """Finds sessions by their summaries."""

    def __init__(self, fetch: RunSql) -> None:
        self._fetch = fetch

    @abstractmethod
    async def idle_since(self, before: float, limit: int) -> list[str]:
        """Sessions with no open or scheduled turn, older than `before`, that no other live node holds."""

    @abstractmethod
    async def due(self, until: float, past: tuple[float, str], limit: int) -> list[tuple[float, str]]:
        """The `(due_at, id)` of sessions that no other live node holds, in rising order, beyond `past`."""

    @abstractmethod
    async def orphans(self, after: str, limit: int) -> list[str]:
        """Sessions with an open turn that no other live node holds, in id order, past the id `after`."""

    async def created_with(self, key: str) -> str | None:
        """The session that was made with this idempotency digest, unless it has been deleted."""
        found = await self._fetch("SELECT id FROM sessions WHERE create_key = $1", key)
        return found[0][0] if found else None

    async def agents(self) -> list[str]:
        """The presets that sessions name."""
        return [agent for (agent,) in await self._fetch(AGENTS_IN_USE)]

    async def summaries(
        self,
        *,
        owner: str | None,
        tags: Sequence[str],
        past: tuple[float, str] | None,
        limit: int,
        agent: str | None = None,
    ) -> list[SessionSummary]:
        """Sessions with all of `tags`, by falling `(updated_at, id)`. `owner=None` means everyone's.

        The query walks the index of the rarest filter in order, and checks the other filters row by row.
        """
        wanted, values = sorted(set(tags)), _Values()
        source, updated, name, conditions = "sessions s", "s.updated_at", "s.id", ["1 = 1"]
        if (tag := await self._rarest_tag(owner, wanted)) is not None:
            source, updated, name = "tags t CROSS JOIN sessions s", "t.updated_at", "t.session_id"
            conditions.append(f"s.id = t.session_id AND t.tag = {values.mark(tag)}")
            wanted.remove(tag)
        if wanted:
            matching = (
                f"SELECT count(*) FROM tags WHERE session_id = s.id AND tag IN ({values.mark(*wanted)})"
            )
            conditions.append(f"({matching}) = {len(wanted)}")
        if owner is not None:
            conditions.append(f"s.owner = {values.mark(owner)}")
        if agent is not None:
            # An owner has fewer sessions than a preset, and an expression keeps the preset's index unused.
            column = "s.agent" if owner is None else "s.agent || ''"
            conditions.append(f"{column} = {values.mark(agent)}")
        if past is not None:
            conditions.append(f"({updated}, {name}) < ({values.mark(*past)})")
        query = (
            f"SELECT {_SUMMARY} FROM {source} WHERE {' AND '.join(conditions)}"
            f" ORDER BY {updated} DESC, {name} DESC LIMIT {values.mark(limit)}"
        )
        return [rows.to_summary(row) for row in await self._fetch(query, *values)]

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


class UsageStore:
    """Reads what owners have used, for quotas and billing. Commits write it."""

    def __init__(self, fetch: RunSql, fetch_synced: RunSql) -> None:
        self._fetch = fetch
        self._fetch_synced = fetch_synced

    async def totals(self, owner: str, since: float) -> OwnerUsage:
        hour = rows.first_whole_hour(since)
        (row,) = await self._fetch(_TOTALS, owner, hour, since, hour * rows.HOUR)
        sessions, open_sessions, size, *tokens = (int(value or 0) for value in row)
        return OwnerUsage(sessions, open_sessions, size, sum(tokens))

    async def ledger(self, owner: str | None, after: int, limit: int) -> list[tuple[int, UsageRow]]:
        """Ledger rows with their positions, past position `after`. A row never appears behind a later one."""
        if 0 < after <= await restored_at(self._fetch) and not await self._fetch(_IN_LEDGER, after):
            raise TurngateError(
                "bad_cursor", "cursor: a restore lost that entry; read the ledger from its start"
            )
        values = _Values()
        query = (
            f"SELECT position, {rows.USAGE_COLUMNS} FROM ledger"
            f" WHERE position > {values.mark(min(after, rows.MAX_POSITION))}"
            f" {'' if owner is None else f'AND owner = {values.mark(owner)}'}"
            f" ORDER BY position LIMIT {values.mark(limit)}"
        )
        return [(row[0], rows.to_usage(row[1:])) for row in await self._fetch_synced(query, *values)]


class StoredSettings:
    """Named values that are the same on every node."""

    def __init__(self, fetch: RunSql, write: RunSql) -> None:
        self._fetch = fetch
        self._write = write

    async def get(self, name: str) -> bytes | None:
        found = await self._fetch("SELECT value FROM settings WHERE name = $1", name)
        return bytes(found[0][0]) if found else None

    async def add(self, name: str, value: bytes) -> None:
        """A name that has a value keeps it."""
        await self._write("INSERT INTO settings VALUES ($1, $2) ON CONFLICT DO NOTHING", name, value)

    async def put(self, name: str, value: bytes) -> None:
        query = "INSERT INTO settings VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
        await self._write(query, name, value)


class TokenStore:
    """The secret that signs tokens, and whose tokens have been revoked."""

    def __init__(self, fetch: RunSql, write: RunSql) -> None:
        self._fetch = fetch
        self._write = write

    async def secret(self) -> bytes:
        """32 random bytes, the same on every node."""
        return bytes((await self._fetch("SELECT value FROM settings WHERE name = 'secret'"))[0][0])

    async def revocations(self, users: Sequence[str]) -> dict[str, Revocation]:
        """Users whose tokens were never revoked are left out."""
        found: dict[str, Revocation] = {}
        for start in range(0, len(users), USERS_PER_QUERY):
            values = _Values()
            marks = values.mark(*users[start : start + USERS_PER_QUERY])
            query = f"SELECT owner, generation, at FROM revocations WHERE owner IN ({marks})"
            found.update((row[0], Revocation(*row[1:])) for row in await self._fetch(query, *values))
        return found

    async def revoke(self, user: str) -> None:
        """Raise the user's generation, and record the time."""
        await self._write(_REVOKE, user, time.time())
