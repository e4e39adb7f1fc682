"""The `Store` on PostgreSQL."""

import asyncio
from contextlib import suppress

from turngate.protocol.errors import StartupError
from turngate.store.base import Batch, Records, StoreError
from turngate.store.ephemeral import EphemeralRouter
from turngate.store.interfaces import Store
from turngate.store.postgres.address import Address
from turngate.store.postgres.connections import LARGE_BYTES
from turngate.store.postgres.node import Node
from turngate.store.postgres.quotas import SharedQuotas
from turngate.store.postgres.search_terms import PostgresSearchTerms
from turngate.store.postgres.sessions import PostgresSessions, every_record
from turngate.store.postgres.setup import migrated
from turngate.store.postgres.sweeper import PostgresSweeper
from turngate.store.postgres.writes import NOW
from turngate.store.queries import restored_at
from turngate.store.sql import Sql

CLOSE_TIMEOUT = 5.0


class PostgresStore(Store):
    shared = True

    def __init__(self, database_url: str, *, node_url: str | None, lease: float, synchronous: bool) -> None:
        self._address = Address(database_url)
        self.nodes = self._node = node = Node(self._address, node_url or "", lease, synchronous=synchronous)
        sql = Sql(
            # Every commit is on the server's disk before it returns or can be read.
            fetch=node.pool.fetch,
            fetch_synced=node.pool.fetch,
            write=node.pool.fetch,
            write_unsynced=node.pool.fetch,
            now=NOW,
            among="= ANY (ARRAY({} FOR UPDATE SKIP LOCKED))",
            indexed_by="",
            anonymize="SELECT anonymize($1, $2)",
            not_held_elsewhere=node.not_held_elsewhere,
        )
        super().__init__(sql, PostgresSearchTerms(sql))
        self.quotas = quotas = SharedQuotas(node)
        self._sweeper = PostgresSweeper(node, quotas)
        self.sessions = sessions = EphemeralRouter(PostgresSessions(node, self.index, self._sweeper))
        node.on_lease_lost += [quotas.rejoined, sessions.forget_all]
        self._sweeps: list[asyncio.Task[None]] = []

    async def open(self) -> None:
        async with migrated(self._address):
            try:
                await self._node.start()
                self.restored_at = await restored_at(self._sql)
                await self._sweeper.purge_ephemeral()
            except StoreError:
                self._node.disconnect()
                raise StartupError(f"{self._address.name} stopped answering") from None
        self._sweeps = [
            asyncio.create_task(self._sweeper.keep_sweeping()),
            asyncio.create_task(self._sweeper.keep_merging()),
        ]

    async def close(self) -> None:
        sweeps, self._sweeps = self._sweeps, []
        if not sweeps:
            return
        for task in sweeps:
            task.cancel()
        await asyncio.wait(sweeps)
        with suppress(StoreError, TimeoutError):  # Then the lease runs out, and another node does the rest.
            async with asyncio.timeout(CLOSE_TIMEOUT):
                await self._node.leave()
                await self._sweeper.purge_ephemeral()
                await self._sweeper.erase()
        self._node.disconnect()

    def is_large(self, batch: Batch) -> bool:
        return batch.size() > LARGE_BYTES

    def every_record(self, key: str) -> Records:
        return every_record(self._sql.fetch, key)

    async def ping(self) -> None:
        await self._node.pool.fetch("SELECT 1")
