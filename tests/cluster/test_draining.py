"""A node that is told to stop. Its lease is so long here that nothing can be waiting for it to run out."""

import asyncio

import pytest

from tests.cluster.nodes import CLICK, answer_path, assert_whole, rest_of, waiting_turn
from tests.support.gateway import provider_config
from tests.support.provider import Gate
from tests.support.waiting import until

LIMITS = {"lease": 600, "drain_timeout": 120}
CANNOT_MOVE = {"model": "main/scripted", "ephemeral": True}


@pytest.fixture
def pair(nodes, provider):
    config = provider_config(provider) | {"model": "demo/echo"}
    return nodes.start(LIMITS, **config), nodes.start(LIMITS, **config)


async def begin_drain(node):
    async def draining():
        return (await node.request("GET", "/readyz")).status_code == 503

    node.process.terminate()
    await until(draining)


async def test_open_turns_are_on_another_node_before_it_exits(nodes, pair):
    leaving, staying = pair
    unwatched_id, _ = await waiting_turn(leaving)
    session_id, request = await waiting_turn(leaving)
    async with staying.socket(session_id, after=0) as before:
        assert await asyncio.to_thread(leaving.stop) == 0
        assert await before.closed() == 1012
    assert nodes.holder(unwatched_id) == staying.config["node_url"]
    async with staying.socket(session_id, after=before.seqs[-1]) as after:
        await after.call("tool/respond", requestId=request["requestId"], content="clicked")
        assert (await after.next("turn/completed"))["stopReason"] == "completed"
    await assert_whole(staying, session_id, before.events + after.events)


async def test_waiting_requests_follow_their_sessions(pair):
    leaving, staying = pair
    routes = [(leaving, leaving), (leaving, staying), (staying, leaving)]
    ids = [(await holder.create(tools=[CLICK]))["id"] for holder, _ in routes]
    turns = [
        entry.turn(session_id, "/call click {}") for session_id, (_, entry) in zip(ids, routes, strict=True)
    ]
    waiting = asyncio.gather(*turns)
    requests = [(await staying.pending(session_id))[0] for session_id in ids]
    await begin_drain(leaving)
    for session_id, request in zip(ids, requests, strict=True):
        await staying.ok(
            "POST", answer_path(session_id, request), {"content": "clicked", "claimKey": "one-run!"}
        )
    assert [turn["turnId"] for turn in await waiting] == [request["turnId"] for request in requests]
    assert await asyncio.to_thread(leaving.process.wait, 60) == 0


async def test_a_streaming_turn_is_handed_over_and_its_waiting_caller_gets_all_of_it(pair, provider):
    leaving, staying = pair
    provider.reply("first", Gate())
    provider.reply("first", " half")
    session_id = (await leaving.create(model="main/scripted"))["id"]
    async with staying.socket(session_id) as socket:
        streaming = asyncio.create_task(staying.turn(session_id, "go"))
        await socket.next("item/token")
        assert await asyncio.to_thread(leaving.stop) == 0
    assert ((await streaming)["text"], provider.requests[1].cut_answer) == ("first half", "first")


async def test_it_passes_on_new_work_while_a_turn_that_cannot_move_streams(nodes, pair, provider):
    leaving, staying = pair
    provider.reply("first", gate := Gate(), " half")
    busy_id, idle_id = (await leaving.create(**CANNOT_MOVE))["id"], (await leaving.create())["id"]
    streaming = asyncio.create_task(staying.turn(busy_id, "go"))
    await gate.reached()
    await begin_drain(leaving)

    made_id = (await leaving.create())["id"]
    assert (await leaving.turn(idle_id, "hello"))["stopReason"] == "completed"
    assert {nodes.holder(made_id), nodes.holder(idle_id)} == {staying.config["node_url"]}
    assert nodes.holder(busy_id) == leaving.config["node_url"]
    gate.open()
    assert (await streaming)["text"] == "first half"


async def test_streams_that_only_pass_through_it_are_told_to_reconnect(pair):
    leaving, staying = pair
    session_id = (await staying.create())["id"]
    async with (
        leaving.socket(session_id) as socket,
        leaving.sse(f"/v1/sessions/{session_id}/events") as events,
        leaving.sse("/v1/requests") as requests,
    ):
        assert await asyncio.to_thread(leaving.stop) == 0
        assert await socket.closed() == 1012
        assert [await rest_of(events), await rest_of(requests)] == [[], []]


async def test_no_turn_fails_or_runs_twice_while_its_session_moves(pair):
    leaving, staying = pair
    ids = [(await leaving.create())["id"] for _ in range(8)]
    counts = dict.fromkeys(ids, 0)

    async def talk(session_id):
        while leaving.process.poll() is None:
            assert (await staying.turn(session_id, "one two three"))["stopReason"] == "completed"
            counts[session_id] += 1

    talking = asyncio.gather(*map(talk, ids))
    await until(lambda: all(counts.values()))
    leaving.process.terminate()
    await talking
    for session_id in ids:
        assert len(await staying.messages(session_id)) == 2 * counts[session_id]


async def test_when_every_node_drains_the_refusal_is_quick(pair, provider):
    gate = Gate()
    provider.respond = lambda request: ["first", gate]
    for node in pair:
        await node.turn((await node.create(**CANNOT_MOVE))["id"], "go", wait=False)
    await gate.reached(2)
    for node in pair:
        await begin_drain(node)
    refusal = await pair[0].request("POST", "/v1/sessions")
    assert (refusal.status_code, refusal.json()["detail"]) == (503, "the gateway is shutting down")
    gate.open()
