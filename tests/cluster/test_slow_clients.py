"""A node passes a stream on at its client's pace, and holds little of it."""

import asyncio
import json
from contextlib import AsyncExitStack

import aiohttp
import psutil
import pytest
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from tests.cluster.nodes import NO_WARM_PROCESS
from tests.support.gateway import provider_config
from tests.support.metrics import metric
from tests.support.provider import Bulk
from tests.support.stalled_streams import ROOM, ending_in_a_large_event, replays, stall
from tests.support.waiting import until
from turngate.cluster.peer_http import PeerSocket
from turngate.sessions.log.feed import FeedClosedError

ANSWER = Bulk(800, 10_000)
TURNS = 6


@pytest.mark.parametrize("stall_timeout", [120, 5])
async def test_a_client_that_stops_reading_misses_nothing(nodes, provider, stall_timeout):
    provider.respond = lambda request: ANSWER
    owner = nodes.start({"lease": 60}, **provider_config(provider))
    entry = nodes.start({"lease": 60, "stall_timeout": stall_timeout}, runtimes=NO_WARM_PROCESS)
    session_id = (await owner.create())["id"]
    for _ in range(TURNS):
        await owner.turn(session_id, "go")
        await owner.ok("POST", f"/v1/sessions/{session_id}/reset")
    head, seen = (await entry.get(f"/v1/sessions/{session_id}"))["seq"], []
    process = psutil.Process(entry.process.pid)

    async def read(connection):
        while len(seen) < head:
            params = json.loads(await connection.recv())["params"]
            seen.extend([params["seq"]] if "seq" in params else [])

    async def dropped():
        return await metric(entry, "turngate_forwarded_streams") == 0

    before = process.memory_info().rss
    async with entry.connect(session_id, after=0) as slow:
        # Either is time enough to have sent it all.
        if stall_timeout == 5:
            await until(dropped)
        else:
            async with owner.socket(session_id, after=0) as quick:
                await quick.wait(lambda: len(quick.events) == head)
        assert process.memory_info().rss - before < TURNS * len(ANSWER.text) / 4
        if stall_timeout == 5:
            with pytest.raises(ConnectionClosed):
                await read(slow)
            assert slow.close_code == 1013
        else:
            await read(slow)
    async with entry.connect(session_id, after=seen[-1]) as again:
        await read(again)
    assert seen == list(range(1, head + 1))


async def test_forwarded_streams_count_towards_the_limit_on_unread_bytes(nodes):
    limits = {"lease": 60, "stall_timeout": 600, "heartbeat": 600}
    owner, entry = nodes.start(limits), nodes.start(limits, runtimes=NO_WARM_PROCESS)
    token = await owner.token("ann")
    session_id, before, turn_id = await ending_in_a_large_event(owner, token)
    await owner.ok("POST", f"/v1/sessions/{session_id}/interrupt", {"turnId": turn_id})
    heavy = session_id, before
    async with AsyncExitStack() as stack:
        for number in range(ROOM):
            await stall(stack, entry, heavy, token, "sse" if number % 2 else "websocket")
        assert not await replays(entry, heavy, token=token)
        assert await replays(owner, heavy, token=token)
    await until(lambda: replays(entry, heavy, token=token))


async def test_aiohttp_reads_nothing_ahead_while_a_client_is_being_written_to():
    """`PeerSocket` reaches aiohttp's transport through a private attribute."""

    async def node(socket):
        for text in "abc":
            await socket.send(text)

    async def write(text):
        await asyncio.sleep(0)
        written.append((text, transport.is_reading()))

    written = []
    async with serve(node, "127.0.0.1", 0) as server, aiohttp.ClientSession() as client:
        address = server.sockets[0].getsockname()
        async with client.ws_connect(f"http://127.0.0.1:{address[1]}", autoclose=False) as upstream:
            transport = upstream._writer.transport
            assert transport.get_extra_info("peername") == address
            with pytest.raises(FeedClosedError):
                await PeerSocket(None, upstream, [await upstream.receive()]).relay_to(write)
    assert written == [("a", False), ("b", False), ("c", False)]
