"""An OpenAI-compatible server that costs little, with the last user message as its script.

pace COUNT RATE    a token at once, then RATE a second
tool COUNT RATE    the same, after a call to the tool `click`
calls COUNT BYTES  COUNT calls to `click` at once, each with BYTES of words, and then one token

What follows those three words is ignored.
"""

import asyncio
import sys
import time
from typing import Any, cast

import httptools
import msgspec
import uvloop

from benchmarks.speed.pacing import Timetable, stamp

_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
_CALL = {"index": 0, "type": "function", "function": {"name": "host__click", "arguments": "{}"}}

timetable = Timetable()
added = asyncio.Event()


def _chunk(data: bytes) -> bytes:
    return b"%x\r\ndata: %b\n\n\r\n" % (len(data) + 8, data)


def _delta(delta: dict[str, Any], finish: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    about = {"id": "chatcmpl-0123456789abcdef", "object": "chat.completion.chunk", "model": "paced"}
    return msgspec.json.encode(about | {"created": 1_800_000_000, "choices": [choice]})


def _ending(reason: str) -> bytes:
    usage = msgspec.json.encode({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5}})
    return _chunk(_delta({}, reason)) + _chunk(usage) + _chunk(b"[DONE]") + b"0\r\n\r\n"


_TOKEN, _STOP = _delta({"content": "%b"}), _ending("stop")


class Connection(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._parser = httptools.HttpRequestParser(cast(Any, self))
        self._body = bytearray()

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        if not self._body:  # The runtime asks for the list of models, to learn their context window.
            self._transport.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
            return
        messages, self._body = msgspec.json.decode(self._body)["messages"], bytearray()
        asked = next(message for message in reversed(messages) if message["role"] == "user")
        text = asked["content"] if isinstance(asked["content"], str) else asked["content"][0]["text"]
        script, count, rate = text[:100].split()[:3]
        self._transport.write(_HEAD)
        if script == "tool" and asked is messages[-1]:
            call = _CALL | {"id": f"call_{len(messages)}"}
            self._transport.write(_chunk(_delta({"tool_calls": [call]})) + _ending("tool_calls"))
        elif script == "calls" and asked is messages[-1]:
            function = {"name": "host__click", "arguments": '{"text":"%s"}' % ("word " * (int(rate) // 5))}
            for index in range(int(count)):
                call = _CALL | {"index": index, "id": f"call_{len(messages)}_{index}", "function": function}
                self._transport.write(_chunk(_delta({"tool_calls": [call]})))
            self._transport.write(_ending("tool_calls"))
        else:
            timetable.add(time.monotonic_ns(), 1 if script == "calls" else int(count), int(rate), self._send)
            added.set()

    def _send(self, due: int, last: bool) -> None:
        if not self._transport.is_closing():
            self._transport.write(_chunk(_TOKEN % stamp(due)) + (_STOP if last else b""))


async def main(port: int) -> None:
    loop = asyncio.get_running_loop()
    await loop.create_server(Connection, "127.0.0.1", port, backlog=1024)
    while True:
        added.clear()
        wait = timetable.run()
        timer = loop.call_later(1 if wait is None else max(wait, 0.001), added.set)
        await added.wait()
        timer.cancel()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))
