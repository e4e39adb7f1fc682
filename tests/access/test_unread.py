"""One user's streams, stalled on large events."""

import asyncio
import json
from contextlib import AsyncExitStack

import pytest
from websockets.exceptions import ConnectionClosed

from tests.support.waiting import PATIENCE, until
from turngate.api.unread import MAX_UNREAD_BYTES

CONFIG = {"limits": {"stall_timeout": 600, "heartbeat": 600}}
LARGE = 15 * 2**20
ROOM = MAX_UNREAD_BYTES // LARGE
"""So many streams can be stuck on the event."""
UPGRADE = (
    "Upgrade: websocket\r\nConnection: Upgrade\r\n"
    "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13"
)


@pytest.fixture
async def heavy(gateway, token):
    """A session, and the `seq` before a large event that a small one follows."""
    session_id = (await gateway.create(token=token, tools=[{"name": "click"}]))["id"]
    await gateway.turn(session_id, "/call click {}", wait=False)
    await gateway.pending(session_id)
    path = f"/v1/sessions/{session_id}"
    before = (await gateway.get(path))["seq"]
    queued = await gateway.turn(session_id, "x" * LARGE, wait=False, ifBusy="queue")
    await gateway.ok("POST", f"{path}/interrupt", {"turnId": queued["turnId"]})
    yield session_id, before
    await gateway.ok("DELETE", path)


async def stall(stack, gateway, heavy, token, transport):
    """A stream that has had the first bytes of the large event, and takes no more."""
    session_id, before = heavy
    route, headers = {
        "sse": ("events", "Accept: text/event-stream"),
        "websocket": ("ws", UPGRADE),
    }[transport]
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
    stack.callback(lambda: writer.transport.abort())  # a writer that is not kept closes itself
    writer.write(
        f"GET /v1/sessions/{session_id}/{route}?after={before} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
        f"Authorization: Bearer {token}\r\n{headers}\r\n\r\n".encode()
    )
    await asyncio.wait_for(reader.readuntil(b"xxxxxxxx"), PATIENCE)


async def replays(gateway, heavy, **options):
    """Whether a new socket gets both events, rather than 1013."""
    session_id, before = heavy
    async with gateway.connect(session_id, after=before, **options) as socket:
        try:
            _, large, small = [json.loads(await socket.recv())["params"] for _ in range(3)]
        except ConnectionClosed:
            assert (socket.close_code, "unread" in socket.close_reason) == (1013, True)
            return False
    assert (len(large["input"]), small["stopReason"]) == (LARGE, "interrupted")
    return True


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


async def test_what_has_been_read_does_not_count(gateway, heavy, token):
    session_id, before = heavy
    async with AsyncExitStack() as stack:
        for _ in range(ROOM + 1):
            socket = await stack.enter_async_context(gateway.socket(session_id, token=token, after=before))
            assert (await socket.next("turn/completed"))["stopReason"] == "interrupted"
