"""A large frame or record is kept in pieces, since writing or reading it at once would hold up every session.

Each piece is a transaction of its own. The batch's commit comes last, and stores a `Reference` in the value's
place, so the batch is still stored whole or not at all. A value that no row refers to is listed in
`loose_values`, and the sweeper erases it: its commit never came, or its row has since gone.
"""

import io
import os
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import partial

import apsw
from msgspec.structs import replace

from turngate.protocol.utils.give_way import LARGE_BYTES, give_way
from turngate.store.base import Batch, DamagedError
from turngate.store.sqlite.database import Database
from turngate.store.sqlite.keys import Cipher, without_zeroing

PIECE_BYTES = 2 * LARGE_BYTES
_ID_BYTES, _SIZE_BYTES = 8, 4


class Reference(bytes):
    """A random id and the value's size. It is shorter than any sealed value, which tells the two apart.

    Its `len` is that of the value, so limits on bytes count it as they would count the value.
    """

    def __len__(self) -> int:
        return int.from_bytes(self[_ID_BYTES:])


def as_reference(stored: object) -> Reference | None:
    """`stored` is the value of a row of `log` or `records`."""
    return Reference(stored) if isinstance(stored, bytes) and len(stored) == _ID_BYTES + _SIZE_BYTES else None


def has_large_value(batch: Batch) -> bool:
    return max(map(len, [*batch.frames, *batch.records.values()]), default=0) >= LARGE_BYTES


def keep(sql: apsw.Connection, reference: bytes) -> bytes:
    """Take the value off `loose_values`. Call this in the transaction that stores the reference."""
    sql.execute("DELETE FROM loose_values WHERE reference = ?", (reference,))
    return reference


class LargeValues:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._sql = database.sql
        self._in_use: Counter[bytes] = Counter()
        """Those that are being written or read. They are not erased, even if they are loose."""

    @asynccontextmanager
    async def written(self, cipher: Cipher, batch: Batch) -> AsyncIterator[Batch]:
        """The batch with references in place of its large values. It must be committed inside the block."""

        async def write(value: bytes) -> bytes:
            if len(value) < LARGE_BYTES:
                return value
            reference = Reference(os.urandom(_ID_BYTES) + len(value).to_bytes(_SIZE_BYTES))
            uses.enter_context(self._using([reference]))
            for start in range(0, len(value), PIECE_BYTES):
                await give_way(len(value))
                await self._database.checkpoints.idle()
                piece = cipher.seal(value[start : start + PIECE_BYTES])
                self._database.check_fits(len(piece))
                self._database.write(partial(self._add_piece, reference, start, piece), size=len(piece))
            return reference

        with ExitStack() as uses:
            frames = [await write(frame) for frame in batch.frames]
            records = {key: await write(value) for key, value in batch.records.items()}
            yield replace(batch, frames=frames, records=records)

    def _add_piece(self, reference: Reference, start: int, piece: bytes) -> None:
        self._sql.execute("INSERT OR IGNORE INTO loose_values VALUES (?)", (reference,))
        self._sql.execute("INSERT INTO value_pieces VALUES (?, ?, ?)", (reference, start, piece))

    async def read(self, cipher: Cipher, values: list[bytes]) -> list[bytes]:
        """Replace each reference with its value. Call this before any `await`, or pieces may be gone."""
        if Reference not in map(type, values):
            return values
        with self._using([value for value in values if isinstance(value, Reference)]):
            return [await self._read(cipher, it) if isinstance(it, Reference) else it for it in values]

    async def _read(self, cipher: Cipher, reference: Reference) -> bytes:
        query, value = "SELECT piece FROM value_pieces WHERE reference = ? AND start = ?", io.BytesIO()
        while value.tell() < len(reference):
            await give_way(len(reference))
            if not (found := self._database.select(query, reference, value.tell())):
                raise DamagedError
            value.write(cipher.open(found[0][0]))
        return value.getvalue()

    def erase_piece(self) -> bool:
        """Erase one piece of a loose value. False if there was none."""
        loose = self._database.select("SELECT reference FROM loose_values LIMIT ?", len(self._in_use) + 1)
        unused = [reference for (reference,) in loose if reference not in self._in_use]
        if unused:
            self._database.write(partial(self._erase_piece, unused[0]))
        return bool(unused)

    def _erase_piece(self, reference: bytes) -> None:
        piece = "SELECT rowid FROM value_pieces WHERE reference = ? LIMIT 1"
        with without_zeroing(self._sql):
            self._sql.execute(f"DELETE FROM value_pieces WHERE rowid = ({piece})", (reference,))
            if not self._sql.changes():
                self._sql.execute("DELETE FROM loose_values WHERE reference = ?", (reference,))

    @contextmanager
    def _using(self, references: list[Reference]) -> Iterator[None]:
        used = Counter[bytes](references)
        self._in_use += used
        try:
            yield
        finally:
            self._in_use -= used
