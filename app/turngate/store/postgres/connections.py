"""Connections that each run one statement at a time, as a transaction of its own.

No transaction waits on this process, so a node that freezes holds no lock. A connection that fails or is slow
is cut at once; asyncpg's own pool would instead wait on the server to cancel the statement.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

import asyncpg

from turngate.store.base import StoreError
from turngate.store.postgres.address import Address
from turngate.store.rows import Row, escaped, unescaped

if TYPE_CHECKING:
    Connection = asyncpg.Connection[asyncpg.Record]
else:
    Connection = asyncpg.Connection

logger = logging.getLogger(__name__)

QUERY_TIMEOUT = 10.0
FAILURES = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)

_SETTINGS = {
    "search_path": "turngate",
    "default_transaction_isolation": "read committed",
    "statement_timeout": f"{QUERY_TIMEOUT:.0f}s",
    "idle_in_transaction_session_timeout": f"{QUERY_TIMEOUT:.0f}s",
    "tcp_keepalives_idle": "30",
    # Every statement is written for an index. A plan made while a table was small must suit it when large.
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "enable_material": "off",
    "enable_sort": "off",
    "jit": "off",
}
_RAISE_SYNCHRONOUS_COMMIT = """
    SELECT set_config('synchronous_commit', $1, false)
    WHERE current_setting('synchronous_commit') = ANY ($2)"""


async def connect(address: Address, name: str, *, synchronous: bool) -> Connection:
    """Commits always reach the server's disk. With `synchronous` they also reach its standbys' disks.

    If the server's own `synchronous_commit` asks for more than that, it stands.
    """
    settings = {**_SETTINGS, "application_name": name}
    connection = await asyncpg.connect(
        address.dsn, timeout=QUERY_TIMEOUT, server_settings=settings, max_cached_statement_lifetime=0
    )
    least, weaker = ("on", ["off", "local", "remote_write"]) if synchronous else ("local", ["off"])
    try:
        await connection.execute(_RAISE_SYNCHRONOUS_COMMIT, least, weaker, timeout=QUERY_TIMEOUT)
    except BaseException:
        connection.terminate()
        raise
    return connection


class Connections:
    def __init__(
        self, address: Address, open_one: Callable[[], Awaitable[Connection]], size: int, timeout: float
    ) -> None:
        self._address = address
        self._open_one = open_one
        self._timeout = timeout
        self._slots = asyncio.Semaphore(size)
        self._idle: list[Connection] = []
        self._closed = False
        self._last_failure = ""

    async def fetch(self, query: str, *values: object) -> Sequence[Row]:
        if self._closed:
            raise StoreError("the store is closed")
        try:
            async with asyncio.timeout(self._timeout), self._slots:
                records = await self._run(query, values)
        except FAILURES as error:
            if (failure := self._address.explain(error)) != self._last_failure:
                logger.warning("%s failed: %s", self._address.name, failure)
            self._last_failure = failure
            if isinstance(error, OSError):  # the others most likely lead nowhere too
                self._cut_idle()
            raise StoreError from None
        self._last_failure = ""
        return [tuple(map(unescaped, record)) for record in records]

    async def _run(self, query: str, values: Sequence[object]) -> list[asyncpg.Record]:
        while self._idle and self._idle[-1].is_closed():
            self._idle.pop()
        connection = self._idle.pop() if self._idle else await self._open_one()
        try:
            records = await connection.fetch(query, *map(escaped, values))
        except BaseException:
            connection.terminate()
            raise
        self._idle.append(connection)
        if self._closed:
            self._cut_idle()
        return records

    def close(self) -> None:
        self._closed = True
        self._cut_idle()

    def _cut_idle(self) -> None:
        while self._idle:
            self._idle.pop().terminate()
