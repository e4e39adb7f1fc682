"""Streams that are stuck on a large event."""

import asyncio
import json

from websockets.exceptions import ConnectionClosed

from tests.support.waiting import PATIENCE
from turngate.api.streaming.unread import MAX_UNREAD_BYTES

LARGE = 16 * 2**20 - 2**16
ROOM = MAX_UNREAD_BYTES // LARGE
"""So many streams can be stuck on the event."""
UPGRADE = (
    "Upgrade: websocket\r\nConnection: Upgrade\r\n"
    "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13"
)


async def ending_in_a_large_event(gateway, token):
    """A session, the `seq` before that event, and the turn that it queued."""
    session_id = (await gateway.create(token=token, tools=[{"name": "click"}]))["id"]
    await gateway.turn(session_id, "/call click {}", wait=False)
    await gateway.pending(session_id)
    before = (await gateway.get(f"/v1/sessions/{session_id}"))["seq"]
    queued = await gateway.turn(session_id, "x" * LARGE, wait=False, ifBusy="queue")
    return session_id, before, queued["turnId"]


async def stall(stack, gateway, heavy, token, transport):
    """A stream that has had the first bytes of the large event, and takes no more."""
    session_id, before = heavy
    route, headers = {
        "sse": ("events", "Accept: text/event-stream"),
        "websocket": ("ws", UPGRADE),
    }[transport]
    path = f"/v1/sessions/{session_id}/{route}?after={before}"
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
    stack.callback(lambda: writer.transport.abort())  # a writer that is not kept closes itself
    head = f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {token}\r\n{headers}\r\n\r\n"
    writer.write(head.encode())
    await asyncio.wait_for(reader.readuntil(b"xxxxxxxx"), PATIENCE)
    return reader


async def replays(gateway, heavy, **options):
    """Whether a new socket gets both events, rather than 1013."""
    session_id, before = heavy
    async with gateway.connect(session_id, after=before, **options) as tab:
        try:
            _, large, small = [json.loads(await tab.recv())["params"] for _ in range(3)]
        except ConnectionClosed:
            assert (tab.close_code, "unread" in tab.close_reason) == (1013, True)
            return False
    assert (len(large["input"]), small["stopReason"]) == (LARGE, "interrupted")
    return True
