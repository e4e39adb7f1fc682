"""A session's WebSocket as a test uses it."""

import asyncio
import contextlib
import itertools
import json

from websockets.exceptions import ConnectionClosed

from tests.support.waiting import PATIENCE


class RpcError(Exception):
    def __init__(self, error):
        super().__init__(error)
        self.code, self.message, self.kind = error["code"], error["message"], error["data"]["kind"]


class Socket:
    """Reads all the time. `events` holds every logged frame so far; `next` walks through them."""

    def __init__(self, connection):
        self.connection = connection
        self.session = None
        self.events = []
        self.replies = []
        self.close_code = None
        self._position = 0
        self._ids = itertools.count(1)
        self._changed = asyncio.Event()

    async def read(self):
        with contextlib.suppress(ConnectionClosed):
            async for message in self.connection:
                value = json.loads(message)
                for frame in value if isinstance(value, list) else [value]:
                    if "method" not in frame:
                        self.replies.append(frame)
                    elif frame["method"] == "session/attached":
                        self.session = frame["params"]["session"]
                    else:
                        self.events.append(frame)
                self._changed.set()
        self.close_code = self.connection.close_code
        self._changed.set()

    async def wait(self, condition):
        try:
            async with asyncio.timeout(PATIENCE):
                while not (value := condition()):
                    assert self.close_code is None, f"closed with {self.close_code} after {self.events[-5:]}"
                    self._changed.clear()
                    await self._changed.wait()
        except TimeoutError:
            raise AssertionError(f"still waiting after {str(self.events[-5:])[:3000]}") from None
        return value

    async def call(self, method, /, **params):
        """The result of a request. Raises `RpcError`."""
        number = next(self._ids)
        await self.connection.send(
            json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        )
        reply = await self.wait(lambda: next((r for r in reversed(self.replies) if r["id"] == number), None))
        if "error" in reply:
            raise RpcError(reply["error"])
        return reply["result"]

    async def refused(self, method, /, **params):
        """The `RpcError` of a request that must fail."""
        try:
            result = await self.call(method, **params)
        except RpcError as error:
            return error
        raise AssertionError(f"{method} succeeded with {result}")

    async def send_raw(self, message):
        """Send anything, and return the next reply."""
        count = len(self.replies)
        await self.connection.send(message)
        return (await self.wait(lambda: self.replies[count:]))[0]

    async def next(self, method):
        """The params of the next event with this method, skipping others."""

        def found():
            while self._position < len(self.events):
                self._position += 1
                if self.events[self._position - 1]["method"] == method:
                    return self.events[self._position - 1]["params"]
            return None

        return await self.wait(found)

    async def closed(self):
        """Wait for the gateway to close the socket, and return the code."""
        return await self.wait(lambda: self.close_code)

    def all(self, method):
        return [frame["params"] for frame in self.events if frame["method"] == method]

    @property
    def text(self):
        return "".join(params["event"]["text"] for params in self.all("item/token"))

    @property
    def seqs(self):
        return [frame["params"]["seq"] for frame in self.events]
