"""One user's streams, stalled on large events."""

import asyncio
import socket
from contextlib import AsyncExitStack, suppress

import pytest

from tests.support.gateway import KEY
from tests.support.metrics import metric
from tests.support.stalled_streams import LARGE, ROOM, ending_in_a_large_event, replays, stall
from tests.support.waiting import PATIENCE, until
from turngate.api.streaming.unread import MAX_UNREAD_BYTES, Unread, UnreadBytes
from turngate.sessions.log.feed import FeedClosedError

CONFIG = {"limits": {"stall_timeout": 600, "heartbeat": 600}}


@pytest.fixture
async def heavy(gateway, token):
    """A session, and the `seq` before a large event that a small one follows."""
    session_id, before, turn_id = await ending_in_a_large_event(gateway, token)
    await gateway.ok("POST", f"/v1/sessions/{session_id}/interrupt", {"turnId": turn_id})
    yield session_id, before
    await gateway.ok("DELETE", f"/v1/sessions/{session_id}")


async def read_until(reader, end):
    """The rest of a stream, up to `end` or to where it was cut off."""
    rest = bytearray()
    with suppress(ConnectionResetError):
        while end not in rest[-(2**17) :] and (more := await asyncio.wait_for(reader.read(2**16), PATIENCE)):
            rest += more
    return rest


@pytest.mark.parametrize("transport", ["websocket", "sse"])
async def test_past_the_limit_a_stream_is_sent_away_until_there_is_room(gateway, heavy, token, transport):
    async with AsyncExitStack() as stack:
        for _ in range(ROOM):
            await stall(stack, gateway, heavy, token, transport)
        assert not await replays(gateway, heavy, token=token)
        assert await replays(gateway, heavy)  # the operator
        async with gateway.socket((await gateway.create(token=token))["id"], token=token) as light:
            assert (await light.call("turn/start", input="hello", wait=True))["text"] == "hello"
    await until(lambda: replays(gateway, heavy, token=token))


async def test_what_has_been_read_does_not_count(gateway, token):
    session_id, before, _ = await ending_in_a_large_event(gateway, token)
    async with AsyncExitStack() as stack:
        for _ in range(ROOM + 1):
            tab = await stack.enter_async_context(gateway.socket(session_id, token=token, after=before))
            assert len((await tab.next("turn/accepted"))["input"]) == LARGE
    await gateway.ok("DELETE", f"/v1/sessions/{session_id}")


async def test_a_call_that_an_adapter_claims_is_handed_over_though_it_passes_the_limit(gateway, heavy, token):
    text = "x" * (MAX_UNREAD_BYTES - ROOM * LARGE + 1)
    session_id = (await gateway.create(token=token, tools=[{"name": "click"}]))["id"]
    await gateway.turn(session_id, f'/call click {{"text": "{text}"}}', wait=False)
    await gateway.pending(session_id)
    async with AsyncExitStack() as stack:
        for _ in range(ROOM):
            await stall(stack, gateway, heavy, token, "sse")
        handed = await gateway.request("GET", f"/v1/sessions/{session_id}/chat/any/stream", token=token)
    assert (text in handed.text, '"finishReason":"tool-calls"' in handed.text) == (True, True)
    await gateway.ok("DELETE", f"/v1/sessions/{session_id}")


def test_no_call_is_claimed_once_the_limit_is_passed():
    total = UnreadBytes(connection_timeout=600)
    first, second = Unread(total, "ann", None), Unread(total, "ann", None)
    first.exempt()
    with first.writing(MAX_UNREAD_BYTES + 1, 0), pytest.raises(FeedClosedError):
        second.exempt()
    second.exempt()


async def test_a_stream_that_stalls_past_the_limit_is_cut_off_and_its_buffer_dropped(start_gateway):
    gateway = start_gateway({"auth": {"api_keys": [KEY]}})
    token = await gateway.token("ann")
    session_id, before, _ = await ending_in_a_large_event(gateway, token)
    gateway.stop()
    gateway.config["limits"] = {"stall_timeout": 1, "heartbeat": 0.1}  # It would bind the upload too.
    gateway.start()

    async def gone():
        return not await metric(gateway, "turngate_sockets", transport="sse")

    async with AsyncExitStack() as stack:
        reader = await stall(stack, gateway, (session_id, before), token, "sse")
        await until(gone)
        assert len(await read_until(reader, b"\n\n")) < LARGE - 2**20
    assert "ASGI" not in gateway.log


async def test_an_ended_stream_counts_until_its_connection_is_emptied():
    total, (ours, theirs) = UnreadBytes(connection_timeout=600), socket.socketpair()
    _, writer = await asyncio.open_connection(sock=ours)
    reader, other_end = await asyncio.open_connection(sock=theirs)
    ended, later = Unread(total, "ann", writer.transport), Unread(total, "ann", None)
    with ended.writing(LARGE, LARGE):
        writer.write(bytes(LARGE))
    total.ended(ended)
    total.sweep()
    with pytest.raises(FeedClosedError):
        total.admit(later, MAX_UNREAD_BYTES)
    await reader.readexactly(LARGE)
    total.admit(later, MAX_UNREAD_BYTES)
    writer.close()
    other_end.close()
