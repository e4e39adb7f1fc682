"""What is in flight, or left behind, when a session changes nodes."""

import asyncio
import json
import signal

import asyncpg
import httpx
import pytest

from tests.cluster.nodes import NO_WARM_PROCESS, waiting_turn
from tests.drivers.end_to_end.media import files_with
from tests.drivers.end_to_end.oda import oda_installed
from tests.support.gateway import provider_config
from tests.support.metrics import metric
from tests.support.needs import need
from tests.support.waiting import PATIENCE, until, until_none


def damage(nodes, session_id):
    number = f"SELECT number FROM turngate.sessions WHERE id = '{session_id}'"
    nodes.sql(f"UPDATE turngate.records SET value = 'damaged' WHERE session = ({number})")


async def test_clients_that_give_up_on_a_frozen_node_leave_nothing_behind(nodes):
    owner, survivor = (nodes.start({"lease": 12}) for _ in range(2))
    session_id, _ = await waiting_turn(owner)
    path, brief = f"/v1/sessions/{session_id}", httpx.Timeout(PATIENCE, read=0.5)

    async def connect():
        await survivor.connect(session_id)

    owner.process.send_signal(signal.SIGSTOP)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(connect(), 2)
    for accept in ("text/event-stream", "application/json"):
        with pytest.raises(httpx.ReadTimeout):
            await survivor.request("GET", path + "/events", headers={"Accept": accept}, timeout=brief)
    await until(lambda: survivor.log.count("{id}/events") == 2 and "{id}/ws" in survivor.log)
    owner.process.send_signal(signal.SIGCONT)
    assert (await owner.get(path))["status"] == "waiting"

    async def none_open():
        names = ("turngate_sockets", "turngate_forwarded_streams")
        return not any([await metric(node, name) for node in (owner, survivor) for name in names])

    await until(none_open)


async def test_a_session_that_was_loading_when_the_lease_ran_out_is_not_kept(nodes):
    slow, other = nodes.start(runtimes=NO_WARM_PROCESS), nodes.start()
    session_id = (await slow.create())["id"]
    slow.stop()
    slow.start()
    path = f"/v1/sessions/{session_id}"
    database = await asyncpg.connect(nodes.database_url)
    async with database.transaction():
        await database.execute("LOCK TABLE turngate.sessions IN SHARE MODE")  # reads pass, taking it waits
        loading = asyncio.create_task(slow.get(path))
        waiting = "SELECT query FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
        await until(lambda: "SET node" in nodes.sql(waiting))
        reader = await asyncpg.connect(nodes.database_url)
        await reader.execute("BEGIN; LOCK TABLE turngate.records")  # and then reading it waits
    await until(lambda: nodes.holder(session_id))
    nodes.sql(f"DELETE FROM turngate.nodes WHERE url = '{slow.url}'")
    await until(lambda: "lease ran out" in slow.log)
    await asyncio.gather(reader.close(), database.close())
    await loading

    await other.turn(session_id, "hello")
    assert (await slow.get(path))["seq"] == (await other.get(path))["seq"] > 0


async def test_a_damaged_session_holds_up_no_other(nodes):
    owner = nodes.start()
    damaged_id, sound_id = sorted([(await waiting_turn(owner))[0] for _ in range(2)])
    owner.kill()
    nodes.end_lease(owner)
    damage(nodes, damaged_id)
    survivor = nodes.start()
    await until(lambda: nodes.holder(sound_id) == survivor.url)

    response = await survivor.request("GET", f"/v1/sessions/{damaged_id}")
    assert (response.status_code, "damaged" in response.json()["detail"]) == (500, True)
    survivor.stop()
    lines = [line for line in map(json.loads, survivor.log.splitlines()) if "damaged" in line["message"]]
    assert {line["session_id"] for line in lines} == {damaged_id}
    assert response.headers["x-request-id"] in [line.get("request_id") for line in lines]


async def test_a_damaged_session_can_be_deleted_through_another_node(nodes):
    holder, entry = (nodes.start(runtimes=NO_WARM_PROCESS) for _ in range(2))
    session_id = (await holder.create())["id"]
    holder.stop()
    damage(nodes, session_id)
    holder.start()
    assert (await holder.request("GET", f"/v1/sessions/{session_id}")).status_code == 500
    assert nodes.holder(session_id) == holder.url
    await entry.ok("DELETE", f"/v1/sessions/{session_id}")
    assert nodes.sql("SELECT id FROM turngate.sessions") == ""


async def test_a_damaged_session_does_not_break_the_listing_and_expires(nodes):
    node = nodes.start(runtimes=NO_WARM_PROCESS)
    damaged_id, sound_id = [(await node.create())["id"] for _ in range(2)]
    node.stop()
    damage(nodes, damaged_id)
    node.start()
    assert [session["id"] for session in (await node.get("/v1/sessions"))["sessions"]] == [sound_id]
    await until(lambda: damaged_id in node.log)
    node.stop()
    node.config["limits"]["retention_days"] = 1 / 86400
    node.start()
    await until(lambda: nodes.sql("SELECT id FROM turngate.sessions") == "")


@pytest.mark.parametrize("ending", ["deleted", "used"])
async def test_a_node_that_was_down_erases_the_files_that_a_session_left_there(nodes, provider, ending):
    need(oda_installed(), "Oda is not installed")
    config = {**provider_config(provider), "runtimes": {"oda": {"kind": "oda", "min_processes": 0}}}
    earlier, later = (nodes.start({"rpc_timeout": PATIENCE, "lease": 20}, **config) for _ in range(2))

    moved_id, kept_id = [(await earlier.create())["id"] for _ in range(2)]
    await earlier.turn(moved_id, "the one that moves")
    await earlier.turn(kept_id, "the one that stays")
    earlier.stop()
    assert files_with(earlier.data_dir, "the one that moves")
    if ending == "deleted":
        await later.ok("DELETE", f"/v1/sessions/{moved_id}")
    else:
        await later.turn(moved_id, "go on")
    earlier.config["limits"]["lease"] = 4  # It looks for erasures four times in a lease.
    earlier.start()
    await until_none(lambda: files_with(earlier.data_dir, "the one that moves"))
    assert files_with(earlier.data_dir, "the one that stays")
