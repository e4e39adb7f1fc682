"""A tab's two ways to the gateway. They mend nothing: each frame is passed on as it came."""

import asyncio
import itertools
import json
from collections.abc import Callable
from typing import Protocol

import aiohttp
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException

from benchmarks.chaos.ledger import Json
from tests.support.gateway import KEY

HEADERS = {"Authorization": f"Bearer {KEY}"}
RETRY_DELAY = 0.25
BROKEN = (OSError, TimeoutError, WebSocketException, aiohttp.ClientError)
"""How a connection fails."""

_PATHS = {
    "session/reset": "reset",
    "turn/start": "turns",
    "turn/interrupt": "interrupt",
    "tool/claim": "tool-requests/{}/claim",
    "tool/respond": "tool-requests/{}",
    "permission/respond": "permission-requests/{}",
}


class RefusedError(Exception):
    def __init__(self, kind: str, detail: str) -> None:
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


_CLOSE_KINDS = {4404: "not_found", 4409: "bad_cursor"}
_STATUS_KINDS = {404: "not_found", 409: "bad_cursor"}


class Line(Protocol):
    async def follow(self, after: int, hear: Callable[[Json], None]) -> None:
        """Pass on frames until the connection ends. Cancelled, it drops the connection with no goodbye.

        Raises `RefusedError` if the gateway says that connecting again will not help.
        """

    async def call(self, method: str, params: Json) -> Json: ...


async def insist(line: Line, method: str, params: Json) -> Json:
    """Repeat a request until the gateway grants or refuses it."""
    while True:
        try:
            return await line.call(method, params)
        except RefusedError as error:
            if error.kind != "unavailable":
                raise
        except BROKEN:
            pass
        await asyncio.sleep(RETRY_DELAY)


class SocketLine:
    def __init__(self, session_url: str, *, batch: bool) -> None:
        self._url = f"ws{session_url.removeprefix('http')}/ws?batch={int(batch)}"
        self._connection: ClientConnection | None = None
        self._ids = itertools.count(1)
        self._replies: dict[int, asyncio.Future[Json]] = {}

    async def follow(self, after: int, hear: Callable[[Json], None]) -> None:
        url = f"{self._url}&after={after}"
        self._connection = await connect(url, additional_headers=HEADERS, proxy=None, ping_interval=None)
        try:
            async for message in self._connection:
                value = json.loads(message)
                for frame in value if isinstance(value, list) else [value]:
                    if "method" in frame:
                        hear(frame)
                    elif (reply := self._replies.get(frame["id"])) and not reply.done():
                        reply.set_result(frame)
        except ConnectionClosed as closed:
            if closed.rcvd and (kind := _CLOSE_KINDS.get(closed.rcvd.code)):
                raise RefusedError(kind, closed.rcvd.reason) from None
        finally:
            self._connection.transport.abort()
            self._connection = None
            for reply in self._replies.values():
                if not reply.done():
                    reply.set_result({"error": {"message": "cut off", "data": {"kind": "unavailable"}}})

    async def call(self, method: str, params: Json) -> Json:
        if self._connection is None:
            raise ConnectionError
        number = next(self._ids)
        reply = self._replies[number] = asyncio.get_running_loop().create_future()
        try:
            await self._connection.send(
                json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
            )
            frame = await reply
        finally:
            del self._replies[number]
        if error := frame.get("error"):
            raise RefusedError(error["data"]["kind"], error["message"])
        return dict(frame["result"])


class HttpLine:
    """Server-sent events, and REST."""

    def __init__(self, session_url: str, http: aiohttp.ClientSession) -> None:
        self._url = session_url
        self._http = http

    async def follow(self, after: int, hear: Callable[[Json], None]) -> None:
        headers = {"Accept": "text/event-stream", "Last-Event-ID": str(after)}
        async with self._http.get(f"{self._url}/events", headers=headers) as response:
            if kind := _STATUS_KINDS.get(response.status):
                raise RefusedError(kind, await response.text())
            response.raise_for_status()
            async for line in response.content:
                if line.startswith(b"data: ") and line.endswith(b"\n"):
                    hear(json.loads(line[6:]))

    async def call(self, method: str, params: Json) -> Json:
        body = dict(params)
        path = _PATHS[method].format(body.pop("requestId", None))
        async with self._http.post(f"{self._url}/{path}", json=body) as response:
            reply: Json = await response.json()  # a proxy's own error page is a `ClientError`
        if not response.ok:
            raise RefusedError(reply["kind"], reply["detail"])
        return reply
