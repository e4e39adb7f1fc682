"""What every store does alike."""

import asyncio
import random
import time
from unittest.mock import ANY

import pytest

from tests.store.samples import ALL, create, frames, read_all, used
from turngate.store.base import Batch, OwnerUsage, Revocation, SessionSummary

either_kind = pytest.mark.parametrize("ephemeral", [False, True], ids=["durable", "ephemeral"])


@either_kind
async def test_any_page_of_the_log_reads_back_as_written(store, ephemeral):
    chance = random.Random(1)
    logs = {name: frames(1, 2) for name in "abc"}
    for name, log in logs.items():
        await create(store, name, log=log, ephemeral=ephemeral)
    for _ in range(120):
        batches = []
        for name in chance.sample("abc", 2):
            first = len(logs[name]) + 1
            new = frames(first, chance.choice([1, 1, 3, 40]), pad=chance.choice([0, 200, 3000]))
            logs[name] += new
            settled = (1, len(logs[name])) if chance.random() < 0.1 else None
            batches.append(Batch(name, 1, first, new, settled=settled))
        assert await store.sessions.commit(batches) == set()
        name = chance.choice("abc")
        after, limit = chance.randrange(len(logs[name]) + 2), chance.choice([1, 7, 500])
        assert await store.sessions.read(name, after, limit, ALL) == logs[name][after : after + limit]
    for name, log in logs.items():
        assert await read_all(store, name) == log
        assert (await store.sessions.snapshot(name, [])).seq == len(log)


@either_kind
async def test_a_read_stops_at_the_frame_that_reaches_max_bytes(store, ephemeral):
    log = frames(1, 9, pad=100)
    await create(store, "s", log=log, ephemeral=ephemeral)
    assert await store.sessions.read("s", 0, ALL, 1) == log[:1]
    assert await store.sessions.read("s", 2, ALL, 2 * len(log[0])) == log[2:4]
    assert await store.sessions.read("s", 2, ALL, 2 * len(log[0]) + 1) == log[2:5]


@either_kind
async def test_repeating_a_commit_changes_nothing(store, ephemeral):
    await create(store, "s", ephemeral=ephemeral)
    summary = SessionSummary("s", "ann", 2.0, size=7, ephemeral=ephemeral)
    batch = Batch("s", 1, 1, frames(1, 3), ["k"], {"k": b"v"}, summary, [used("t", 5)], settled=(1, 3))
    for _ in range(2):
        assert await store.sessions.commit([batch]) == set()
    assert await read_all(store, "s") == frames(1, 3)
    assert await store.sessions.get("s", "k") == b"v"
    assert await store.usage.totals("ann", 0) == OwnerUsage(1, 0, 7, 5)
    assert len(await store.usage.ledger(None, 0, 10)) == 1


@either_kind
async def test_records_are_dropped_by_prefix_and_scanned_bytewise(store, ephemeral):
    records = dict.fromkeys(["m/1", "m/2", "m/B", "m/a", "m/~", "m0", "m%", "l", "m/2 "], b"\x00\xff\n")
    await create(store, "s", records=records, ephemeral=ephemeral)

    async def keys(prefix, limit=99, **options):
        return [key for key, _ in await store.sessions.scan("s", prefix, limit=limit, **options)]

    assert await store.sessions.scan("s", "", limit=99) == sorted(records.items())
    assert await keys("m/") == ["m/1", "m/2", "m/2 ", "m/B", "m/a", "m/~"]
    assert await keys("m/", 2, past="m/2") == ["m/2 ", "m/B"]
    assert await keys("m/", 2, reverse=True) == ["m/~", "m/a"]
    assert await keys("m/", past="m/2 ", reverse=True) == ["m/2", "m/1"]
    assert await keys("m/", past="z") == await keys("m/", past="a", reverse=True) == []
    await store.sessions.commit([Batch("s", 1, 1, drop=["m/", "m%"], records={"m/2": b"new", "l": b""})])
    assert await keys("") == ["l", "m/2", "m0"]
    assert (await store.sessions.snapshot("s", ["l", "m/2", "m/1"])).records == {"l": b"", "m/2": b"new"}
    assert await store.sessions.get("s", "m/1") is None


@either_kind
async def test_a_create_key_gives_the_first_session_until_it_is_deleted(store, ephemeral):
    made = await asyncio.gather(*(create(store, name, key="k", ephemeral=ephemeral) for name in "abcd"))
    (first,) = set(made)
    assert await store.index.created_with("k") == first
    assert [name for name in "abcd" if await store.sessions.snapshot(name, [])] == [first]
    await store.sessions.delete(first)
    assert await store.index.created_with("k") is None
    assert await create(store, "e", key="k") == "e"


async def test_repeating_a_create_changes_nothing(store):
    for _ in range(2):
        assert await create(store, "s", log=frames(1, 2)) == "s"
    assert await read_all(store, "s") == frames(1, 2)
    assert (await store.usage.totals("ann", 0)).sessions == 1


