"""A node dies, freezes or loses the database; or the database restarts."""

import asyncio
import secrets
import signal
import time

import pytest

from tests.cluster.nodes import (
    CLICK,
    NO_WARM_PROCESS,
    Nodes,
    answer_path,
    assert_whole,
    rest_of,
    waiting_turn,
)
from tests.support.gateway import provider_config
from tests.support.postgres import PASSWORD, Postgres
from tests.support.provider import Call, Gate, Pause
from tests.support.waiting import until


async def is_ready(node):
    return (await node.request("GET", "/readyz")).is_success


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=lambda fault: fault.name)
async def test_a_turn_that_waits_on_a_tool_finishes_on_the_survivor(nodes, fault):
    lease = 12  # The turn must end within two, and the second leaves room for a busy machine.
    owner, survivor = (nodes.start({"lease": lease}) for _ in range(2))
    session_id, request = await waiting_turn(owner)
    claim = {"requestId": request["requestId"], "claimKey": "the-one-run"}
    async with (
        survivor.socket(session_id, after=0) as before,
        survivor.sse(f"/v1/sessions/{session_id}/events") as events,
    ):
        await before.call("tool/claim", **claim)
        await before.next("tool/claimed")
        streamed = [await anext(events)]
        owner.process.send_signal(fault)
        began = time.monotonic()
        assert await before.closed() == 1013
        streamed += await rest_of(events)
    async with survivor.socket(session_id, after=before.seqs[-1]) as after:
        assert (await after.refused("tool/claim", **claim | {"claimKey": "a-second-run"})).kind == "claimed"
        await after.call("tool/respond", **claim, content="clicked")
        assert (await after.next("turn/completed"))["stopReason"] == "completed"
    assert time.monotonic() - began < 2 * lease
    assert "clicked" in after.text
    assert nodes.holder(session_id) == survivor.config["node_url"]

    if fault == signal.SIGSTOP:
        owner.process.send_signal(signal.SIGCONT)
        await owner.turn(session_id, "through the node that woke")
        assert nodes.holder(session_id) == survivor.config["node_url"]
    await assert_whole(survivor, session_id, streamed)
    stored = await assert_whole(survivor, session_id, before.events + after.events)
    assert [frame["method"] for frame in stored].count("item/tool_request") == 1


async def test_a_node_that_wakes_can_write_nothing_more(nodes, provider):
    owner, survivor = (nodes.start(**provider_config(provider)) for _ in range(2))
    provider.reply("stored", gate := Gate(), " too late")
    provider.reply(" and resumed")
    session_id = (await owner.create())["id"]
    async with owner.socket(session_id) as socket:
        turn = await socket.call("turn/start", input="go")
        await socket.next("item/token")
        owner.process.send_signal(signal.SIGSTOP)
        gate.open()  # its runtime is awake, and fills the pipe
        await until(lambda: nodes.holder(session_id) == survivor.config["node_url"])  # with no client asking
        ended = await survivor.ended(session_id, turn["turnId"])
        settled = await survivor.events(session_id)
        owner.process.send_signal(signal.SIGCONT)
        assert await socket.closed() == 1013
    assert (ended["stopReason"], ended["text"]) == ("completed", "stored and resumed")
    assert await assert_whole(owner, session_id, socket.events) == settled
    assert len((await owner.get("/v1/usage"))["usage"]) == 1
    assert (await owner.turn((await owner.create())["id"], "again"))["stopReason"] == "completed"


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=lambda fault: fault.name)
async def test_requests_wait_out_a_takeover_if_repeating_them_is_safe(nodes, fault):
    owner, survivor = nodes.start(), nodes.start({"lease": 30})  # Its requests wait for two of its leases.
    session_id = (await owner.create(tools=[CLICK]))["id"]
    unsafe_id, _ = await waiting_turn(owner)
    waiting = asyncio.create_task(survivor.turn(session_id, "/call click {}"))
    (request,) = await owner.pending(session_id)
    owner.process.send_signal(fault)
    if fault == signal.SIGKILL:
        owner.process.wait()
        await until(lambda: "cannot use the node" in survivor.log)
    steer = asyncio.create_task(survivor.request("POST", f"/v1/sessions/{unsafe_id}/steer", {"input": "x"}))

    await survivor.ok(
        "POST", answer_path(session_id, request), {"content": "clicked", "claimKey": "this-run"}
    )
    assert "clicked" in (await waiting)["text"]
    assert [frame["method"] for frame in await survivor.events(session_id)].count("turn/accepted") == 1
    # A frozen node took the steer's bytes, so nobody can say that it did nothing. A dead one took none.
    assert (await steer).status_code == (503 if fault == signal.SIGSTOP else 200)


