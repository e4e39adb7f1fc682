"""Reading one record of every session, in a store of any format."""

import asyncio
from collections.abc import AsyncIterator

from turngate.store.base import DamagedError
from turngate.store.sql import RunSql
from turngate.store.sqlite.keys import Cipher
from turngate.store.sqlite.large_values import PIECES, as_reference, joined

PAGE = 100
Records = AsyncIterator[tuple[str, bytes]]
"""Each value with its session's id."""

_PAGE = """
    SELECT id, (SELECT value FROM records WHERE session = s.number AND key = $1), {cipher_key}
    FROM sessions s WHERE id > $2 ORDER BY id LIMIT $3"""


async def every_record(fetch: RunSql, key: str, *, sealed: bool) -> Records:
    """SQLite's records are `sealed`. A damaged one is left out."""
    query = _PAGE.format(cipher_key="(SELECT key FROM keys WHERE slot = s.slot)" if sealed else "NULL")
    after = ""
    while page := await fetch(query, key, after, PAGE):
        for session_id, value, cipher_key in page:
            try:
                if value is not None:
                    yield session_id, await _opened(fetch, Cipher(cipher_key), value) if sealed else value
            except DamagedError:
                continue
        after = page[-1][0]
        await asyncio.sleep(0)  # SQLite answers without yielding.


async def _opened(fetch: RunSql, cipher: Cipher, stored: bytes) -> bytes:
    if reference := as_reference(stored):
        return joined(reference, (cipher.open(piece) for (piece,) in await fetch(PIECES, reference)))
    return cipher.open(stored)
