"""Sessions' files in SQLite. Each file has a key of its own, since it may outlive its first session."""

import asyncio
from functools import partial

from turngate.store.base import FileChunks, SessionGoneError
from turngate.store.sqlite.database import Database
from turngate.store.sqlite.keys import Cipher, add_key

SHARE_FILES = """
    INSERT INTO session_files SELECT ?, file, slot FROM session_files
    WHERE session = (SELECT number FROM sessions WHERE id = ?)"""
_KEY = """
    SELECT key FROM session_files JOIN keys USING (slot)
    WHERE session = (SELECT number FROM sessions WHERE id = ?) AND file = ?"""
_SET_CHUNK = """
    INSERT INTO file_chunks VALUES (?, ?, ?) ON CONFLICT (file, name) DO UPDATE SET value = excluded.value"""


async def write_file(database: Database, session_id: str, file_id: str, chunks: FileChunks) -> None:
    """Each chunk is a transaction of its own, and other work runs between them."""
    sql = database.sql

    def write(name: str, value: bytes | memoryview) -> None:
        session = sql.execute("SELECT number FROM sessions WHERE id = ? AND NOT ephemeral", (session_id,)).get
        if session is None:
            raise SessionGoneError
        if not sql.execute(_KEY, (session_id, file_id)).get:
            sql.execute("INSERT INTO session_files VALUES (?, ?, ?)", (session, file_id, add_key(sql)))
        cipher = Cipher(sql.execute(_KEY, (session_id, file_id)).get)
        sql.execute(_SET_CHUNK, (file_id, name, cipher.seal(bytes(value))))

    for name, value in chunks:
        await database.write_when_free(partial(write, name, value))
        await asyncio.sleep(0)
    await database.sync()


def read_file(database: Database, session_id: str, file_id: str, name: str) -> bytes | None:
    for (key,) in database.select(_KEY, session_id, file_id):
        for (value,) in database.select(
            "SELECT value FROM file_chunks WHERE file = ? AND name = ?", file_id, name
        ):
            return Cipher(key).open(value)
    return None
