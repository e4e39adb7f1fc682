"""Placement and the queue for turns."""

import asyncio
import contextlib
import os
import random
import signal
import weakref
from collections import Counter

import pytest

from tests.support.waiting import until
from turngate.pool import scheduler
from turngate.protocol.errors import TurngateError


async def queue(handle, free_to_move=False):
    """Join the queue, and return the wait."""
    task = asyncio.create_task(handle.begin_turn(free_to_move=free_to_move))
    await asyncio.sleep(0)
    return task


async def settled(pool, *owners):
    handles = [pool.handle(owner) for owner in owners]
    return handles, [await handle.acquire() for handle in handles]


async def test_sessions_get_a_process_each_and_then_share_the_least_busy(start_pool, rig):
    pool = await start_pool(rig.standin(max_processes=2))
    handles, runtimes = await settled(pool, None, None)
    assert runtimes[0] is not runtimes[1]
    await handles[0].begin_turn(free_to_move=False)
    assert (await settled(pool, None, None))[1] == [runtimes[1]] * 2
    assert [(process.sessions, process.turns) for process in pool.processes()] == [(1, 1), (3, 0)]


async def test_users_take_turns(start_pool, rig):
    pool = await start_pool(rig.standin(max_processes=1))
    await (holder := pool.handle(None)).begin_turn(free_to_move=True)
    served = []

    async def run(name):
        handle = pool.handle(name[0])
        await handle.begin_turn(free_to_move=True)
        served.append(name)
        handle.end_turn()

    everyone = asyncio.gather(*map(run, ["a1", "a2", "a3", "b1", "b2", "c1"]))
    await until(lambda: pool.waiting == 6)
    holder.end_turn()
    await everyone
    assert served == ["a1", "b1", "c1", "a2", "b2", "a3"]


@pytest.mark.parametrize(("owner", "waiting"), [("ann", 1), (None, 0)])
async def test_a_user_holds_half_rounded_up_unless_nobody_owns_the_sessions(start_pool, rig, owner, waiting):
    pool = await start_pool(rig.standin(max_processes=3))
    handles, _ = await settled(pool, owner, owner, owner)
    waits = [await queue(handle, free_to_move=True) for handle in handles]
    assert pool.waiting == waiting
    handles[0].end_turn()
    await asyncio.gather(*waits)


async def test_a_session_with_something_to_lose_waits_for_its_own_process(start_pool, rig):
    pool = await start_pool(rig.standin(max_processes=2))
    (holder, _, pinned, _, free), runtimes = await settled(pool, *"abcde")
    assert runtimes[0] is runtimes[2] is runtimes[4]
    await holder.begin_turn(free_to_move=False)
    wait = await queue(pinned)
    assert await free.begin_turn(free_to_move=True) is runtimes[1]
    free.end_turn()
    assert pool.waiting == 1
    holder.end_turn()
    assert await wait is runtimes[0]


async def test_at_the_timeout_it_moves_if_it_can_and_otherwise_hears_why_not(start_pool, rig):
    pool = await start_pool(rig.standin(max_processes=2), queue_timeout=0.1)
    (holder, other, pinned), runtimes = await settled(pool, "ann", "bob", "cy")
    await holder.begin_turn(free_to_move=False)
    with pytest.raises(TurngateError, match="lets one user run 1 turns"):
        await pool.handle("ann").begin_turn(free_to_move=True)
    assert await pinned.begin_turn(free_to_move=False) is runtimes[1]
    with pytest.raises(TurngateError, match="no free process within queue_timeout") as caught:
        await other.begin_turn(free_to_move=False)
    assert (caught.value.kind, pool.waiting) == ("unavailable", 0)


@pytest.mark.parametrize("granted", [False, True])
async def test_a_cancelled_wait_holds_nothing(start_pool, rig, granted):
    pool = await start_pool(rig.standin(max_processes=1))
    (holder, quitter, last), _ = await settled(pool, *"abc")
    await holder.begin_turn(free_to_move=False)
    quitting, waiting = await queue(quitter), await queue(last)
    for action in (holder.end_turn, quitting.cancel) if granted else (quitting.cancel, holder.end_turn):
        action()
    await waiting
    assert quitting.cancelled()
    assert (pool.waiting, pool.processes()[0].turns) == (0, 1)


