"""The source of events behind every relay: the least of Jan's RPC, with a turn's input as its script.

    burst COUNT              tokens as fast as the pipe takes them
    pace COUNT RATE FIRST    RATE tokens a second from the time FIRST, each in a write of its own
    tools COUNT              one tool request after another

It serves stdin and stdout. websocketd wants a process for each socket, and a thousand interpreters would
starve it of CPU; so given a FIFO, the emitter reads process ids from it and serves those processes' pipes.
"""

import os
import select
import sys
import time
import uuid
from typing import Any

import msgspec

from benchmarks.speed.pacing import Timetable, stamp

BURST_WRITE = 256
READ_BYTES = 65536


class Channel:
    def __init__(self, output: int, timetable: Timetable) -> None:
        self._output = output
        self._timetable = timetable
        self._partial = b""
        self._calls_left: dict[str, int] = {}

    def feed(self, chunk: bytes) -> None:
        *lines, self._partial = (self._partial + chunk).split(b"\n")
        for request in map(msgspec.json.decode, lines):
            if "id" in request:
                self._handle(request["id"], request["method"], request["params"])

    def _handle(self, number: int, method: str, params: dict[str, Any]) -> None:
        result: dict[str, Any] = {}
        if method == "initialize":
            result = {"protocolVersion": 1, "capabilities": {"concurrentTurns": True}}
        elif method == "session/start":
            result = {"sessionId": str(uuid.uuid4())}
        reply = _line(id=number, result=result)
        if method == "tool/respond":
            reply += self._next_call(params["requestId"].partition("/")[0])
        self._write(reply)
        if method == "turn/start":
            script, *numbers = params["input"].split()
            self._start(params["sessionId"], script, *map(int, numbers))

    def _start(self, session: str, script: str, count: int, rate: int = 0, first: int = 0) -> None:
        token, end = _item(session, "token", text="%b"), _end(session)

        def send(due: int, last: bool) -> None:
            self._write(token % stamp(due) + end if last else token % stamp(due))

        if script == "pace":
            self._timetable.add(first, count, rate, send)
        elif script == "burst":
            for sent in range(0, count, BURST_WRITE):
                self._write(token % stamp(time.monotonic_ns()) * min(BURST_WRITE, count - sent))
            self._write(end)
        else:
            self._calls_left[session] = count
            self._write(self._next_call(session))

    def _next_call(self, session: str) -> bytes:
        left = self._calls_left[session]
        self._calls_left[session] -= 1
        if not left:
            return _end(session)
        ids = {"request_id": f"{session}/{left}", "call_id": f"call_{left}"}
        return _item(session, "tool_request", **ids, tool_name="click", args={"x": left})

    def _write(self, data: bytes) -> None:
        while data:
            data = data[os.write(self._output, data) :]


def _line(**frame: Any) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", **frame}) + b"\n"


def _item(session: str, tag: str, **event: Any) -> bytes:
    params = {"sessionId": session, "turnId": session, "event": {"type": tag, **event}}
    return _line(method=f"item/{tag}", params=params)


def _end(session: str) -> bytes:
    return _line(method="turn/completed", params={"sessionId": session, "stopReason": "completed"})


def main(fifo: str | None = None) -> None:
    timetable, poll = Timetable(), select.epoll()
    channels = {0: Channel(1, timetable)}
    poll.register(0, select.EPOLLIN)
    arrivals = os.open(fifo, os.O_RDWR) if fifo else None
    if arrivals is not None:
        poll.register(arrivals, select.EPOLLIN)
    while 0 in channels:
        select.select([poll], [], [], timetable.run())  # epoll itself rounds a wait up to a millisecond
        for ready, _ in poll.poll(0):
            chunk = os.read(ready, READ_BYTES)
            if ready == arrivals:
                for pid in map(int, chunk.split()):
                    output = os.open(f"/proc/{pid}/fd/1", os.O_WRONLY)
                    source = os.open(f"/proc/{pid}/fd/0", os.O_RDONLY | os.O_NONBLOCK)
                    channels[source] = Channel(output, timetable)
                    poll.register(source, select.EPOLLIN)
            elif chunk:
                channels[ready].feed(chunk)
            else:
                poll.unregister(ready)
                del channels[ready]


if __name__ == "__main__":
    main(*sys.argv[1:])
