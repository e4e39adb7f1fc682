"""Several nodes on one database."""

import asyncio
import sys

import asyncpg
import pytest

from tests.store.samples import create, frames, read_all, used
from tests.support.postgres import PASSWORD
from tests.support.waiting import until
from turngate.protocol.errors import StartupError
from turngate.store.base import Batch, OwnedElsewhereError, SessionSummary, StoreError
from turngate.store.postgres import sweeper


@pytest.fixture
async def nodes(open_store, database_url, monkeypatch):
    monkeypatch.setattr(sweeper, "MAX_SWEEP_INTERVAL", 0.5)
    return await asyncio.gather(*(open_store(database_url, node_url=f"http://{name}") for name in "ab"))


@pytest.fixture
def sql(postgres, database_url):
    return lambda statement: postgres.sql(database_url, f"SET search_path = turngate; {statement}")


def end_lease(sql, url):
    sql(f"UPDATE nodes SET lease = '0' WHERE url = '{url}'")


async def test_nodes_that_start_together_agree_on_one_schema_and_secret(open_store, database_url):
    stores = await asyncio.gather(*(open_store(database_url, node_url=f"http://{n}") for n in range(6)))
    assert len({await store.tokens.secret() for store in stores}) == 1
    assert await stores[0].nodes.peers() == [f"http://{n}" for n in range(1, 6)]


async def test_a_newer_format_is_refused(open_store, database_url, sql):
    await open_store(database_url)
    sql("INSERT INTO formats VALUES (99)")
    with pytest.raises(StartupError, match=r"format 99.*upgrade"):
        await open_store(database_url)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("postgresql://turngate:hunter2@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("postgresql://turngate:x@hunter2@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("postgresql://turngate:hunter2/x@127.0.0.1:{port}/postgres", "percent-encoded"),
        ("postgresql://turngate:hunter2?x=@127.0.0.1:{port}/postgres", "percent-encoded"),
        ("postgresql://turngate:hunter2#@127.0.0.1:{port}/postgres", "percent-encoded"),
        ("mysql://turngate:hunter2@127.0.0.1:{port}/postgres", "must look like"),
        (f"postgresql://turngate:{PASSWORD}@127.0.0.1:{{port}}/absent", '"absent" does not exist'),
    ],
)
async def test_a_bad_url_gets_one_line_with_no_password(open_store, postgres, url, words):
    with pytest.raises(StartupError, match=words) as refusal:
        await open_store(url.format(port=postgres.port))
    assert not any(part in str(refusal.value) for part in ("hunter2", PASSWORD, "\n"))


async def test_a_url_is_taken_as_people_paste_it(open_store, database_url):
    await (await open_store(database_url.replace("postgresql", " postgresql+asyncpg") + "\n")).ping()


async def test_a_missing_extra_is_named(open_store, monkeypatch):
    monkeypatch.setitem(sys.modules, "asyncpg", None)
    with pytest.raises(StartupError, match="postgres extra"):
        await open_store("postgresql://unused")


async def test_a_live_node_keeps_its_sessions_until_it_lets_go(nodes):
    a, b = nodes
    await create(a, "open", open=True)
    await create(a, "idle")
    assert (await a.nodes.locate("open"), await b.nodes.locate("open")) == (None, "http://a")
    for attempt in (b.sessions.acquire, b.sessions.delete):
        with pytest.raises(OwnedElsewhereError) as refusal:
            await attempt("open")
        assert refusal.value.node_url == "http://a"
    assert await b.sessions.commit([Batch("open", 1, 1, frames(1, 1))]) == {"open"}
    assert await b.index.orphans("", 9) == await b.index.idle_since(9, 9) == []
    await a.sessions.release("open", 1)
    assert await b.index.orphans("", 9) == ["open"]
    await a.close()
    assert (await b.index.idle_since(9, 9), await b.nodes.peers()) == (["idle"], [])
    assert await b.sessions.acquire("open") == await b.sessions.acquire("idle") == 2


