"""The WebSocket client that every relay is measured with.

It shares the machine with the relay, and `websockets` spends more on a message than the relays do. So it
splits frames itself, and picks tokens out of them without parsing JSON.
"""

import asyncio
import time
from array import array
from typing import Any, cast

import msgspec

from benchmarks.speed.pacing import STAMP

_TEXT, _PING, _PONG = 0x81, 0x89, 0x8A
_UPGRADE = (
    "GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n"
    "Authorization: Bearer {token}\r\n\r\n"
)


class Tab(asyncio.Protocol):
    """Answers each tool request at once, and notes when things arrive, in nanoseconds."""

    def __init__(self, session_id: str) -> None:
        self.session_id = session_id
        self.delays = array("q")
        """For each token, from when it was due."""
        self.asked_at: list[int] = []
        self.first_token_at = 0
        self.open = True
        self._buffer = b""
        self._upgraded = False
        self._awaited = b""
        self._seen: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @classmethod
    async def connect(
        cls, port: int, path: str, session_id: str, token: str = "", greeting: str = ""
    ) -> "Tab":
        """Returns once upgraded, and once `greeting` has come if there is one."""
        _, tab = await asyncio.get_running_loop().create_connection(
            lambda: cls(session_id), "127.0.0.1", port
        )
        tab._awaited = greeting.encode()
        tab._transport.write(_UPGRADE.format(path=path, port=port, token=token).encode())
        await tab._seen
        return tab

    def turn(self, text: str) -> asyncio.Future[None]:
        """Start a turn. The result is set at its end."""
        self._awaited, self._seen = b'"turn/completed"', asyncio.get_running_loop().create_future()
        self.first_token_at = 0
        self._call("turn/start", input=text)
        return self._seen

    def close(self) -> None:
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.open = False
        self._settle(ConnectionError("the relay closed the socket"))

    def data_received(self, data: bytes) -> None:
        now = time.monotonic_ns()
        data = self._buffer + data
        if not self._upgraded:
            head, found, rest = data.partition(b"\r\n\r\n")
            if found:
                self._upgraded, data = True, rest
                if b" 101 " not in head[:16]:
                    self._settle(ConnectionError(head.decode()))
                elif not self._awaited:
                    self._settle()
        start = 0
        while self._upgraded and len(data) - start >= 2:
            size, body = data[start + 1], start + 2
            if size >= 126:
                body += 2 if size == 126 else 8
                size = int.from_bytes(data[start + 2 : body])
            if body + size > len(data):
                break
            if data[start] == _PING:
                self._send(_PONG, data[body : body + size])
            else:
                self._message(data[body : body + size], now)
            start = body + size
        self._buffer = data[start:]

    def _message(self, message: bytes, now: int) -> None:
        if stamps := STAMP.findall(message):
            self.delays.extend([now - int(due) for due in stamps])
            self.first_token_at = self.first_token_at or now
            if len(stamps) == 1 and message[0] != ord("["):
                return
        elif not self.first_token_at and b'"item/token"' in message:
            self.first_token_at = now
        if b'"item/tool_request"' in message:
            self.asked_at.append(now)
            frames = msgspec.json.decode(message)
            for frame in frames if isinstance(frames, list) else [frames]:
                if frame.get("method") == "item/tool_request":
                    self._call("tool/respond", requestId=frame["params"]["event"]["request_id"], content="ok")
        if b'"error":{' in message or b'"stopReason":"error"' in message:
            self._settle(RuntimeError(message[-2000:].decode(errors="replace")))
        elif self._awaited in message:
            self._settle()

    def _settle(self, error: Exception | None = None) -> None:
        if self._seen.done():
            return
        if error:
            self._seen.set_exception(error)
        else:
            self._seen.set_result(None)

    def _call(self, method: str, **params: Any) -> None:
        params["sessionId"] = self.session_id
        request = {"jsonrpc": "2.0", "id": self.session_id, "method": method, "params": params}
        self._send(_TEXT, msgspec.json.encode(request))

    def _send(self, opcode: int, payload: bytes) -> None:
        size = len(payload)
        length = bytes([0x80 | size]) if size < 126 else b"\xfe" + size.to_bytes(2)
        self._transport.write(
            bytes([opcode]) + length + bytes(4) + payload
        )  # a mask of zeros changes nothing
