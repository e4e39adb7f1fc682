"""Starting, replacing and stopping processes."""

import asyncio
import os
import signal
import time
from functools import partial

import psutil
import pytest

from tests.drivers.jan_rig import begin
from tests.support import jan_standin
from tests.support.waiting import until
from turngate.drivers.base import SessionSpec
from turngate.pool import scheduler, workers
from turngate.protocol.errors import StartupError, TurngateError
from turngate.protocol.utils.backoff import backoff


def ready(pool):
    return [process.pid for process in pool.processes() if process.state == "ready"]


def alive(rig):
    return [launch["pid"] for launch in rig.launches() if psutil.pid_exists(launch["pid"])]


async def test_the_minimum_is_kept_warm_and_the_dead_are_replaced(start_pool, rig):
    pool = await start_pool(rig.standin(min_processes=2))
    assert pool.ready
    await until(lambda: len(ready(pool)) == 2)
    handle = pool.handle(None)
    first = await handle.acquire()
    os.kill(first.pid, signal.SIGKILL)
    await until(lambda: len(ready(pool)) == 2 and first.pid not in ready(pool))
    assert await handle.acquire() is not first
    assert pool.restarts == 1
    await pool.stop()
    assert (alive(rig), pool.processes(), pool.ready) == ([], [], False)


@pytest.mark.parametrize("flags", [None, ("--handshake", "exit")], ids=["missing", "handshake"])
async def test_a_first_start_that_fails_names_the_runtime(start_pool, rig, flags):
    with pytest.raises(StartupError, match=r"^runtime 'r': the (program|handshake)"):
        await start_pool(rig.standin(*flags) if flags else {"command": ["no-such-program"]})
    assert alive(rig) == []


async def test_with_no_minimum_a_process_starts_on_demand_and_stops_when_spare(start_pool, rig, monkeypatch):
    monkeypatch.setattr(scheduler, "SURPLUS_AFTER", 0.1)
    pool = await start_pool(rig.standin(min_processes=0))
    assert (pool.capabilities, pool.processes()) == (None, [])
    assert not (await pool.describe_capabilities()).concurrent_turns
    await until(lambda: not pool.processes())
    assert (len(rig.launches()), pool.ready, pool.restarts) == (1, True, 0)


async def test_only_empty_processes_are_spare(start_pool, rig, monkeypatch):
    monkeypatch.setattr(scheduler, "SURPLUS_AFTER", 0.1)
    pool = await start_pool(rig.standin())
    handles = [pool.handle(None) for _ in range(3)]
    pids = [(await handle.acquire()).pid for handle in handles]
    handles[0].release()
    await until(lambda: ready(pool) == pids[1:])


async def test_a_slow_start_and_a_rush_never_pass_the_maximum(start_pool, rig):
    gate = rig.folder / "gate"
    pool = await start_pool(rig.standin("--start-when", gate, min_processes=0, max_processes=2))
    rush = asyncio.gather(*(pool.handle(None).acquire() for _ in range(20)))
    await until(rig.launches)
    gate.touch()
    assert len(set(await rush)) == len(rig.launches()) == 2
    assert [process.sessions for process in pool.processes()] == [10, 10]


async def test_a_hung_process_is_gone_before_its_replacement_starts(start_pool, rig):
    pool = await start_pool(rig.standin(max_processes=1), rpc_timeout=4)
    handle = pool.handle(None)
    hung = await handle.begin_turn(free_to_move=True)
    heard = begin(await hung.open(SessionSpec("main/m")), "!silent")
    assert (await heard.ending())[0] == "lost"
    handle.end_turn()
    assert await handle.begin_turn(free_to_move=False) is not hung
    assert not psutil.pid_exists(hung.pid)


async def test_failing_starts_back_off_and_refuse_all_but_turns(start_pool, rig, monkeypatch, caplog):
    monkeypatch.setattr(workers, "backoff", partial(backoff, longest=0.4))
    program = jan_standin.write_executable(rig.folder / "jan", "--log", rig.log)
    pool = await start_pool({"kind": "jan", "command": [program]})
    jan_standin.write_executable(program, "--log", rig.log, "--handshake", "exit")
    began = time.monotonic()
    os.kill(ready(pool)[0], signal.SIGKILL)
    await until(lambda: pool.restarts)
    turn = asyncio.create_task(pool.handle("bob").begin_turn(free_to_move=True))
    with pytest.raises(TurngateError, match="cannot start a process") as caught:
        await pool.handle("ann").acquire()
    assert time.monotonic() - began > 0.5
    assert (caught.value.kind, pool.ready, pool.waiting) == ("unavailable", False, 1)
    assert "unrecognized subcommand" in caplog.text
    jan_standin.write_executable(program, "--log", rig.log)
    assert (await turn).alive and pool.ready


async def test_while_starts_fail_sessions_share_the_process_that_lives(start_pool, rig):
    program = jan_standin.write_executable(rig.folder / "jan")
    pool = await start_pool({"kind": "jan", "command": [program]})
    first = await pool.handle(None).acquire()
    jan_standin.write_executable(program, "--handshake", "exit")
    assert await pool.handle(None).acquire() is first
    assert pool.ready


async def test_stopping_refuses_those_who_wait_and_reaps_a_starting_process(start_pool, rig):
    pool = await start_pool(rig.standin("--start-when", rig.folder / "never", min_processes=0))
    waiter = asyncio.create_task(pool.handle(None).acquire())
    await until(rig.launches)
    await pool.stop()
    for attempt in (waiter, pool.handle(None).begin_turn(free_to_move=True)):
        with pytest.raises(TurngateError, match="is stopping"):
            await attempt
    assert alive(rig) == []


async def test_a_pause_also_holds_processes_that_start_during_it(start_pool, rig):
    pool = await start_pool(rig.standin(min_processes=0))
    pool.pause(True)
    opening = asyncio.create_task((await pool.handle(None).acquire()).open(SessionSpec("main/m")))
    await until(lambda: rig.sent("session/start"))
    assert not (await asyncio.wait([opening], timeout=0.3))[0]
    pool.pause(False)
    await opening
