"""A client that reads with the `websockets` package.

It is slower than `Tab`, and a relay whose client is behind makes fewer and larger writes.
"""

import asyncio
import time

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed

from benchmarks.speed.tab import Tab


class LibraryTab(Tab):
    @classmethod
    async def connect(cls, port: int, path: str, session_id: str, token: str = "", greeting: str = "") -> Tab:
        tab, headers = cls(session_id), {"Authorization": f"Bearer {token}"}
        url = f"ws://127.0.0.1:{port}{path}"
        socket = await connect(url, additional_headers=headers, compression=None, proxy=None)
        tab.connection_made(socket.transport)  # Requests are few, and written as `Tab` writes them.
        if greeting:
            await socket.recv()
        tab._reading = asyncio.create_task(tab._read(socket))
        return tab

    _reading: asyncio.Task[None]

    async def _read(self, socket: ClientConnection) -> None:
        try:
            while True:
                self._message(await socket.recv(decode=False), time.monotonic_ns())
        except ConnectionClosed as closed:
            self.connection_lost(closed)
