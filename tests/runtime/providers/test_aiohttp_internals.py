"""If this fails after an upgrade of aiohttp, rewrite or delete `providers/aiohttp_internals.py`."""

import asyncio

import aiohttp
import pytest

from tests.support.waiting import PATIENCE
from turngate.runtime.providers.aiohttp_internals import offering, read_after_break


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


async def test_chunks_are_offered_while_a_task_waits_and_the_connection_is_used_again():
    writers, offered = [], asyncio.Queue()

    async def answer(reader, writer):
        while await reader.read(4096):
            writers.append(writer)
            writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        writer.close()

    def take(chunk):
        offered.put_nowait(chunk)
        return chunk != b"no"

    async with (
        asyncio.timeout(PATIENCE),
        await asyncio.start_server(answer, "127.0.0.1", 0) as server,
        aiohttp.ClientSession() as session,
    ):
        for _ in range(2):
            async with session.get(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}") as response:
                with offering(response, take):
                    reading = asyncio.create_task(response.content.readany())
                    await asyncio.sleep(0)
                    writers[-1].write(b"3\r\nyes\r\n")
                    assert await offered.get() == b"yes"
                    assert not reading.done()
                    writers[-1].write(b"2\r\nno\r\n5\r\nafter\r\n")
                    assert await reading == b"noafter"
                    assert await offered.get() == b"no" and offered.empty()
                writers[-1].write(b"4\r\nlast\r\n0\r\n\r\n")
                assert await response.read() == b"last"
        assert writers[0] is writers[1]
