"""If this fails after an upgrade of aiohttp, rewrite or delete `providers/aiohttp_internals.py`."""

import asyncio

import aiohttp
import pytest

from tests.support.waiting import PATIENCE
from turngate.runtime.providers.aiohttp_internals import read_after_break


async def test_aiohttp_hides_the_bytes_before_a_break_and_they_can_still_be_read():
    answered = asyncio.Event()

    async def break_off(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n")
        await answered.wait()
        writer.write(b"early")
        writer.close()

    async with (
        asyncio.timeout(PATIENCE),
        await asyncio.start_server(break_off, "127.0.0.1", 0) as server,
        aiohttp.ClientSession() as session,
        session.get(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}") as response,
    ):
        answered.set()
        while response.content.exception() is None:
            await asyncio.sleep(0.01)
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.content.readany()
        assert read_after_break(response.content) == b"early"
        assert await response.content.readany() == b""