async def test_leaving_gives_up_everything_and_may_be_repeated(start_pool, rig):
    pool = await start_pool(rig.standin(max_processes=1))
    (holder, waiter), runtimes = await settled(pool, "a", "b")
    await holder.begin_turn(free_to_move=False)
    wait = await queue(waiter)
    for handle in (waiter, holder, holder):
        handle.release()
        handle.end_turn()
    with pytest.raises(TurngateError, match="left"):
        await wait
    assert [(process.sessions, process.turns) for process in pool.processes()] == [(0, 0)]
    assert await holder.acquire() is runtimes[0]


async def test_the_pool_keeps_no_record_of_an_idle_session(start_pool, rig):
    class Owner(str):
        pass

    pool = await start_pool(rig.standin())
    handle = pool.handle(owner := Owner("ann"))
    await handle.begin_turn(free_to_move=True)
    handle.end_turn()
    trace = weakref.ref(owner)
    del handle, owner
    await until(lambda: trace() is None)


async def test_with_builtins_a_process_serves_one_owner_and_an_idle_one_makes_room(
    start_pool, rig, monkeypatch
):
    monkeypatch.setattr(scheduler, "EVICTION_GRACE", 0.1)
    pool = await start_pool(rig.standin(builtins=True, sandbox=False, max_processes=2))
    (ann, _, bob), runtimes = await settled(pool, "ann", "ann", "bob")
    assert runtimes[0] is runtimes[1] is not runtimes[2]
    await ann.begin_turn(free_to_move=False)
    await bob.begin_turn(free_to_move=False)
    wait = await queue(pool.handle("cy"), free_to_move=True)
    assert not (await asyncio.wait([wait], timeout=0.3))[0]
    bob.end_turn()
    assert await wait not in runtimes
    assert [runtime.alive for runtime in runtimes] == [True, True, False]
    assert len({launch["home"] for launch in rig.launches()}) == len(rig.launches()) == 4
    assert pool.restarts == 0


async def test_concurrent_runtimes_pack_sessions_and_grow_with_turns(start_pool, monkeypatch):
    monkeypatch.setattr(scheduler, "BUSY_TURNS", 4)
    pool = await start_pool({"kind": "builtin", "max_processes": 2})
    handles, runtimes = await settled(pool, *["ann"] * 30)
    assert len(set(runtimes)) == len(pool.processes()) == 1
    for handle in handles[:4]:
        assert await handle.begin_turn(free_to_move=True) is runtimes[0]
    await until(lambda: [process.state for process in pool.processes()] == ["ready"] * 2)
    assert await handles[4].begin_turn(free_to_move=False) is runtimes[0]
    for handle in handles[5:]:
        await handle.begin_turn(free_to_move=True)
    assert sorted(process.turns for process in pool.processes()) in ([15, 15], [14, 16])


async def test_no_mix_of_waits_cancels_and_deaths_overbooks_a_process(start_pool, rig):
    pool = await start_pool(rig.standin(max_processes=4), queue_timeout=0.2)
    rng, held, done = random.Random(7), Counter(), Counter()

    async def session(owner):
        handle = pool.handle(owner)
        while done[owner] < 60 or not pool.restarts:
            with contextlib.suppress(TimeoutError, TurngateError):
                async with asyncio.timeout(rng.choice([0.001, 0.01, 5])):
                    runtime = await handle.begin_turn(free_to_move=rng.random() < 0.5)
                held.update([runtime, owner])
                assert held[runtime] == 1
                assert held[owner] <= 2
                if runtime.alive and rng.random() < 0.02:
                    os.kill(runtime.pid, signal.SIGKILL)
                    await until(lambda runtime=runtime: not runtime.alive)
                await asyncio.sleep(rng.random() / 500)
                held.subtract([runtime, owner])
                done[owner] += 1
            rng.choice([handle.end_turn] * 4 + [handle.release])()
            assert len(pool.processes()) <= 4
        handle.release()

    await asyncio.gather(*map(session, "aaaaabbbcd"))
    assert pool.waiting == 0
    assert {(process.sessions, process.turns) for process in pool.processes()} <= {(0, 0)}
