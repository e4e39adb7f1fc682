"""Rates, socket counts and owners' locks across nodes. None keeps a connection while it waits or is held."""

import asyncio
import random
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

from turngate.store.base import StoreError
from turngate.store.interfaces import QuotaStore
from turngate.store.postgres.node import Node, new_number
from turngate.store.quotas import EXCLUSIVE_WAIT, MINUTE, ROUNDING, LocalQuotas, OwnerLocks
from turngate.store.rows import MAX_COUNT

LOCK_POLL = 0.02
LOCK_LIFETIME = timedelta(minutes=1)
"""A lock expires in case its node failed to free it. The lock of a dead node is free at once."""

_NOW = "extract(epoch FROM now())::float8"
_SPEND = f"""
    WITH spent AS (
        INSERT INTO meters AS m VALUES ($1, $2, {_NOW} + $3)
        ON CONFLICT (meter, owner) DO UPDATE SET full_at = greatest(m.full_at, {_NOW}) + $3
        WHERE m.full_at + $3 - {_NOW} <= {MINUTE + ROUNDING} RETURNING 1
    )
    SELECT CASE WHEN EXISTS (SELECT FROM spent) THEN 0 ELSE greatest(
        {ROUNDING}, (SELECT full_at + $3 - {_NOW} - {MINUTE} FROM meters WHERE meter = $1 AND owner = $2)
    ) END"""
_LOCK = """
    INSERT INTO owner_locks AS l VALUES ($1, $2, $3, now() + $4)
    ON CONFLICT (owner) DO UPDATE SET node = $2, token = $3, expires_at = excluded.expires_at
    WHERE l.node = $2 OR l.expires_at < now() OR NOT EXISTS (SELECT FROM nodes WHERE id = l.node)
    RETURNING 1"""
_FORGET = f"""
    WITH rested AS (
        DELETE FROM meters WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM meters WHERE full_at < {_NOW} FOR UPDATE SKIP LOCKED
        ))
    )
    DELETE FROM sockets WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM sockets WHERE count = 0 OR node NOT IN (SELECT id FROM nodes) FOR UPDATE SKIP LOCKED
    ))"""


class SharedQuotas(QuotaStore):
    def __init__(self, node: Node) -> None:
        self._node = node
        self._fetch = node.pool.fetch
        self._local = LocalQuotas()
        self._counting = OwnerLocks()
        """Held while the database is told an owner's socket count."""
        # What the database has yet to be told, because it was failing.
        self._miscounted: set[str] = set()
        self._unfreed: set[tuple[str, int]] = set()

    async def spend(self, meter: str, owner: str, per_minute: int) -> float:
        return float((await self._fetch(_SPEND, meter, owner, MINUTE / per_minute))[0][0])

    @asynccontextmanager
    async def exclusive(self, owner: str) -> AsyncIterator[None]:
        deadline, token = time.monotonic() + EXCLUSIVE_WAIT, new_number()
        async with self._local.exclusive(owner):
            try:
                while not await self._fetch(_LOCK, owner, self._node.id, token, LOCK_LIFETIME):
                    if time.monotonic() > deadline:
                        raise StoreError("this user's other requests are taking too long")
                    await asyncio.sleep(random.uniform(0, LOCK_POLL))
                yield
            finally:
                self._unfreed.add((owner, token))
                with suppress(StoreError):
                    await self._unlock(owner, token)

    async def _unlock(self, owner: str, token: int) -> None:
        await self._fetch("DELETE FROM owner_locks WHERE owner = $1 AND token = $2", owner, token)
        self._unfreed.discard((owner, token))

    async def add_socket(self, owner: str, limit: int) -> bool:
        async with self._counting.hold(owner):
            wanted = self._local.sockets[owner] + 1
            try:
                return await self._count(owner, wanted, limit) and await self._local.add_socket(owner, limit)
            except BaseException:
                self._miscounted.add(owner)
                raise

    async def remove_socket(self, owner: str) -> None:
        await self._local.remove_socket(owner)
        with suppress(StoreError):
            await self._recount(owner)

    async def _count(self, owner: str, wanted: int, limit: int) -> bool:
        query = "SELECT count_sockets($1, $2, $3, $4)"
        return bool((await self._fetch(query, owner, self._node.id, wanted, limit))[0][0])

    async def _recount(self, owner: str) -> None:
        try:
            async with self._counting.hold(owner):
                self._miscounted.discard(owner)
                await self._count(owner, self._local.sockets[owner], MAX_COUNT)
        except BaseException:
            self._miscounted.add(owner)
            raise

    def rejoined(self) -> None:
        """The node has a new id, so the database must be told its socket counts again."""
        self._miscounted.update(self._local.sockets)

    async def catch_up(self) -> None:
        """Repeat the writes that failed, and delete the meters and counts that are no longer needed."""
        for owner, token in list(self._unfreed):
            await self._unlock(owner, token)
        for owner in list(self._miscounted):
            await self._recount(owner)
        await self._fetch(_FORGET)
