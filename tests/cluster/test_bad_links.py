"""Links that are slow or frozen, and a database that fails over."""

import asyncio
import shutil

from tests.cluster.nodes import NO_WARM_PROCESS, Nodes, waiting_turn
from tests.support.gateway import KEY, Gateway
from tests.support.link import Link
from tests.support.pgbouncer import pgbouncer
from tests.support.ports import free_port
from tests.support.postgres import Postgres
from tests.support.waiting import until


async def test_a_large_turn_on_a_slow_link_holds_up_nobody_else(nodes):
    with Link(nodes.postgres.port) as link:
        url = nodes.database_url.replace(f":{nodes.postgres.port}/", f":{link.port}/")
        node = nodes.start({"lease": 20}, database_url=url)
        large, small = (await node.create())["id"], (await node.create())["id"]
        link.rate, before = 150_000, link.sent
        sending = asyncio.create_task(node.turn(large, "x" * 6_000_000, wait=False))
        await until(lambda: link.sent > before + 100_000)
        assert (await node.turn(small, "hello"))["stopReason"] == "completed"
        assert (await node.request("GET", "/readyz")).status_code == 200
        assert not sending.done()

        link.rate = None
        turn_id = (await sending)["turnId"]
        await node.request("POST", f"/v1/sessions/{large}/interrupt")
        await node.ended(large, turn_id)
        assert (await node.events(large))[0]["params"]["input"] == "x" * 6_000_000
        node.stop()


async def test_a_frozen_link_between_nodes_ends_in_a_refusal_and_a_log_line(nodes):
    port = free_port()
    with Link(port) as link:
        config = {
            "database_url": nodes.database_url,
            "node_url": f"http://127.0.0.1:{link.port}",
            "auth": {"api_keys": [KEY]},
        }
        holder = nodes.enter_context(Gateway(nodes.folder / "holder", config, port=port))
        entry = nodes.start(runtimes=NO_WARM_PROCESS)
        session_id, _ = await waiting_turn(holder)
        path = f"/v1/sessions/{session_id}"
        async with entry.socket(session_id) as socket:
            link.frozen = True
            response = await entry.request("GET", path)
            assert (response.status_code, response.json()["retryable"]) == (503, True)
            await until(lambda: socket.close_code == 1013)
        assert f"the node at {config['node_url']} has its lease, but does not answer" in entry.log
        link.frozen = False
        assert (await entry.get(path))["pending"]


async def test_a_failover_that_loses_the_end_of_a_log_reuses_no_seq_and_offers_no_call_again(tmp_path):
    """Behind a pooler, the node does not even lose its connections."""
    with (
        Postgres() as postgres,
        pgbouncer(postgres, "transaction") as through,
        Nodes(tmp_path, postgres) as nodes,
    ):
        node = nodes.start(database_url=through(nodes.database_url))
        session_id, request = await waiting_turn(node)
        path, kept = f"/v1/sessions/{session_id}", await node.events(session_id)
        postgres.run("pg_basebackup", "-d", postgres.url("postgres"), "-D", "standby", "-c", "fast", "-N")
        await node.ok("POST", f"{path}/tool-requests/{request['requestId']}", {"content": "paid"})
        await node.ended(session_id, request["turnId"])
        stale = (await node.events(session_id))[-1]["params"]["seq"]
        billed = nodes.sql("SELECT max(position) FROM turngate.ledger")

        postgres.stop("immediate")
        shutil.rmtree(postgres.folder / "data")
        (postgres.folder / "standby").rename(postgres.folder / "data")
        (postgres.folder / "data/standby.signal").touch(0o644)
        postgres.start()
        postgres.run("pg_ctl", "-D", "data", "-w", "promote")

        async def rolled_back():
            response = await node.request("GET", f"{path}/events?after={len(kept)}")
            return response.is_success and "session/rolledBack" in response.text

        await until(rolled_back)
        assert (await node.ended(session_id, request["turnId"]))["stopReason"] == "error"
        assert (await node.get(path))["pending"] == []
        assert (await node.turn(session_id, "the log grows past the cursor"))["stopReason"] == "completed"
        assert (await node.request("GET", f"{path}/events?after={stale}")).json()["kind"] == "bad_cursor"
        assert (await node.events(session_id))[: len(kept)] == kept
        assert int(nodes.sql("SELECT min(position) FROM turngate.ledger")) > int(billed)

        fresh = (await node.create())["id"]
        await node.turn(fresh, "hello")
        node.stop()
        node.start()
        assert "session/rolledBack" not in str(await node.events(fresh))
