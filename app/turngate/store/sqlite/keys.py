"""A key for each session, so that deleting a session leaves none of its text behind.

When SQLite rebalances pages it leaves stale copies of rows in their unused parts, which `secure_delete`
never clears. So frames and records are stored encrypted, and a delete destroys the key. The `keys` table is
only appended to or overwritten in place with a value of the same size: its rows never move, and leave no
copies. The keys are in the same file, so they do not hide a live session from somebody who reads it.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import apsw
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from turngate.store.base import DamagedError
from turngate.store.sqlite.packing import pack, unpack

KEY_BYTES = 16
NONCE_BYTES = 12


def new_key() -> bytes:
    return os.urandom(KEY_BYTES)


def add_key(sql: apsw.Connection, key: bytes | None = None) -> int:
    """Store that key, or else a new one, and return its slot."""
    key = key or new_key()
    free: int | None = sql.execute("SELECT slot FROM free_slots LIMIT 1").get
    if free is None:
        sql.execute("INSERT INTO keys (key) VALUES (?)", (key,))
        return sql.last_insert_rowid()
    sql.execute("DELETE FROM free_slots WHERE slot = ?", (free,))
    sql.execute("UPDATE keys SET key = ? WHERE slot = ?", (key, free))
    return free


def read_key(sql: apsw.Connection, slot: int) -> "Cipher":
    return Cipher(sql.execute("SELECT key FROM keys WHERE slot = ?", (slot,)).get)


def destroy_key(sql: apsw.Connection, slot: int) -> None:
    sql.execute("UPDATE keys SET key = ? WHERE slot = ?", (bytes(KEY_BYTES), slot))
    sql.execute("INSERT INTO free_slots VALUES (?)", (slot,))


@contextmanager
def without_zeroing(sql: apsw.Connection) -> Iterator[None]:
    """For deleting sealed rows. Zeroing their pages would write as many bytes as they hold."""
    sql.execute("PRAGMA secure_delete = FAST").fetchall()
    try:
        yield
    finally:
        sql.execute("PRAGMA secure_delete = ON").fetchall()


class Cipher:
    __slots__ = ("_aes",)

    def __init__(self, key: bytes) -> None:
        self._aes = AESGCM(key)

    # A run of frames never changes, so its first `seq` and its length make a nonce that needs no storing.

    def seal_frames(self, first_seq: int, frames: list[bytes]) -> bytes:
        nonce = (first_seq << 32 | len(frames)).to_bytes(NONCE_BYTES)
        return self._aes.encrypt(nonce, pack(frames), None)

    def open_frames(self, first_seq: int, count: int, sealed: bytes) -> list[bytes]:
        nonce = (first_seq << 32 | count).to_bytes(NONCE_BYTES)
        return unpack(self._decrypt(nonce, sealed))

    def seal(self, value: bytes) -> bytes:
        nonce = os.urandom(NONCE_BYTES)
        return nonce + self._aes.encrypt(nonce, value, None)

    def open(self, sealed: bytes) -> bytes:
        return self._decrypt(None, sealed)

    def _decrypt(self, nonce: bytes | None, sealed: bytes) -> bytes:
        """With no `nonce`, `sealed` begins with it."""
        try:
            if nonce is None:
                nonce, sealed = sealed[:NONCE_BYTES], sealed[NONCE_BYTES:]
            return self._aes.decrypt(nonce, sealed, None)
        except (InvalidTag, ValueError, TypeError):  # It was changed, cut short, or is no longer bytes.
            raise DamagedError from None
