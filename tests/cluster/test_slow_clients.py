"""A node passes a stream on at its client's pace, and holds little of it."""

import json

import psutil
import pytest
from websockets.exceptions import ConnectionClosed

from tests.support.gateway import provider_config
from tests.support.metrics import metric
from tests.support.provider import Bulk
from tests.support.waiting import until

ANSWER = Bulk(800, 10_000)
TURNS = 6


@pytest.mark.parametrize("stall_timeout", [120, 5])
async def test_a_client_that_stops_reading_misses_nothing(nodes, provider, stall_timeout):
    provider.respond = lambda request: ANSWER
    owner = nodes.start({"lease": 60}, **provider_config(provider))
    entry = nodes.start({"lease": 60, "stall_timeout": stall_timeout})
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
        async with owner.socket(session_id, after=0) as quick:  # time enough to have sent it all
            await quick.wait(lambda: len(quick.events) == head)
        assert process.memory_info().rss - before < TURNS * len(ANSWER.text) / 4
        if stall_timeout == 5:
            await until(dropped)
            with pytest.raises(ConnectionClosed):
                await read(slow)
            assert slow.close_code == 1013
        else:
            await read(slow)
    async with entry.connect(session_id, after=seen[-1]) as again:
        await read(again)
    assert seen == list(range(1, head + 1))
