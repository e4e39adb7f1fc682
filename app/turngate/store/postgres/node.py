"""This process's place in the cluster: its lease and its connections.

A node is a row of `nodes`, and holds the sessions that name it. Once its lease has run out on the database's
clock, any other node may delete the row. From then on none of its writes pass, and its sessions are free.
"""

import secrets
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from turngate.store.interfaces import Nodes
from turngate.store.postgres.address import Address
from turngate.store.postgres.connections import QUERY_TIMEOUT, Connection, Connections, connect
from turngate.store.sql import Parameters

POOL_SIZE = 8
BULK_SIZE = 2
MIN_RENEW_TIMEOUT = 1.0

# The first node to join after a failover moves the ledger past any position that a reader may have seen.
_JOIN = """
    WITH failed_over AS (
        UPDATE ledger_timeline SET timeline = timeline() WHERE timeline <> timeline()
        RETURNING setval('ledger_positions', (extract(epoch FROM now()) * 1e6)::bigint)
    )
    INSERT INTO nodes VALUES ($1, $2, $3, $4, now()) ON CONFLICT (id) DO UPDATE SET renewed_at = now()"""
# A process that had our address and has no connection left is dead, so its lease can end at once.
_EVICT_PREDECESSOR = """
    DELETE FROM nodes WHERE url = $1 AND process NOT IN (SELECT application_name FROM pg_stat_activity)"""
# After a failover, what a node has in memory may be ahead of the database. So it gives up its lease.
_RENEW = """
    WITH outdated AS (DELETE FROM nodes WHERE id = $1 AND timeline <> timeline())
    UPDATE nodes SET renewed_at = now() WHERE id = $1 AND timeline = timeline() RETURNING 1"""


def new_number() -> int:
    return secrets.randbits(63)


class Node(Nodes):
    def __init__(self, address: Address, url: str, lease: float, *, synchronous: bool) -> None:
        self.id = new_number()
        self.lease = lease
        self.on_lease_lost: list[Callable[[], None]] = []
        self._address = address
        self._url = url
        self.synchronous = synchronous
        self._process = f"turngate {secrets.token_hex(8)}"
        self._joined = False
        # Commits and renewals have a connection each, so that no crowd of requests can hold them up.
        connections = partial(Connections, address, synchronous=synchronous)
        self.pool = connections(self._connect, POOL_SIZE, QUERY_TIMEOUT)
        self.writer = connections(self._connect_writer, 1, QUERY_TIMEOUT)
        self.bulk = connections(self._connect, BULK_SIZE, QUERY_TIMEOUT)
        """For one session's large write, which may take long to send."""
        self._renewer = connections(self._connect, 1, max(lease / 2, MIN_RENEW_TIMEOUT))

    async def _connect(self) -> Connection:
        return await connect(self._address, self._process, synchronous=self.synchronous)

    async def _connect_writer(self) -> Connection:
        """A commit that we gave up on may still be on its way, and must not land after a later one.

        An explicit transaction cannot: by the time its `COMMIT` is sent, it has locked its sessions.
        """
        name = f"{self._process} writer"
        connection = await connect(self._address, name, synchronous=self.synchronous)
        if self._address.pooled:
            return connection
        try:
            await connection.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                " WHERE application_name = $1 AND pid <> pg_backend_pid()",
                name,
            )
            await connection.execute("SELECT pg_advisory_lock(hashtextextended($1, 0))", name)
        except BaseException:
            connection.terminate()
            raise
        return connection

    async def start(self) -> None:
        if self._url:
            await self._renewer.fetch(_EVICT_PREDECESSOR, self._url)
        await self._join()

    async def _join(self) -> None:
        await self._renewer.fetch(_JOIN, self.id, self._url, self._process, timedelta(seconds=self.lease))
        self._joined = True

    async def renew(self) -> bool:
        if self._joined:
            if await self._renewer.fetch(_RENEW, self.id):
                return True
            self.id, self._joined = new_number(), False
        await self._join()
        for callback in self.on_lease_lost:
            callback()
        return False

    async def leave(self) -> None:
        await self._renewer.fetch("DELETE FROM nodes WHERE id = $1", self.id)

    def disconnect(self) -> None:
        for connections in (self.pool, self.writer, self.bulk, self._renewer):
            connections.close()

    def not_held_elsewhere(self, values: Parameters) -> str:
        return f"NOT EXISTS (SELECT FROM live_nodes n WHERE n.id = node AND n.id <> {values.mark(self.id)})"

    async def evict_lapsed(self) -> None:
        await self.pool.fetch("DELETE FROM lapsed_nodes WHERE id <> $1", self.id)

    async def locate(self, session_id: str) -> str | None:
        query = "SELECT url FROM live_nodes WHERE id = (SELECT node FROM sessions WHERE id = $2) AND id <> $1"
        found = await self.pool.fetch(query, self.id, session_id)
        return found[0][0] if found else None

    async def peers(self) -> list[str]:
        query = "SELECT DISTINCT url FROM live_nodes WHERE url NOT IN ($1, '') ORDER BY url"
        return [url for (url,) in await self.pool.fetch(query, self._url)]

    async def announce_erasure(self, runtime: str, resume: str) -> None:
        await self.pool.fetch("INSERT INTO erasures (runtime, resume) VALUES ($1, $2)", runtime, resume)

    async def erasures(self, after: int, limit: int) -> list[tuple[int, str, str]]:
        query = "SELECT position, runtime, resume FROM erasures WHERE position > $1 ORDER BY 1 LIMIT $2"
        found = await self.pool.fetch(query, after, limit)
        return [(position, runtime, resume) for position, runtime, resume in found]