async def test_a_node_that_lost_its_lease_can_write_nothing_more(nodes, sql):
    a, b = nodes
    for name in ("taken", "left"):
        await create(a, name, log=frames(1, 1))
    await create(a, "e", ephemeral=True)
    assert await a.quotas.add_socket("ann", 1)
    async with a.quotas.exclusive("ann"):
        end_lease(sql, "http://a")
        epoch = await b.sessions.acquire("taken")
        async with b.quotas.exclusive("ann"):
            assert await b.quotas.add_socket("ann", 1)
    late = [Batch(name, 1, 2, [b"late"], records={"k": b"late"}) for name in ("taken", "left")]
    assert await a.sessions.commit(late) == {"taken", "left"}
    for write in (
        lambda: create(a, "new"),
        lambda: a.sessions.acquire("left"),
        lambda: a.sessions.delete("left"),
    ):
        with pytest.raises(StoreError):
            await write()
    assert await b.sessions.acquire("e") is None
    assert [await a.nodes.renew(), await a.nodes.renew()] == [False, True]
    assert await a.sessions.commit(late) == {"taken", "left"}
    assert await b.sessions.commit([Batch("taken", epoch, 2, frames(2, 1))]) == set()
    assert (await read_all(a, "taken"), await a.sessions.get("taken", "k")) == (frames(1, 2), None)
    assert await a.sessions.acquire("left") == 2
    await until(lambda: sql("SELECT count(*) FROM sessions WHERE ephemeral") == "0")


async def test_of_many_nodes_that_race_for_a_session_one_wins(open_store, database_url):
    stores = [await open_store(database_url, node_url=f"http://{n}") for n in range(4)]
    for name in map(str, range(20)):
        await create(stores[0], name)
        await stores[0].sessions.release(name, 1)
        outcomes = await asyncio.gather(
            *(store.sessions.acquire(name) for store in stores), return_exceptions=True
        )
        assert sorted(type(outcome).__name__ for outcome in outcomes) == ["OwnedElsewhereError"] * 3 + ["int"]


async def test_a_dead_predecessor_is_replaced_at_once_but_a_running_twin_is_not(
    nodes, open_store, database_url, sql
):
    a, _ = nodes
    await (await open_store(database_url, node_url="http://a")).close()
    assert await a.nodes.renew()
    sql("INSERT INTO nodes VALUES (1, 'http://c', 'dead', '1 hour', now())")
    await open_store(database_url, node_url="http://c")
    assert sql("SELECT count(*) FROM nodes WHERE url = 'http://c'") == "1"


async def test_quotas_hold_across_nodes(nodes):
    async def create_within_quota(store, name):
        async with store.quotas.exclusive("ann"):
            if (await store.usage.totals("ann", 0)).sessions < 3:
                await create(store, name)

    both = nodes * 8
    await asyncio.gather(*(create_within_quota(store, f"s{n}") for n, store in enumerate(both)))
    assert (await nodes[0].usage.totals("ann", 0)).sessions == 3
    assert (await asyncio.gather(*(store.quotas.spend("turns", "ann", 3) for store in both))).count(0) == 3
    assert (await asyncio.gather(*(store.quotas.add_socket("ann", 3) for store in both))).count(True) == 3


async def test_busy_nodes_neither_deadlock_nor_hide_ledger_rows_from_a_reader(nodes):
    async def work(store, name, owners):
        for owner in owners:
            await create(store, name + owner, owner=owner)
        for turn in range(40):
            await store.sessions.commit(
                [
                    Batch(
                        name + o,
                        1,
                        1,
                        summary=SessionSummary(name + o, o, 1.0, size=turn),
                        usage=[used(f"{name}{o}{turn}", 1)],
                    )
                    for o in owners[: 1 + turn % 4 * 2]
                ]
            )

    working = asyncio.gather(work(nodes[0], "a", "stuvwxy"), work(nodes[1], "b", "yxwvuts"))
    seen = []
    while not working.done() or len(seen) < len(await nodes[0].usage.ledger(None, 0, 999)):
        page = await nodes[0].usage.ledger(None, seen[-1][0] if seen else 0, 999)
        seen += page
        if working.done() and not page:
            break
    await working
    assert seen == await nodes[1].usage.ledger(None, 0, 999)
    assert (len(seen), (await nodes[0].usage.totals("s", 0)).size) == (320, 78)


@pytest.mark.parametrize("mode", ["fast", "immediate"])
async def test_a_server_restart_loses_no_commit_and_no_lease(nodes, postgres, sql, caplog, mode):
    a, b = nodes
    await create(a, "s", log=frames(1, 1))
    assert await a.quotas.add_socket("ann", 1)
    await a.sessions.commit([Batch("s", 1, 2, frames(2, 1))])
    sql("UPDATE nodes SET renewed_at = now() - interval '1 hour'")
    postgres.stop(mode)
    try:
        for call in (a.ping, a.nodes.renew, lambda: a.sessions.commit([Batch("s", 1, 3, frames(3, 1))])):
            with pytest.raises(StoreError):
                await call()
        await a.quotas.remove_socket("ann")
    finally:
        postgres.start()
    assert await b.nodes.locate("s") == "http://a"
    assert await a.nodes.renew()
    assert await a.sessions.commit([Batch("s", 1, 3, frames(3, 1))]) == set()
    assert await read_all(b, "s") == frames(1, 3)
    await until(lambda: b.quotas.add_socket("ann", 1))
    assert "failed" in caplog.text and PASSWORD not in caplog.text