@either_kind
async def test_a_deleted_session_is_gone_but_for_its_usage(store, ephemeral):
    await create(
        store, "s", log=frames(1, 2), records={"k": b"v"}, tags=("t",), open=True, ephemeral=ephemeral
    )
    await store.sessions.commit([Batch("s", 1, 3, usage=[used("t", 5)])])
    for _ in range(2):
        await store.sessions.delete("s")
    assert (
        await store.sessions.snapshot("s", ["k"])
        is await store.sessions.get("s", "k")
        is await store.sessions.acquire("s")
        is None
    )
    assert await read_all(store, "s") == await store.sessions.scan("s", "", limit=9) == []
    assert (
        await store.index.summaries(owner=None, tags=["t"], past=None, limit=9)
        == await store.index.orphans("", 9)
        == []
    )
    assert await store.usage.totals("ann", 0) == OwnerUsage(0, 0, 0, 5)
    assert [row for _, row in await store.usage.ledger("ann", 0, 9)] == [used("t", 5)]


@either_kind
async def test_a_batch_of_an_old_epoch_is_refused_whole_and_alone(store, ephemeral):
    await create(store, "stale", ephemeral=ephemeral)
    await create(store, "fine")
    epoch = await store.sessions.acquire("stale")
    stale = Batch(
        "stale", 1, 1, frames(1, 1), [], {"k": b"v"}, SessionSummary("stale", "ann", 9.0), [used("t", 5)]
    )
    assert await store.sessions.commit([stale, Batch("fine", 1, 1, frames(1, 1))]) == {"stale"}
    snapshot = await store.sessions.snapshot("stale", ["k"])
    assert (snapshot.seq, snapshot.records, snapshot.summary.updated_at) == (0, {}, 1.0)
    assert await store.usage.ledger(None, 0, 9) == []
    assert await read_all(store, "fine") == frames(1, 1)
    assert await store.sessions.commit([Batch("stale", epoch, 1, frames(1, 1))]) == set()


async def test_a_released_session_goes_on_where_it_was(store):
    await create(store, "s", log=frames(1, 2))
    await store.sessions.release("s", 1)
    assert await read_all(store, "s") == frames(1, 2)
    epoch = await store.sessions.acquire("s")
    await store.sessions.release("s", 1)
    assert await store.sessions.commit([Batch("s", epoch, 3, frames(3, 1))]) == set()
    assert await read_all(store, "s") == frames(1, 3)


async def test_listing_filters_and_pages_like_a_sorted_list(store):
    chance = random.Random(2)

    def some_summary(name, owner):
        tags = tuple(chance.sample("xyz", chance.randrange(4)))
        return SessionSummary(name, owner, chance.randrange(9) + 0.1, tags=tags)

    summaries = [
        some_summary(f"{chance.choice('aB_')}{n}", chance.choice(["ann", "o'b", None])) for n in range(40)
    ]
    for summary in summaries:
        await store.sessions.create(Batch(summary.id, 1, 1, summary=summary), None)
    summaries[:20] = [some_summary(summary.id, summary.owner) for summary in summaries[:20]]
    await store.sessions.commit([Batch(summary.id, 1, 1, summary=summary) for summary in summaries[:20]])
    summaries.sort(key=lambda summary: (summary.updated_at, summary.id), reverse=True)
    for owner in (None, "ann", "o'b", "nobody"):
        for tags in ("", "x", "xx", "xy", "xyz", "w"):
            listed, past = [], None
            while page := await store.index.summaries(owner=owner, tags=list(tags), past=past, limit=6):
                listed += page
                past = page[-1].updated_at, page[-1].id
            assert listed == [h for h in summaries if owner in (None, h.owner) and set(tags) <= set(h.tags)]


async def test_open_sessions_are_orphans_and_old_closed_ones_idle(store):
    for name, is_open, at in [
        ("a", True, 1),
        ("b", False, 1),
        ("c", True, 9),
        ("d", False, 9),
        ("e", True, 1),
    ]:
        await create(store, name, open=is_open, at=at)
    assert await store.index.orphans("", 2) == ["a", "c"]
    assert await store.index.orphans("c", 2) == ["e"]
    assert await store.index.idle_since(5, 9) == ["b"]


async def test_totals_follow_summaries_and_count_tokens_from_the_exact_time(store):
    await create(store, "a", size=10, open=True, live_tokens=1000)
    await create(store, "b", size=20)
    await create(store, "c", size=40, owner="bob")
    times = {1: 3599.0, 2: 3600.0, 4: 5000.0, 8: 7200.0, 16: 90000.0}
    ledger = [used(f"t{tokens}", tokens, at=at) for tokens, at in times.items()]
    ledger += [used("bobs", 64, at=7200.0, owner="bob"), used("ownerless", 128, owner=None)]
    await store.sessions.commit(
        [Batch("b", 1, 1, summary=SessionSummary("b", "ann", 2.0, True, 25, 2000), usage=ledger)]
    )
    for since in (0, 3599, 3599.5, 3600, 4999, 5001, 7200, 90001):
        tokens = 3000 + sum(tokens for tokens, at in times.items() if at >= since)
        assert await store.usage.totals("ann", since) == OwnerUsage(2, 2, 35, tokens)
    assert await store.usage.totals("nobody", 0) == OwnerUsage(0, 0, 0, 0)
    first = await store.usage.ledger(None, 0, 3)
    assert [row for _, row in first + await store.usage.ledger(None, first[-1][0], 9)] == ledger
    assert [row.turn_id for _, row in await store.usage.ledger("bob", 0, 9)] == ["bobs"]


