"""One back-end connection to any node serves the whole cluster."""

import asyncio

from tests.cluster.nodes import LOOKUP, answer_path, waiting_turn
from tests.support.waiting import PATIENCE


async def take(stream):
    request = await asyncio.wait_for(anext(stream), PATIENCE)
    return request["sessionId"], request["requestId"]


async def ask(node):
    session_id, request = await waiting_turn(node, LOOKUP)
    return session_id, request["requestId"]


async def test_open_and_new_requests_of_every_node_come_once(nodes):
    a, b = nodes.start(), nodes.start()
    earlier = {await ask(a), await ask(b)}
    async with a.sse("/v1/requests") as on_a, b.sse("/v1/requests") as on_b:
        for stream in (on_a, on_b):
            assert {await take(stream), await take(stream)} == earlier
        for node in (a, b, a):
            new = await ask(node)
            assert [await take(on_a), await take(on_b)] == [new, new]


async def test_nodes_join_leave_and_die_under_one_connection(nodes):
    a = nodes.start()
    async with a.sse("/v1/requests") as stream:
        b = nodes.start()
        for end in (b.stop, b.kill):
            session_id, request_id = asked = await ask(b)
            assert await take(stream) == asked
            await asyncio.to_thread(end)
            nodes.end_lease(b)
            assert await take(stream) == asked  # still open, and now this node's
            await a.ok("POST", answer_path(session_id, {"requestId": request_id}), {"content": "found"})
            await asyncio.to_thread(b.start)
        assert await ask(b) == await take(stream)
