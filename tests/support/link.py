"""A TCP relay on loopback that stands for a bad network link."""

import asyncio
import socket
import threading
import time
from concurrent.futures import Future
from contextlib import suppress

CHUNK = 16 * 1024


class Link:
    """Use as a context manager. It runs in a thread, so a test may block on what lies behind it.

    `rate` limits what each connection sends towards `port`, in bytes a second. `rewrite` changes the first
    bytes that each sends. While `frozen`, connections are accepted and stay open, and nothing passes.
    """

    def __init__(self, port, *, rewrite=lambda first: first):
        self.rate = None
        self.frozen = False
        self.sent = 0
        self._target, self._rewrite = port, rewrite
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._stopping = Future()

    def __enter__(self):
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve()])
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set_result(None)
        self._thread.join()

    async def _serve(self):
        server = await asyncio.start_server(self._relay, sock=self._listener)
        await asyncio.wrap_future(self._stopping)
        server.close()

    async def _relay(self, near_reader, near_writer):
        with suppress(OSError, asyncio.CancelledError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target)
            await asyncio.gather(
                self._pass(near_reader, far_writer, outward=True),
                self._pass(far_reader, near_writer, outward=False),
            )
        near_writer.close()

    async def _pass(self, reader, writer, *, outward):
        first = outward
        try:
            while chunk := await reader.read(CHUNK):
                began = time.monotonic()
                while self.frozen:
                    await asyncio.sleep(0.1)
                writer.write(self._rewrite(chunk) if first else chunk)
                await writer.drain()
                first = False
                self.sent += len(chunk) * outward
                if outward and self.rate:
                    await asyncio.sleep(began + len(chunk) / self.rate - time.monotonic())
        finally:
            writer.close()