async def test_a_meter_allows_its_rate_and_says_how_long_to_wait(store):
    assert [await store.quotas.spend("turns", "ann", 7) for _ in range(7)] == [0] * 7
    for _ in range(3):
        assert 0 < await store.quotas.spend("turns", "ann", 7) <= 60 / 7
    assert await store.quotas.spend("turns", "bob", 1) == await store.quotas.spend("requests", "ann", 1) == 0


async def test_sockets_are_counted_up_to_the_limit(store):
    assert sorted(await asyncio.gather(*(store.quotas.add_socket("ann", 2) for _ in range(5)))) == [
        0,
        0,
        0,
        1,
        1,
    ]
    assert await store.quotas.add_socket("bob", 2)
    await store.quotas.remove_socket("ann")
    assert [await store.quotas.add_socket("ann", 2) for _ in range(2)] == [True, False]


async def test_exclusive_makes_check_and_use_one_step_for_many_owners_at_once(store):
    async def create_within_quota(owner, n):
        async with store.quotas.exclusive(owner):
            if (await store.usage.totals(owner, 0)).sessions < 2:
                await asyncio.sleep(0)
                await create(store, f"{owner}-{n}", owner=owner)

    await asyncio.gather(*(create_within_quota(f"u{user}", n) for user in range(30) for n in range(4)))
    assert len(await store.index.summaries(owner=None, tags=[], past=None, limit=999)) == 60


async def test_all_but_ephemeral_sessions_outlive_the_process(open_store, backend):
    store = await open_store(backend)
    await create(store, "s", key="k", log=frames(1, 2), records={"r": b"v"})
    await create(store, "e", key="ek", log=frames(1, 2), ephemeral=True, open=True)
    await store.sessions.commit([Batch("e", 1, 3, usage=[used("t", 5)])])
    await store.tokens.revoke("ann")
    before = time.time()
    await store.tokens.revoke("ann")
    revoked_at = pytest.approx(before, abs=time.time() - before)
    secret = await store.tokens.secret()
    await store.close()

    store = await open_store(backend)
    await store.ping()
    assert (await store.tokens.secret(), len(secret)) == (secret, 32)
    assert await store.tokens.revocations(["ann", "bob"]) == {"ann": Revocation(2, revoked_at)}
    assert (
        await store.sessions.commit([Batch("s", await store.sessions.acquire("s"), 3, frames(3, 1))]) == set()
    )
    assert (await read_all(store, "s"), await store.sessions.get("s", "r")) == (frames(1, 3), b"v")
    assert (await store.index.created_with("k"), await store.index.created_with("ek")) == ("s", None)
    assert await store.sessions.snapshot("e", []) is None
    assert await store.usage.totals("ann", 0) == OwnerUsage(1, 0, 0, 5)


async def test_odd_names_and_huge_numbers_are_kept_apart_and_fail_nothing(store):
    owners = ["a\0", "a\ufffd", "a\uffff0", "a", "'; --$1"]
    for place, owner in enumerate(owners):
        await create(store, f"s{place}", owner=owner)
        await store.sessions.commit(
            [Batch(f"s{place}", 1, 1, usage=[used(f"t{place}", 10**30, owner=owner)])]
        )
        await store.tokens.revoke(owner)
    for owner in owners:
        (summary,) = await store.index.summaries(owner=owner, tags=[], past=None, limit=9)
        ((_, row),) = await store.usage.ledger(owner, 0, 9)
        assert summary.owner == row.owner == owner
    assert await store.tokens.revocations(owners) == dict.fromkeys(owners, Revocation(1, ANY))
    assert await store.sessions.snapshot("s\0", []) is await store.sessions.get("s0", "\0") is None
    assert await store.sessions.read("s0", 10**30, 1, 1) == await store.usage.ledger(None, 10**30, 1) == []


async def test_sessions_are_found_by_when_they_are_due_and_do_not_expire_until_then(store):
    for name, due_at in {"never": None, "late": 9.0, "b": 5.0, "a": 5.0, "first": 2.5}.items():
        await create(store, name, due_at=due_at)
    assert await store.index.due(5.0, (0, ""), 2) == [(2.5, "first"), (5.0, "a")]
    assert await store.index.due(5.0, (5.0, "a"), 2) == [(5.0, "b")]
    assert await store.index.idle_since(99, 9) == ["never"]

    await store.sessions.commit([Batch("a", 1, 1, summary=SessionSummary("a", "ann", 2.0))])
    await store.sessions.delete("b")
    assert await store.index.due(99, (0, ""), 9) == [(2.5, "first"), (9.0, "late")]
