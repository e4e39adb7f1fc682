"""Tokens, quotas, idempotency and listing hold across nodes."""

import asyncio
from functools import partial

import pytest

from tests.cluster.nodes import CLICK, NO_WARM_PROCESS, rest_of
from tests.support.clock import ClockedGateway
from tests.support.waiting import until

LIMITS = {
    "lease": 30,
    "requests_per_minute": 12,
    "sockets_per_user": 2,
    "sessions_per_user": 3,
    "running_turns_per_user": 1,
}


@pytest.fixture(scope="module")
def pair(module_nodes):
    module_nodes.gateway_class = ClockedGateway
    return module_nodes.start(LIMITS), module_nodes.start(LIMITS)


async def owned(node, user, **session):
    return (await node.create(owner=user, **session))["id"], await node.token(user)


async def test_a_forwarded_caller_has_only_their_own_rights(pair):
    a, b = pair
    session_id, token = await owned(a, "ann", systemPrompt="secret")
    path = f"/v1/sessions/{session_id}"
    narrow = await b.token("ann", sessionId=session_id)
    assert "systemPrompt" not in await b.get(path, token=token)
    assert (await b.get(path))["systemPrompt"] == "secret"
    assert (await b.request("GET", path, token=await b.token("bob"))).status_code == 404
    assert (await b.request("GET", path, token=None)).status_code == 401
    async with b.socket(session_id, token=narrow) as socket:
        assert (await socket.refused("session/model/set", model="demo/echo")).kind == "forbidden"


async def test_revoking_on_one_node_ends_streams_on_every_node(pair):
    a, b = pair
    session_id, token = await owned(a, "cy")
    async with (
        b.socket(session_id, token=token) as socket,
        a.sse(f"/v1/sessions/{session_id}/events", token=token) as events,
    ):
        await b.ok("DELETE", "/v1/tokens?user=cy")
        assert await socket.closed() == 4401
        assert await rest_of(events) == []
    assert [(await node.request("GET", "/v1/sessions", token=token)).status_code for node in pair] == [
        401,
        401,
    ]


async def test_a_forwarded_socket_ends_with_its_token_unless_it_is_refreshed(pair, request):
    a, b = pair
    session_id, lasting = await owned(a, "di")
    brief = await a.token("di", expiresIn=60)
    async with b.socket(session_id, token=brief) as refreshed, b.socket(session_id, token=brief) as left:
        await refreshed.call("auth/refresh", token=lasting)
        for node in pair:
            node.set_clock(61)
            request.addfinalizer(partial(node.set_clock, 0))
        assert await left.closed() == 4401
        assert await refreshed.call("ping") == {}


async def test_a_forwarded_request_is_counted_once(pair):
    a, b = pair
    session_id, token = await owned(a, "ed")
    path = f"/v1/sessions/{session_id}"
    replies = await asyncio.gather(*(b.request("GET", path, token=token) for _ in range(12)))
    assert [reply.status_code for reply in replies] == [200] * 12
    replies = await asyncio.gather(*(a.request("GET", path, token=token) for _ in range(6)))
    assert 429 in [reply.status_code for reply in replies]


async def test_a_forwarded_socket_is_counted_once(pair):
    a, b = pair
    session_id, token = await owned(a, "flo")
    other_id, _ = await owned(b, "flo")
    async with b.socket(session_id, token=token) as first, a.socket(other_id, token=token) as second:
        assert (first.close_code, second.close_code) == (None, None)
        for node in pair:
            async with node.socket(session_id, token=token) as third:
                assert await third.closed() == 4429


async def test_quotas_hold_when_both_nodes_are_asked_at_once(pair):
    token = await pair[0].token("gil")
    made = await asyncio.gather(
        *(node.request("POST", "/v1/sessions", {"tools": [CLICK]}, token=token) for node in pair * 3)
    )
    assert sorted(reply.status_code for reply in made) == [201] * 3 + [429] * 3
    ids = [(await node.create(owner="hal", tools=[CLICK]))["id"] for node in pair]
    token, body = await pair[0].token("hal"), {"input": "/call click {}"}
    turns = await asyncio.gather(
        *(pair[0].request("POST", f"/v1/sessions/{id}/turns", body, token=token) for id in ids)
    )
    assert sorted(reply.status_code for reply in turns) == [202, 429]


@pytest.mark.parametrize("key", [b"plain", "schlüssel ✓".encode()])
async def test_a_key_gives_one_result_whichever_nodes_are_asked(pair, key):
    async def the_one(path, body, field):
        headers = {"Idempotency-Key": key}
        replies = await asyncio.gather(*(node.ok("POST", path, body, headers=headers) for node in pair * 2))
        (found,) = {reply[field] for reply in replies}
        return found

    session_id = await the_one("/v1/sessions", {}, "id")
    await the_one(f"/v1/sessions/{session_id}/turns", {"input": "once", "wait": True}, "turnId")
    assert await the_one(f"/v1/sessions/{session_id}/fork", {}, "id") != session_id


async def test_every_node_lists_every_session_alike(pair):
    for node in pair:
        for ephemeral in (False, True):
            session = await node.create(owner="ivy", ephemeral=ephemeral, title="T", metadata={"team": "red"})
            await node.turn(session["id"], "hello")
    for token in ({}, {"token": await pair[0].token("ivy")}):
        first, second = [await node.get("/v1/sessions?owner=ivy&metadata.team=red", **token) for node in pair]
        assert first == second
        assert [(s["ephemeral"], s["title"]) for s in first["sessions"]] == [(True, "T"), (False, "T")] * 2
        assert {"systemPrompt" in session for session in first["sessions"]} == {not token}


async def test_an_ephemeral_session_is_reached_through_any_node_and_ends_with_its_own(nodes):
    owner, other = nodes.start(), nodes.start(runtimes=NO_WARM_PROCESS)
    session_id = (await owner.create(ephemeral=True))["id"]
    assert "private" in (await other.turn(session_id, "private"))["text"]
    assert (
        nodes.sql("SELECT (SELECT count(*) FROM turngate.log) + (SELECT count(*) FROM turngate.records)")
        == "0"
    )
    owner.kill()
    assert (await other.get("/v1/sessions"))["sessions"] == []
    nodes.end_lease(owner)
    assert (await other.request("GET", f"/v1/sessions/{session_id}")).status_code == 404


async def test_listing_does_not_keep_an_ephemeral_session_alive(nodes):
    owner, other = nodes.start({"idle_session": 2}), nodes.start(runtimes=NO_WARM_PROCESS)
    await owner.create(ephemeral=True)

    async def gone():
        return not (await other.get("/v1/sessions"))["sessions"]

    await until(gone)
