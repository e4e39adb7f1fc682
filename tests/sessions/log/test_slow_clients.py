"""A client that stops reading holds up nobody, and loses nothing."""

import json

import pytest
from websockets.exceptions import ConnectionClosed

from tests.support.provider import Bulk, Gate
from tests.support.waiting import until


async def flood(chat):
    """16 MB of events, which is more than the buffers of a stalled loopback connection take."""
    for _ in range(8):
        await chat.call("turn/interrupt", turnId=await chat.queue("x" * 2_000_000))


async def test_a_stalled_socket_and_stream_hold_up_no_other_tab_and_catch_up(own_chat, provider):
    chat = await own_chat(stall_timeout=600, heartbeat=600)
    gateway, answer = chat.gateway, Bulk(500)
    async with gateway.connect(chat.id) as stalled, gateway.sse(chat.path + "/events") as stream:
        await stalled.recv()
        stalled.transport.pause_reading()
        tab = await chat.tab(batch=1)
        provider.reply(gate := Gate(), answer)
        turn_id = await chat.start("go")
        await flood(chat)
        gate.open()
        await tab.wait(lambda: any(ending["turnId"] == turn_id for ending in tab.all("turn/completed")))
        assert tab.text == answer.text

        stalled.transport.resume_reading()
        assert all([json.loads(await stalled.recv()) == await anext(stream) == frame for frame in tab.events])


async def test_a_socket_stalled_past_the_limit_loses_its_claim_is_closed_1013_and_rejoins(own_chat):
    chat = await own_chat(stall_timeout=5, claim_grace=0.1)
    claim = {"requestId": (await chat.ask("look"))["requestId"], "claimKey": "k"}

    async def claimed():
        return (await chat.get())["pending"][0]["claimed"]

    async def released():
        return not await claimed()

    async with chat.gateway.connect(chat.id, after=0) as stalled:
        await stalled.recv()
        await stalled.send(json.dumps({"jsonrpc": "2.0", "method": "tool/claim", "params": claim}))
        await until(claimed)
        stalled.transport.pause_reading()
        await flood(chat)
        await until(released)
        stalled.transport.resume_reading()
        frames = []
        with pytest.raises(ConnectionClosed):
            while True:
                frames.append(json.loads(await stalled.recv()))
        assert stalled.close_code == 1013

    rejoined = await chat.tab(after=frames[-1]["params"]["seq"])
    await rejoined.next("tool/released")
    log = await chat.events()
    await rejoined.wait(lambda: rejoined.seqs[-1] == log[-1]["params"]["seq"])
    assert all(a == b for a, b in zip(frames + rejoined.events, log, strict=True))
