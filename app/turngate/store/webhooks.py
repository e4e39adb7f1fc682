"""The queue of webhooks that are still to be sent. A commit adds them; see `Batch.webhooks`.

Times are by the database's clock, so the nodes of a cluster agree on when a claim has run out.
"""

from dataclasses import dataclass
from typing import NamedTuple

from turngate.store.sql import Sql

DELETE_STEP = 500


class Claimed(NamedTuple):
    id: str
    body: str
    attempt: int
    """Counted from 1."""


class Backlog(NamedTuple):
    size: int
    oldest_seconds: float


@dataclass
class WebhookQueue:
    _sql: Sql

    async def seconds_until_due(self, receiver: str) -> float | None:
        """None if nothing is queued."""
        query = f"SELECT min(due_at) - {self._sql.now} FROM webhooks WHERE receiver = $1"
        seconds: float | None = (await self._sql.fetch(query, receiver))[0][0]
        return seconds

    async def claim(self, receiver: str, limit: int, seconds: float) -> list[Claimed]:
        """Reserve due webhooks for `seconds`. Their events are on the disk when this returns."""
        due = f"""
            SELECT id FROM webhooks w WHERE receiver = $1 AND due_at <= {self._sql.now}
                AND NOT EXISTS (SELECT 1 FROM revocations r WHERE r.owner = w.owner AND erasing = 1)
            ORDER BY due_at LIMIT $2"""
        query = f"""
            UPDATE webhooks SET due_at = {self._sql.now} + $3, attempts = attempts + 1
            WHERE id {self._sql.among.format(due)} RETURNING id, body, attempts"""
        return [Claimed(*row) for row in await self._sql.write(query, receiver, limit, seconds)]

    async def postpone(self, webhook: Claimed, seconds: float) -> None:
        query = f"UPDATE webhooks SET due_at = {self._sql.now} + $3 WHERE id = $1 AND attempts = $2"
        await self._sql.write_unsynced(query, webhook.id, webhook.attempt, seconds)

    async def remove(self, webhook: Claimed) -> None:
        await self._sql.write_unsynced("DELETE FROM webhooks WHERE id = $1", webhook.id)

    async def backlogs(self) -> dict[str, Backlog]:
        oldest = "SELECT min(at) FROM webhooks w WHERE w.receiver = c.receiver"
        query = f"SELECT receiver, size, {self._sql.now} - ({oldest}) FROM webhook_counts c WHERE size > 0"
        return {receiver: Backlog(size, age) for receiver, size, age in await self._sql.fetch(query)}

    async def drop_beyond(self, receiver: str, size: int, seconds: float) -> int:
        """Remove those that are older than `seconds`, or than the newest `size`. Return how many."""
        excess = "SELECT size - $2 FROM webhook_counts WHERE receiver = $1 AND size > $2"
        first = f"SELECT at FROM webhooks WHERE receiver = $1 ORDER BY at LIMIT coalesce(({excess}), 0)"
        # Deleting up to a time, and not a number of rows, drops no more when two nodes do it at once.
        query = f"SELECT max(at), {self._sql.now} - $3 FROM ({first}) AS excess"
        ((edge, expiry),) = await self._sql.fetch(query, receiver, size, seconds)
        dropped = 0
        oldest = f"SELECT id FROM webhooks WHERE receiver = $1 AND at <= $2 ORDER BY at LIMIT {DELETE_STEP}"
        query = f"DELETE FROM webhooks WHERE id {self._sql.among.format(oldest)} RETURNING 1"
        while step := await self._sql.write(query, receiver, max(edge or 0, expiry)):
            dropped += len(step)
        return dropped
