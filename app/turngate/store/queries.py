"""Usage, settings and tokens, in SQL that SQLite and PostgreSQL share."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import digest
from turngate.store import rows
from turngate.store.base import OwnerUsage, Revocation, UsageRow
from turngate.store.sql import Parameters, Sql
from turngate.store.usage_summary import UsageSum, summarize

USERS_PER_QUERY = 200

_TOTALS = """
    SELECT sessions, open, size, live_tokens,
        (SELECT sum(tokens) FROM hourly_tokens WHERE owner = $1 AND hour >= $2),
        (SELECT sum(total_tokens) FROM ledger WHERE owner = $1 AND at >= $3 AND at < $4)
    FROM (SELECT 1) AS one LEFT JOIN holdings ON owner = $1"""
FILE_IDS = "SELECT file FROM session_files WHERE session = (SELECT number FROM sessions WHERE id = $1)"
_IN_LEDGER = "SELECT 1 FROM ledger WHERE position = $1"
REVOKE = """
    INSERT INTO revocations (owner, generation, at, erasing)
    VALUES ($3, 1 + coalesce((SELECT generation FROM revocations WHERE owner = $1), 0), $2, 0) {more}
    ON CONFLICT (owner) DO UPDATE SET generation = revocations.generation + 1, at = excluded.at,
        erasing = excluded.erasing"""
"""Takes a user's name, the time, and their `revocation_key`. Format 1 kept the count under the name."""


def revocation_key(user: str) -> str:
    """A digest, because the row outlasts the user's erasure. The tab keeps it from matching any name."""
    return f"\t{digest('revoked', user)}"


async def restored_at(sql: Sql) -> int:
    (value,) = await sql.column("SELECT value FROM settings WHERE name = 'restored_at'")
    return int(value)


@dataclass
class UsageStore:
    """Reads what owners have used, for quotas and billing. Commits write it."""

    _sql: Sql

    async def totals(self, owner: str, since: float) -> OwnerUsage:
        # Whole hours come from `hourly_tokens`, and the time before the first of them from the ledger.
        hour = math.ceil(since / rows.HOUR)
        (row,) = await self._sql.fetch(_TOTALS, owner, hour, since, hour * rows.HOUR)
        sessions, open_sessions, size, *tokens = (int(value or 0) for value in row)
        return OwnerUsage(sessions, open_sessions, size, sum(tokens))

    async def summary(self, group_by: str, since: float, until: float) -> dict[str | None, UsageSum]:
        return await summarize(self._sql.fetch, group_by, since, until)

    async def ledger(self, owner: str | None, after: int, limit: int) -> list[tuple[int, UsageRow]]:
        """Ledger rows with their positions, past position `after`. Rows become visible in this order."""
        if 0 < after <= await restored_at(self._sql) and not await self._sql.fetch(_IN_LEDGER, after):
            raise TurngateError(
                "bad_cursor", "cursor: a restore lost that entry; read the ledger from its start"
            )
        values = Parameters()
        query = (
            f"SELECT position, {rows.USAGE_COLUMNS} FROM ledger"
            f" WHERE position > {values.mark(min(after, rows.MAX_POSITION))}"
            f" {'' if owner is None else f'AND owner = {values.mark(owner)}'}"
            f" ORDER BY position LIMIT {values.mark(limit)}"
        )
        return [(row[0], rows.to_usage(row[1:])) for row in await self._sql.fetch_synced(query, *values)]


@dataclass
class StoredSettings:
    """Named values that are the same on every node."""

    _sql: Sql

    async def get(self, name: str) -> bytes | None:
        found = await self._sql.column("SELECT value FROM settings WHERE name = $1", name)
        return bytes(found[0]) if found else None

    async def add(self, name: str, value: bytes) -> None:
        """A name that has a value keeps it."""
        await self._sql.write("INSERT INTO settings VALUES ($1, $2) ON CONFLICT DO NOTHING", name, value)

    async def put(self, name: str, value: bytes) -> None:
        query = "INSERT INTO settings VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
        await self._sql.write(query, name, value)


@dataclass
class TokenStore:
    """The secret that signs tokens, and whose tokens have been revoked."""

    _sql: Sql

    async def secret(self) -> bytes:
        """32 random bytes, the same on every node."""
        (secret,) = await self._sql.column("SELECT value FROM settings WHERE name = 'secret'")
        return bytes(secret)

    async def revocations(self, users: Sequence[str]) -> dict[str, Revocation]:
        """Users whose tokens were never revoked are left out."""
        found: dict[str, Revocation] = {}
        for start in range(0, len(users), USERS_PER_QUERY):
            keys = {user: revocation_key(user) for user in users[start : start + USERS_PER_QUERY]}
            values = Parameters()
            marks = values.mark(*keys, *keys.values())
            query = f"SELECT owner, generation, at FROM revocations WHERE owner IN ({marks})"
            stored = {row[0]: Revocation(*row[1:]) for row in await self._sql.fetch(query, *values)}
            for user, key in keys.items():
                if revoked := stored.get(key) or stored.get(user):
                    found[user] = revoked
        return found

    async def revoke(self, user: str) -> None:
        """Raise the user's generation, and record the time."""
        await self._sql.write(REVOKE.format(more=""), user, time.time(), revocation_key(user))
