"""Batches for the store's tests."""

from turngate.protocol.usage import Usage
from turngate.store.base import Batch, SessionSummary, UsageRow, WebhookRow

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


async def queue(store, session_id, *ids, owner="ann", receiver="r", epoch=1):
    webhooks = tuple(WebhookRow(each, receiver, owner, f'{{"é":"\\n{each}"}}') for each in ids)
    return await store.sessions.commit([Batch(session_id, epoch, 1, webhooks=webhooks)])


async def queued(store, receiver="r"):
    """The ids and bodies of the webhooks that are due, which they stay."""
    return sorted((each.id, each.body) for each in await store.webhooks.claim(receiver, ALL, 0))


def used(turn_id, tokens, *, at=1.0, owner="ann"):
    return UsageRow(owner, "s", turn_id, "demo/echo", at, Usage(tokens - 1, 1, tokens, 2), False)
