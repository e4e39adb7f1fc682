"""Rows with their values decrypted and in one piece, for exports, checks and scans.

These need only a connection, so they also work on a file of an older format, or one that a gateway is using.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import apsw

from turngate.protocol.utils.give_way import between_steps
from turngate.store.base import DamagedError, Records
from turngate.store.rows import Row
from turngate.store.sqlite.keys import Cipher
from turngate.store.sqlite.large_values import as_reference

FILE_KEYS = "SELECT file, key FROM (SELECT DISTINCT file, slot FROM session_files) JOIN keys USING (slot)"
_NEXT_RECORD = """
    SELECT id, value, keys.key FROM sessions CROSS JOIN records CROSS JOIN keys
    WHERE id > ? AND session = number AND records.key = ? AND keys.slot = sessions.slot ORDER BY id LIMIT 1"""


def log_rows(sql: apsw.Connection, session: int, cipher: Cipher) -> Iterator[Row]:
    """Each row's frames are joined with line feeds."""

    def open_lines(first: int, last: int, sealed: bytes) -> bytes:
        return b"\n".join(cipher.open_frames(first, last - first + 1, sealed))

    query = "SELECT first_seq, last_seq, frames FROM log WHERE session = ?"
    for first, last, stored in sql.execute(query, (session,)):
        yield session, first, last, _read_value(sql, cipher, stored, partial(open_lines, first, last))


def record_rows(sql: apsw.Connection, session: int, cipher: Cipher) -> Iterator[Row]:
    for key, stored in sql.execute("SELECT key, value FROM records WHERE session = ?", (session,)):
        yield session, key, _read_value(sql, cipher, stored, cipher.open)


def chunk_rows(sql: apsw.Connection, file: str, cipher: Cipher) -> Iterator[Row]:
    for name, sealed in sql.execute("SELECT name, value FROM file_chunks WHERE file = ?", (file,)):
        yield file, name, cipher.open(sealed)


async def every_record(sql: apsw.Connection, key: str) -> Records:
    """A damaged record is left out."""
    session_id = ""
    while True:
        try:
            with sql:  # Otherwise the record could be replaced, and its pieces erased, before they are read.
                found: list[Any] = sql.execute(_NEXT_RECORD, (session_id, key)).fetchall()
                if not found:
                    return
                ((session_id, stored, cipher_key),) = found
                cipher = Cipher(cipher_key)
                value = _read_value(sql, cipher, stored, cipher.open)
        except DamagedError:
            continue
        yield session_id, value
        await between_steps(len(value))


def _read_value(
    sql: apsw.Connection, cipher: Cipher, stored: bytes, unseal: Callable[[bytes], bytes]
) -> bytes:
    """`stored` is either the sealed value, or a reference to the pieces of a large one."""
    if (reference := as_reference(stored)) is None:
        return unseal(stored)
    pieces = sql.execute("SELECT piece FROM value_pieces WHERE reference = ? ORDER BY start", (reference,))
    value = b"".join(cipher.open(piece) for (piece,) in pieces)
    if len(value) != len(reference):
        raise DamagedError
    return value
