"""Which streams wait when the client is behind with its reading."""

import asyncio
import os

from turngate.runtime.transports import stdio
from turngate.runtime.transports.stdio import STREAM_BACKLOG, StdoutWriter


async def test_only_a_stream_whose_earlier_output_is_unread_waits_for_room(monkeypatch):
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    monkeypatch.setattr(stdio._streams, "output", write_end)
    output = StdoutWriter()
    with open(read_end, "rb") as reader, open(write_end, "wb"):
        output.write(b"slow")
        slow = await output.wait_if_behind(0)
        await output.drain(None)
        output.write(bytes(8 * STREAM_BACKLOG))
        fast = await output.wait_if_behind(0)

        waiting = asyncio.create_task(output.wait_if_behind(fast))
        await output.wait_for_progress()
        assert await output.wait_if_behind(slow) == fast
        assert not waiting.done()
        assert len(await asyncio.to_thread(reader.read, fast)) == 4 + 8 * STREAM_BACKLOG
        assert await waiting == fast
