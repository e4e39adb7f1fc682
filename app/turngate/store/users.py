"""What is kept under a user's name, for an export or an erasure."""

import asyncio
import time
from dataclasses import dataclass

from turngate.store.queries import REVOKE, revocation_key
from turngate.store.sql import Sql
from turngate.store.webhooks import DELETE_STEP

LEDGER_STEP = 50

_BEGIN = REVOKE.format(more=", ($1, 0, $2, 1)")
"""Also adds a row under the user's plain name, which marks the erasure as unfinished."""
_ERASING = "EXISTS (SELECT 1 FROM revocations WHERE owner = $1 AND erasing = 1)"
_DROP_WEBHOOKS = f"""
    DELETE FROM webhooks
    WHERE owner = $1 AND id IN (SELECT id FROM webhooks WHERE owner = $1 LIMIT {DELETE_STEP}) RETURNING 1"""


@dataclass
class UserStore:
    _sql: Sql

    async def session_ids(self, user: str, *, only_ephemeral: bool = False) -> list[str]:
        """There are no pages, because a session that is updated meanwhile could be missed."""
        found = await self._sql.fetch(
            "SELECT id, ephemeral FROM sessions WHERE owner = $1 ORDER BY updated_at", user
        )
        return [session_id for session_id, ephemeral in found if ephemeral or not only_ephemeral]

    async def begin_erasure(self, user: str) -> None:
        """Revoke the user's tokens, and note in the same step that the rest is still to be erased."""
        await self._sql.write(_BEGIN, user, time.time(), revocation_key(user))

    async def unfinished_erasures(self, limit: int) -> list[str]:
        return await self._sql.column("SELECT owner FROM revocations WHERE erasing = 1 LIMIT $1", limit)

    async def sessions_to_erase(self, user: str, limit: int) -> list[str]:
        """Empty once any node has finished the erasure, since the user may have come back."""
        query = f"SELECT id FROM sessions WHERE owner = $1 AND {_ERASING} LIMIT $2"
        return await self._sql.column(query, user, limit)

    async def finish_erasure(self, user: str) -> None:
        """Erase what is left once the user's sessions are gone, in small steps."""
        while await self._sql.fetch(f"SELECT 1 WHERE {_ERASING}", user):
            anonymized = await self._sql.write(self._sql.anonymize, user, LEDGER_STEP)
            if not (await self._sql.write(_DROP_WEBHOOKS, user) or anonymized):
                await self._sql.write("DELETE FROM hourly_tokens WHERE owner = $1", user)
                await self._sql.write("DELETE FROM revocations WHERE owner = $1", user)
            await asyncio.sleep(0)
