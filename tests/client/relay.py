"""A TCP relay in front of a gateway, which loses connections and replies on demand."""

import asyncio
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit


class Relay:
    def __init__(self, upstream_port):
        self.url = ""
        self.connections = 0
        self.refusing = False
        self.lose_reply_to = []
        """Each entry cuts the connection of one request that holds those bytes, once it has been served."""
        self._upstream_port = upstream_port
        self._writers = set()

    def cut(self):
        for writer in list(self._writers):
            writer.transport.abort()

    async def accept(self, reader, writer):
        self.connections += 1
        if self.refusing:
            writer.transport.abort()
            return
        self._writers.add(writer)
        upstream_reader, upstream_writer = await asyncio.open_connection("127.0.0.1", self._upstream_port)
        doomed = []

        def on_request(data):
            for marker in {marker for marker in self.lose_reply_to if marker in data}:
                self.lose_reply_to.remove(marker)
                doomed.append(marker)
            return True

        await asyncio.gather(
            self._pipe(reader, upstream_writer, on_request),
            self._pipe(upstream_reader, writer, lambda _: not doomed),
        )

    async def _pipe(self, reader, writer, may_pass):
        self._writers.add(writer)
        with suppress(ConnectionError):
            while (data := await reader.read(4096)) and may_pass(data):
                writer.write(data)
                await writer.drain()
        self._writers.discard(writer)
        writer.close()


@asynccontextmanager
async def relay_to(url):
    relay = Relay(urlsplit(url).port)
    async with await asyncio.start_server(relay.accept, "127.0.0.1", 0) as server:
        relay.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        try:
            yield relay
        finally:
            relay.cut()
