"""Connections that each run one statement at a time, as a transaction of its own.

On a direct connection no transaction waits on this process, so a node that freezes holds no lock. A pooler
such as PgBouncer may give each transaction to another of the server's processes. So behind one nothing is
kept between transactions: each begins with the settings, and the server ends it if this process falls silent.

A connection that fails or is slow is cut at once; asyncpg's own pool would instead wait on the server to
cancel the statement.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

import asyncpg

from turngate.store.base import StoreError
from turngate.store.postgres.address import Address
from turngate.store.postgres.escaping import escaped, unescaped
from turngate.store.rows import Row

if TYPE_CHECKING:
    Connection = asyncpg.Connection[asyncpg.Record]
else:
    Connection = asyncpg.Connection

logger = logging.getLogger(__name__)

QUERY_TIMEOUT = 10.0
QUEUE_TIMEOUT = 60.0
"""How long a statement waits for a free connection, while the database answers those ahead of it."""
SILENCE_TIMEOUT = 5.0
"""How long the server keeps the locks of a statement whose `COMMIT` does not come."""
LARGE_BYTES = 1024 * 1024
SLOWEST_LINK = 128 * 1024
"""Bytes a second. A statement of over `LARGE_BYTES` gets the time that sending it at this pace takes."""
CACHED_STATEMENTS = 100
FAILURES = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)

_SETTINGS = {
    "search_path": "turngate",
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


def _settings(timeout: float, silence: float, *, synchronous: bool, local: bool) -> str:
    """Commits always reach the server's disk. With `synchronous` they also reach its standbys' disks.

    If the server's own `synchronous_commit` asks for more than that, it stands.
    """
    least, weaker = ("on", "'off', 'local', 'remote_write'") if synchronous else ("local", "'off'")
    settings = _SETTINGS | {
        "statement_timeout": f"{timeout:.0f}s",
        "idle_in_transaction_session_timeout": f"{silence:.0f}s",
    }
    scope = "LOCAL" if local else "SESSION"
    return "".join(f"SET {scope} {name} = '{value}'; " for name, value in settings.items()) + (
        f"SELECT set_config('synchronous_commit', '{least}', {local})"
        f" WHERE current_setting('synchronous_commit') IN ({weaker})"
    )


async def begin(
    connection: Connection,
    timeout: float = QUERY_TIMEOUT,
    silence: float = QUERY_TIMEOUT,
    *,
    synchronous: bool = True,
    mode: str = "READ COMMITTED",
) -> None:
    """Start a transaction with our settings. `timeout` is for each statement, and `silence` between two."""
    settings = _settings(timeout, silence, synchronous=synchronous, local=True)
    await connection.execute(f"BEGIN ISOLATION LEVEL {mode}; {settings}")


async def connect(address: Address, name: str, *, synchronous: bool) -> Connection:
    """Also finds out whether the address is `pooled`. Proxies refuse or drop most start-up parameters."""
    pooled = address.pooled
    connection = await asyncpg.connect(
        address.dsn,
        ssl=address.ssl,
        timeout=QUERY_TIMEOUT,
        server_settings={"application_name": name},
        statement_cache_size=0 if pooled else CACHED_STATEMENTS,
        max_cached_statement_lifetime=0,
    )
    if pooled:
        return connection
    try:
        async with asyncio.timeout(QUERY_TIMEOUT):
            # A pooler greets its clients with a process id of its own making.
            greeted_by = f"SELECT WHERE pg_backend_pid() = {connection.get_server_pid()}"
            if await connection.execute(greeted_by) == "SELECT 1":
                await connection.execute(
                    f"SET application_name = '{name}'; SET tcp_keepalives_idle = 30;"
                    " SET default_transaction_isolation = 'read committed';"
                    + _settings(QUERY_TIMEOUT, QUERY_TIMEOUT, synchronous=synchronous, local=False)
                )
                return connection
    except BaseException:
        connection.terminate()
        raise
    connection.terminate()
    address.pooled = True
    return await connect(address, name, synchronous=synchronous)


class Connections:
    def __init__(
        self,
        address: Address,
        open_one: Callable[[], Awaitable[Connection]],
        size: int,
        timeout: float,
        *,
        synchronous: bool,
    ) -> None:
        self._address = address
        self._open_one = open_one
        self._timeout = timeout
        self._synchronous = synchronous
        self._slots = asyncio.Semaphore(size)
        self._idle: list[Connection] = []
        self._closed = False
        self._last_failure = ""
        self._answered_at = self._unreachable_at = 0.0

    async def fetch(self, query: str, *values: object, size: int = 0) -> Sequence[Row]:
        """`size` is about how many bytes `values` hold, if that may be many."""
        if self._closed:
            raise StoreError("the store is closed")
        sending = size / SLOWEST_LINK if size > LARGE_BYTES else 0
        await self._take_slot()
        began = time.monotonic()
        try:
            async with asyncio.timeout(self._timeout + sending):
                records = await self._run(query, values, sending)
        except FAILURES as error:
            if (failure := self._address.explain(error)) != self._last_failure:
                logger.warning("%s failed: %s", self._address.name, failure)
            self._last_failure = failure
            if isinstance(error, OSError):  # The idle connections are probably dead too.
                self._cut_idle()
                if self._answered_at <= began:
                    self._unreachable_at = time.monotonic()
            raise StoreError from None
        finally:
            self._slots.release()
        self._last_failure, self._answered_at = "", time.monotonic()
        return [tuple(map(unescaped, record)) for record in records]

    async def _take_slot(self) -> None:
        """If the database proves unreachable during the wait, fail without trying it again."""
        began = time.monotonic()
        try:
            async with asyncio.timeout(QUEUE_TIMEOUT):
                await self._slots.acquire()
        except TimeoutError:
            raise StoreError("the store is too busy") from None
        if self._unreachable_at > began:
            self._slots.release()
            raise StoreError

    async def _run(self, query: str, values: Sequence[object], sending: float) -> list[asyncpg.Record]:
        while self._idle and self._idle[-1].is_closed():
            self._idle.pop()
        connection = self._idle.pop() if self._idle else await self._open_one()
        explicit = self._address.pooled or sending > 0
        try:
            if explicit:
                timeouts = QUERY_TIMEOUT + sending, SILENCE_TIMEOUT + sending
                await begin(connection, *timeouts, synchronous=self._synchronous)
            records = await connection.fetch(query, *map(escaped, values))
            if explicit:
                await connection.execute("COMMIT")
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
