"""Chunks that arrive one at a time, which are handled without the task that reads the stream."""

import asyncio
import json
import time
import zlib
from contextlib import asynccontextmanager

import pytest

from tests.support.waiting import PATIENCE
from turngate.runtime.providers.apis.openai_stream import Reader
from turngate.runtime.providers.errors import ProviderError
from turngate.runtime.providers.http import HttpClient
from turngate.runtime.providers.response import ResponseBuilder
from turngate.runtime.providers.response_body import BACKPRESSURE_BYTES


class Exchange:
    """Both ends of one response. The server's end never closes it."""

    def __init__(self, gzip):
        self.tokens, self.connected = asyncio.Queue(), asyncio.Future()
        self.room, self.waiting_for_room = asyncio.Event(), asyncio.Event()
        self.room.set()
        self._gzip = zlib.compressobj(wbits=31) if gzip else None

    async def accept(self, reader, writer):
        await reader.readuntil(b"{}")
        encoding = b"Content-Encoding: gzip\r\n" if self._gzip else b""
        writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n%b\r\n" % encoding)
        self.connected.set_result(writer)

    async def backpressure(self):
        if not self.room.is_set():
            self.waiting_for_room.set()
        await self.room.wait()

    async def send(self, data):
        data = f"data: {data}\n\n".encode()
        if self._gzip:
            data = self._gzip.compress(data) + self._gzip.flush(zlib.Z_SYNC_FLUSH)
        (await self.connected).write(b"%x\r\n%b\r\n" % (len(data), data))

    async def say(self, text):
        await self.send(json.dumps({"choices": [{"delta": {"content": text}}]}))
        assert (await self.tokens.get()).text == text


@asynccontextmanager
async def streaming(*, gzip=False, silence=PATIENCE, patience=PATIENCE):
    exchange = Exchange(gzip)
    async with (
        asyncio.timeout(patience),
        await asyncio.start_server(exchange.accept, "127.0.0.1", 0) as server,
    ):
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        reader, http = Reader(ResponseBuilder(exchange.tokens.put_nowait)), HttpClient()
        task = asyncio.create_task(http.stream(url, {}, [b"{}"], silence, reader, exchange.backpressure))
        try:
            await exchange.say("one")
            await exchange.say("two")
            yield exchange, task
        finally:
            task.cancel()
            (await exchange.connected).close()
            await http.close()


@pytest.mark.parametrize("gzip", [False, True])
async def test_the_closing_event_ends_a_body_that_stays_open(gzip):
    async with streaming(gzip=gzip) as (exchange, task):
        await exchange.send("[DONE]")
        assert await task is True


async def test_an_error_event_is_raised_as_it_is():
    async with streaming() as (exchange, task):
        await exchange.send('{"error": {"message": "out of cheese"}}')
        with pytest.raises(ProviderError, match="out of cheese"):
            await task


async def test_a_client_with_no_room_stops_the_reading():
    async with streaming() as (exchange, _):
        exchange.room.clear()
        for _ in range(4):
            await exchange.say("x" * (BACKPRESSURE_BYTES // 4))
        await exchange.waiting_for_room.wait()
        exchange.room.set()
        await exchange.say("more")


async def test_silence_is_counted_from_the_last_chunk(monkeypatch):
    skipped, monotonic = 0, time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + skipped)
    async with streaming(silence=1000, patience=None) as (exchange, task):
        for _ in range(4):
            skipped += 400
            await exchange.say("still here")
        assert not task.done()
        skipped += 1000
        with pytest.raises(ProviderError, match="silent for 1000 s"):
            await task