async def test_a_node_that_is_cut_off_from_the_database_sends_its_clients_away(nodes):
    role = f"node_{secrets.token_hex(4)}"
    nodes.sql(f"CREATE ROLE {role} SUPERUSER LOGIN PASSWORD '{PASSWORD}'")
    owner = nodes.start(database_url=nodes.database_url.replace("//turngate:", f"//{role}:"))
    survivor = nodes.start()
    session_id, request = await waiting_turn(owner)
    async with owner.socket(session_id, after=0) as direct, survivor.socket(session_id) as forwarded:
        nodes.sql(f"ALTER ROLE {role} NOLOGIN")
        nodes.sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{role}'")
        assert not await is_ready(owner)
        assert [await direct.closed(), await forwarded.closed()] == [1013, 1013]
    await survivor.ok("POST", answer_path(session_id, request), {"content": "clicked"})
    await survivor.ended(session_id, request["turnId"])
    assert (await owner.request("GET", f"/v1/sessions/{session_id}")).status_code == 503  # not its old copy

    nodes.sql(f"ALTER ROLE {role} LOGIN")
    await until(lambda: is_ready(owner))
    assert (await owner.get(f"/v1/sessions/{session_id}"))["status"] == "idle"
    await assert_whole(owner, session_id, direct.events)


@pytest.mark.parametrize(("mode", "outlasts_lease"), [("fast", False), ("immediate", True)])
async def test_a_database_restart_loses_nothing_that_was_shown(tmp_path, provider, mode, outlasts_lease):
    words = [f"{number} " for number in range(400)]
    provider.reply(*(piece for word in words for piece in (word, Pause(0.005))), gate := Gate(), "end")
    with Postgres() as postgres, Nodes(tmp_path, postgres) as nodes:
        owner = nodes.start(**provider_config(provider))
        entry = nodes.start(**provider_config(provider), runtimes=NO_WARM_PROCESS)
        session_id = (await owner.create())["id"]
        async with entry.socket(session_id) as before:
            await before.call("turn/start", input="go")
            await before.next("item/token")
            await asyncio.to_thread(postgres.stop, mode)
            assert [await is_ready(node) for node in (owner, entry)] == [False, False]
            refusal = await entry.request("GET", f"/v1/sessions/{session_id}")
            assert (refusal.status_code, refusal.json()["retryable"]) == (503, True)
            if outlasts_lease:
                assert await before.closed() == 1013
            await asyncio.to_thread(postgres.start)

        async def serving():
            return (await entry.request("GET", f"/v1/sessions/{session_id}")).is_success

        await until(serving)
        gate.open()
        async with entry.socket(session_id, after=before.seqs[-1]) as after:
            assert (await after.next("turn/completed"))["stopReason"] == "completed"
        assert before.text + after.text == "".join(words) + "end"
        await assert_whole(entry, session_id, before.events + after.events)
        assert nodes.holder(session_id) == owner.config["node_url"]


async def test_a_pages_call_moves_to_the_survivor(nodes, provider):
    owner, survivor = (nodes.start(**provider_config(provider)) for _ in range(2))
    session_id, declared = (await owner.create())["id"], {"tabId": "sender", "tools": [{"name": "paint"}]}
    provider.reply(Call("paint"))
    async with survivor.socket(session_id) as before:
        await before.call("page/tools/set", **declared)
        await before.call("turn/start", input="go")
        claim = {
            "requestId": (await before.next("item/tool_request"))["event"]["request_id"],
            "claimKey": "k",
        }
        owner.kill()
        nodes.end_lease(owner)
        await before.closed()
    async with survivor.socket(session_id) as after:
        await after.call("page/tools/set", **declared)
        await after.call("tool/claim", **claim)
        await after.call("tool/respond", **claim, content="painted")
        assert (await after.next("turn/completed"))["stopReason"] == "completed"
    assert (provider.requests[-1].results, provider.requests[-1].tools) == (["painted"], ["host__paint"])
