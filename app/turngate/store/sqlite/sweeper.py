"""Background maintenance, in steps short enough for the event loop."""

import asyncio
import logging
from collections.abc import Callable
from itertools import islice, takewhile

from turngate.store.base import StoreError
from turngate.store.sqlite.database import Database
from turngate.store.sqlite.keys import without_zeroing
from turngate.store.sqlite.large_values import LargeValues
from turngate.store.sqlite.log import Log, NewFrames
from turngate.store.sqlite.search_terms import of_session

logger = logging.getLogger(__name__)

SWEEP_INTERVAL = 5.0
STEP_BYTES = 256 * 1024
STEP_ROWS = 256
STEP_TAILS = 16


class SqliteSweeper:
    """Moves old tails to the log, trims the journal, and erases loose values and deleted sessions."""

    def __init__(self, database: Database, log: Log, large: LargeValues) -> None:
        self._database = database
        self._log = log
        self._large = large
        self._trimmed = 0
        self.erasing = True
        """A session was deleted since the last sweep, or may have been by the last process."""

    async def run(self) -> None:
        while True:
            mark = self._log.next_row
            await asyncio.sleep(SWEEP_INTERVAL)
            await self.sweep(mark)

    async def sweep(self, mark: int) -> None:
        """Afterwards the journal has no row before `mark`. If a sweep fails, the next does its work."""
        erasing, self.erasing = self.erasing, False
        try:
            if erasing and self._database.short_of_room:
                await self._repeat_writing(self._free_some_pages)
            await self._repeat(self._large.erase_piece)
            if erasing:
                self._log.key = await self._database.write_when_free(self._log.add_key)
                mark = self._log.next_row
            if mark > self._trimmed:
                await self._repeat(lambda: self._log_old_tails(mark))
                await self._repeat_writing(lambda: self._log.trim_journal(mark, STEP_BYTES))
                self._trimmed = mark
            if erasing:
                await self._database.write_when_free(self._log.destroy_old_keys)
                # The destroyed keys leave the write-ahead log first, however long the rows take.
                self._database.checkpoints.wipe_soon()
                await self._repeat_writing(self._erase_session_rows)
                await self._repeat(self._large.erase_piece)
                await self._repeat_writing(self._erase_file_chunk)
                self._database.checkpoints.wipe_soon()
                erasing = False
        except StoreError as error:
            logger.warning("maintenance of the store is put off: %s", error)
        finally:
            self.erasing |= erasing

    async def _repeat(self, step: Callable[[], bool]) -> None:
        """Until `step` returns False, which says that nothing was left to do."""
        while True:
            await self._database.checkpoints.writable()
            if not step():
                return
            await asyncio.sleep(0)

    async def _repeat_writing(self, step: Callable[[], bool]) -> None:
        """Like `_repeat`, with a transaction around each step."""
        await self._repeat(lambda: self._database.write(step))

    def _free_some_pages(self) -> bool:
        """Erase rows before anything that needs room, and without the writes that would zero them."""
        with without_zeroing(self._database.sql):
            return self._erase_session_rows() or self._erase_file_chunk()

    def _log_old_tails(self, mark: int) -> bool:
        old = takewhile(lambda session: session.tail_since < mark, self._log.tails.values())
        new = NewFrames()
        new.logged = [(session, session.seq + 1, []) for session in islice(old, STEP_TAILS)]
        if new.logged:
            self._database.write(lambda: self._log.write(new))
            self._log.applied(new)
        return bool(new.logged)

    def _erase_session_rows(self) -> bool:
        sql = self._database.sql
        session = sql.execute("SELECT session FROM erasing LIMIT 1").fetchone()
        if session is None:
            return False
        budget = STEP_BYTES
        for table, column in (("log", "frames"), ("records", "value")):
            query = f"SELECT rowid, length({column}) FROM {table} WHERE session = ? LIMIT {STEP_ROWS}"
            rows = self._database.select(query, *session)
            for rowid, size in rows:
                sql.execute(f"DELETE FROM {table} WHERE rowid = ?", (rowid,))
                budget -= size
                if budget <= 0:
                    return True
            if len(rows) == STEP_ROWS:
                return True
        terms = f"SELECT id FROM search_terms w WHERE {of_session('?1')} LIMIT 1"
        if not sql.execute(f"DELETE FROM search_terms WHERE id = ({terms}) RETURNING 1", session).fetchall():
            sql.execute("DELETE FROM erasing WHERE session = ?", session)
        return True

    def _erase_file_chunk(self) -> bool:
        sql = self._database.sql
        file = sql.execute("SELECT file FROM erasing_files LIMIT 1").fetchone()
        if file is None:
            return False
        chunk = "SELECT rowid FROM file_chunks WHERE file = ? LIMIT 1"
        sql.execute(f"DELETE FROM file_chunks WHERE rowid = ({chunk})", file)
        if not sql.changes():
            sql.execute("DELETE FROM erasing_files WHERE file = ?", file)
        return True
