"""The queue of webhooks, on each database."""

import asyncio

from tests.store.samples import create, queue, queued

HOUR = 3600


async def ids(store, receiver="r"):
    return [each for each, _ in await queued(store, receiver)]


async def test_a_webhook_is_stored_once_with_its_commit_and_outlives_its_session(store):
    await create(store, "s")
    await create(store, "ephemeral", ephemeral=True)
    assert await store.webhooks.seconds_until_due("r") is None
    assert await queue(store, "s", "refused", epoch=7) == {"s"}
    for session_id in ("s", "s", "ephemeral"):
        await queue(store, session_id, session_id)
    await store.sessions.delete("s")
    assert await queued(store) == [("ephemeral", '{"é":"\\nephemeral"}'), ("s", '{"é":"\\ns"}')]


async def test_a_claim_excludes_others_until_it_runs_out(store):
    await create(store, "s")
    await queue(store, "s", *map(str, range(60)))
    claims = await asyncio.gather(*(store.webhooks.claim("r", 7, HOUR) for _ in range(12)))
    assert max(map(len, claims)) == 7
    assert sorted(int(each.id) for claim in claims for each in claim) == list(range(60))
    assert 0 < await store.webhooks.seconds_until_due("r") <= HOUR

    first = max(claims, key=len)[0]
    await store.webhooks.postpone(first, 0)
    (second,) = await store.webhooks.claim("r", 7, HOUR)
    assert second == first._replace(attempt=2)
    await store.webhooks.postpone(first, 0)  # A node that comes back late changes nothing.
    assert await ids(store) == []
    await store.webhooks.remove(second)
    assert (await store.webhooks.backlogs())["r"].size == 59


async def test_the_oldest_are_dropped_for_one_receiver_alone(store):
    await create(store, "s")
    await queue(store, "s", "other", receiver="other")
    await queue(store, "s", *map(str, range(600)))
    await asyncio.sleep(0.005)  # SQLite's clock counts milliseconds.
    await queue(store, "s", "a", "b")
    assert await store.webhooks.drop_beyond("r", 602, HOUR) == 0
    assert await store.webhooks.drop_beyond("r", 2, HOUR) == 600
    assert await ids(store) == ["a", "b"]
    assert await store.webhooks.drop_beyond("r", 2, 0) == 2
    assert await ids(store, "other") == ["other"]


async def test_an_erasure_holds_its_users_webhooks_back_and_then_deletes_them(store):
    await create(store, "s")
    await queue(store, "s", *map(str, range(600)), owner="a\0nn")
    await queue(store, "s", "bob's", owner="bob")
    await queue(store, "s", "nobody's", owner=None)
    await store.users.begin_erasure("a\0nn")
    assert await ids(store) == ["bob's", "nobody's"]
    await store.users.finish_erasure("a\0nn")
    assert (await store.webhooks.backlogs())["r"].size == 2
