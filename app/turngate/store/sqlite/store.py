"""The `Store` of a single node."""

import asyncio
import secrets
from pathlib import Path

from turngate.store import rows
from turngate.store.base import Batch, Records, StoreError
from turngate.store.ephemeral import EphemeralRouter
from turngate.store.interfaces import Nodes, Store
from turngate.store.queries import restored_at
from turngate.store.quotas import LocalQuotas
from turngate.store.sql import Sql
from turngate.store.sqlite.database import Database, reading
from turngate.store.sqlite.export import export
from turngate.store.sqlite.large_values import LargeValues, has_large_value
from turngate.store.sqlite.log import Log
from turngate.store.sqlite.plain_rows import every_record
from turngate.store.sqlite.search_terms import SqliteSearchTerms
from turngate.store.sqlite.sessions import NOW, SqliteSessions
from turngate.store.sqlite.sweeper import SqliteSweeper

_ANONYMIZE = """
    UPDATE ledger SET owner = NULL,
        attributes = (SELECT json_group_object(key, value) FROM json_each(attributes) WHERE value <> $1)
    WHERE position IN (SELECT position FROM ledger WHERE owner = $1 LIMIT $2) RETURNING 1"""


class SqliteStore(Store):
    def __init__(self, folder: Path, *, synchronous: bool) -> None:
        self._database = database = Database(folder, synchronous=synchronous)
        self._sweeping: asyncio.Task[None] | None = None
        sql = Sql(
            fetch=database.fetch,
            fetch_synced=database.fetch_synced,
            write=database.execute,
            write_unsynced=database.execute_unsynced,
            now=NOW,
            among="IN ({})",
            indexed_by="INDEXED BY {}",
            anonymize=_ANONYMIZE,
            not_held_elsewhere=lambda values: "true",
        )
        super().__init__(sql, SqliteSearchTerms(sql))
        self.nodes = Nodes()
        self.quotas = LocalQuotas()

    async def open(self) -> None:
        await self._database.open(self._recover)
        self.restored_at = await restored_at(self._sql)
        self._sweeping = asyncio.create_task(self._sweeper.run())

    def _recover(self, after_power_cut: bool) -> None:
        sql = self._database.sql
        sql.execute("INSERT OR IGNORE INTO settings VALUES ('secret', ?)", [secrets.token_bytes(32)])
        if after_power_cut:  # Only deltas go unsynced, and only an open turn has them.
            sql.execute("UPDATE sessions SET power_cuts = power_cuts + 1 WHERE open")
        self._log = Log(sql)
        large = LargeValues(self._database)
        self._sweeper = SqliteSweeper(self._database, self._log, large)
        durable = SqliteSessions(self._database, self._log, large, self._sweeper)
        for (session_id,) in self._database.select("SELECT id FROM sessions WHERE ephemeral"):
            durable.remove(session_id)
        self._log.recover()
        self.sessions = EphemeralRouter(durable)

    async def close(self) -> None:
        if self._sweeping is None:
            return
        sweeping, self._sweeping = self._sweeping, None
        sweeping.cancel()
        await asyncio.wait([sweeping])
        await self._sweeper.sweep(self._log.next_row)
        await self._database.close()

    async def export(self) -> list[rows.Table]:
        """Everything, for a store that nothing else is using."""
        await self._sweeper.sweep(self._log.next_row)
        if self._log.tails:
            raise StoreError("the store cannot be written")
        return export(self._database.sql)

    async def every_record(self, key: str) -> Records:
        with reading():
            async for record in every_record(self._database.sql, key):
                yield record

    def check_room(self) -> None:
        self._database.check_room()

    def is_large(self, batch: Batch) -> bool:
        return has_large_value(batch)

    def needs_sync(self, batch: Batch) -> bool:
        return self._database.needs_sync(batch)

    async def sync(self) -> None:
        await self._database.sync()

    async def ping(self) -> None:
        self._database.syncer.look_for_files()
        self._database.syncer.check()
        if self._database.failing:
            await self._database.execute("INSERT OR REPLACE INTO settings VALUES ('probe', randomblob(8))")
        self._database.select("SELECT 1 FROM settings LIMIT 1")