async def test_a_commit_that_was_given_up_on_cannot_land_later(monkeypatch, open_store, database_url, sql):
    store = await open_store(database_url)
    for name in ("blocked", "s"):
        await create(store, name)
    blocker = await asyncpg.connect(database_url)
    async with blocker.transaction():
        await blocker.execute("SELECT FROM turngate.sessions WHERE id = 'blocked' FOR UPDATE")
        with monkeypatch.context() as patch, pytest.raises(StoreError):
            patch.setattr(store._node.writer, "_timeout", 2)
            await store.sessions.commit([Batch("blocked", 1, 1), Batch("s", 1, 1, records={"k": b"old"})])
        await store.sessions.commit([Batch("s", 1, 1, records={"k": b"new"})])
    await blocker.close()
    busy = "SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE '%writer' AND state <> 'idle'"
    await until(lambda: sql(busy) == "0")
    assert await store.sessions.get("s", "k") == b"new"


async def test_a_batch_that_would_leave_a_gap_is_refused(nodes):
    await create(nodes[0], "s", log=frames(1, 1))
    assert await nodes[0].sessions.commit([Batch("s", 1, 3, frames(3, 1))]) == {"s"}


async def test_a_settled_turn_is_merged_and_a_deleted_session_erased(nodes, sql):
    a, b = nodes
    await create(a, "s", records={"k": b"v"})
    log = [*frames(1, 600, 100), *frames(601, 1, 40_000), *frames(602, 599, 100)]
    batches = [Batch("s", 1, seq, [frame]) for seq, frame in enumerate(log, start=1)]
    batches[-1].settled = (1, len(log))
    for batch in batches:
        await a.sessions.commit([batch])

    async def merged():
        assert await read_all(b, "s") == log
        return int(sql("SELECT count(*) FROM log")) < 10

    await until(merged)
    await a.sessions.commit([batches[5]])
    assert await read_all(b, "s") == log
    await b.close()  # or its sweep may have begun on the session, which the other then leaves to it
    await a.sessions.delete("s")
    await a.close()
    assert sql("SELECT 1 FROM log UNION SELECT 1 FROM records UNION SELECT 1 FROM erasing") == ""


async def test_a_dump_taken_while_running_restores(nodes, open_store, postgres, database_url):
    await create(nodes[0], "s", log=frames(1, 3), records={"k": b"v"}, tags=("t",), size=9)
    await nodes[0].sessions.commit([Batch("s", 1, 4, usage=[used("t", 5)])])
    copy = postgres.new_database()
    postgres.run("pg_dump", "--format=custom", "--schema=turngate", "--file=backup", database_url)
    postgres.run("pg_restore", "--single-transaction", "--dbname", copy, "backup")
    restored = await open_store(copy)
    assert await restored.tokens.secret() == await nodes[0].tokens.secret()
    assert await restored.usage.totals("ann", 0) == await nodes[0].usage.totals("ann", 0)
    assert await read_all(restored, "s") == frames(1, 3)
    await create(restored, "new", tags=("t",))
    assert len(await restored.index.summaries(owner=None, tags=["t"], past=None, limit=9)) == 2


async def test_erasures_reach_every_node_in_order_and_are_forgotten_in_time(nodes, postgres, database_url):
    a, b = nodes
    await a.nodes.announce_erasure("oda", "first")
    await b.nodes.announce_erasure("other", "second")
    first, second = await b.nodes.erasures(0, 10)
    assert (first[1:], second[1:]) == (("oda", "first"), ("other", "second"))
    assert [await a.nodes.erasures(0, 1), await a.nodes.erasures(first[0], 10)] == [[first], [second]]

    async def only_the_newer_is_left():
        return await a.nodes.erasures(0, 10) == [second]

    postgres.sql(
        database_url, "UPDATE turngate.erasures SET at = at - interval '31 days' WHERE resume = 'first'"
    )
    await until(only_the_newer_is_left)
