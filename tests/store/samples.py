"""Batches for the store's tests."""

from turngate.protocol.usage import Usage
from turngate.store.base import Batch, SessionSummary, UsageRow

ALL = 10**9


def frames(first, count, pad=0):
    return [b'{"seq":%d,"text":"%s"}' % (seq, b"x" * pad) for seq in range(first, first + count)]


async def create(store, session_id, *, key=None, records=None, log=(), owner="ann", at=1.0, **summary):
    batch = Batch(
        session_id,
        1,
        1,
        list(log),
        records=records or {},
        summary=SessionSummary(session_id, owner, at, **summary),
    )
    return await store.sessions.create(batch, key)


async def read_all(store, session_id):
    log = []
    while page := await store.sessions.read(session_id, len(log), ALL, ALL):
        log += page
    return log


def used(turn_id, tokens, *, at=1.0, owner="ann"):
    return UsageRow(owner, "s", turn_id, "demo/echo", at, Usage(tokens - 1, 1, tokens, 2), False)
