"""Ways in which one user can keep a gateway as busy as their quotas allow.

As a program, it prepares one of them, prints a line, keeps it up for some seconds, and prints its counts.
"""

import asyncio
import base64
import contextlib
import os
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import aiohttp
import uvloop
from msgspec.json import decode, encode

from benchmarks.speed.tab import Tab
from tests.support.files import PNG

RUNNING_TURNS, SOCKETS = 8, 64
MB = 1_000_000
PAUSE_AFTER_REFUSAL = 0.05
FAST_ANSWER = "pace 5000 2500"
LONG_ANSWER = "pace 5000 100000"
SLOW_PATTERN = "(?:[a-z ]{0,100}){0,500}!"

Loops = list[Callable[[], Awaitable[object]]]
"""Each is repeated until the time is up, all of them at once."""


class User:
    def __init__(self, http: aiohttp.ClientSession, port: int, token: str, model: str) -> None:
        self.model = model
        self.counts = {"noisy requests": 0, "of which refused": 0}
        self._http, self._port, self._token = http, port, token

    async def call(self, method: str, path: str, body: Any = None, *, bad: bool = False) -> bytes:
        """The reply, or nothing if a limit refused it. Any other failure is an error, unless it is `bad`."""
        url, data = f"http://127.0.0.1:{self._port}/v1/sessions{path}", body
        if isinstance(body, dict):
            data = encode(body)
        headers = {"Authorization": f"Bearer {self._token}"}
        async with self._http.request(method, url, data=data, headers=headers) as response:
            reply = await response.read()
        self.counts["noisy requests"] += 1
        if response.ok:
            return reply
        if response.status not in ((413, 422, 429) if bad else (429, 503)):
            raise RuntimeError(f"{method} {path}: {reply[:500]!r}")
        self.counts["of which refused"] += 1
        await asyncio.sleep(PAUSE_AFTER_REFUSAL)
        return b""

    async def create(self, parameters: Any = None) -> str:
        body = {"model": self.model, "tools": [{"name": "click", "parameters": parameters}]}
        while not (reply := await self.call("POST", "", body)):
            pass
        return str(decode(reply)["id"])

    async def turn(self, session_id: str, content: Any) -> None:
        await self.call("POST", f"/{session_id}/turns", {"input": content, "wait": True})

    async def attach(self, session_id: str, query: str = "") -> Tab:
        path = f"/v1/sessions/{session_id}/ws?{query}"
        return await Tab.connect(self._port, path, session_id, self._token, greeting="session/attached")


def image_input(size: int) -> list[Any]:
    url = "data:image/png;base64," + base64.b64encode(PNG + os.urandom(size)).decode()
    return [{"type": "text", "text": "pace 1 1"}, {"type": "image_url", "image_url": {"url": url}}]


def large_enum() -> Any:
    return {"type": "object", "properties": {"a": {"enum": [{"a": number} for number in range(60_000)]}}}


async def every_turn(user: User, script: str) -> Loops:
    sessions = [await user.create() for _ in range(RUNNING_TURNS)]
    for session_id in sessions:
        await user.attach(session_id)
    return [partial(user.turn, session_id, script) for session_id in sessions]


async def requests(user: User) -> Loops:
    """A minute's allowance of requests and turns at once."""

    async def begin() -> None:
        if reply := await user.call("POST", "", {"model": user.model}):
            await user.turn(decode(reply)["id"], "pace 1 1")

    return [begin, partial(user.call, "GET", "")] * 100


async def answers(user: User) -> Loops:
    """Every turn that the user may run, from a model that writes as fast as it is read."""
    return await every_turn(user, LONG_ANSWER)


async def inputs(user: User) -> Loops:
    text = "pace 1 1 " + "wörds\n" * (15 * MB // 8)

    async def send() -> None:
        await user.turn(await user.create(), text)

    return [send] * 4


async def titles(user: User) -> Loops:
    """Bodies of 16 MB that must be repaired or searched before they can be refused."""
    fillings = (b"\\ud800" * (16 * MB // 6), b"\xff" * 16 * MB, b'\\"\\\\' * 4 * MB)
    bodies = [*(b'{"title":"%b"}' % text for text in fillings), encode({"title": [{}] * 120_000})]
    return [partial(user.call, "PATCH", f"/{await user.create()}", body, bad=True) for body in bodies]


async def images(user: User) -> Loops:
    """Turns in a session with 30 images of 3 MB, and in forks of it, which a runtime must load."""
    session_id = await user.create()
    for _ in range(30):
        await user.turn(session_id, image_input(3 * MB))

    async def go_on() -> None:
        await user.turn(session_id, "pace 1 1")
        if fork := await user.call("POST", f"/{session_id}/fork"):
            await user.turn(decode(fork)["id"], "pace 1 1")
            await user.call("POST", f"/{decode(fork)['id']}/reset")

    return [go_on]


async def schemas(user: User) -> Loops:
    """Sessions with the largest tools, a call that is checked against them, and reads of them."""
    schema = large_enum()
    patterned = {"type": "object", "properties": {"text": {"type": "string", "pattern": SLOW_PATTERN}}}
    first = await user.create(schema)

    async def use(parameters: Any) -> None:
        session_id = await user.create(parameters)
        tab = await user.attach(session_id)
        await user.turn(session_id, "calls 1 5000")
        tab.close()

    reads = [partial(user.call, "GET", path) for path in ("", f"/{first}", f"/{first}/tools")]
    return [*[partial(use, schema)] * 3, partial(use, patterned), *reads * 2]


async def calls(user: User) -> Loops:
    """In every turn that the user may run, a round of 100 parallel calls, each with 20 kB of arguments."""
    return await every_turn(user, "calls 100 20000")


async def sockets(user: User) -> Loops:
    """Every socket that the user may open, on one fast answer. Half of them keep replaying the log."""
    session_id = await user.create()
    await user.turn(session_id, LONG_ANSWER)
    for _ in range(SOCKETS // 2):
        await user.attach(session_id)

    async def replay() -> None:
        with contextlib.suppress(ConnectionError):
            tab = await user.attach(session_id, "after=0")
            await asyncio.sleep(1)
            tab.close()
        await asyncio.sleep(PAUSE_AFTER_REFUSAL)

    return [partial(user.turn, session_id, FAST_ANSWER), *[replay] * (SOCKETS // 2)]


async def reads(user: User) -> Loops:
    """Reads and forks of a session with long answers, and of one with large inputs."""
    long, large = await user.create(), await user.create()
    for _ in range(10):
        await user.turn(long, LONG_ANSWER)
    for _ in range(3):
        await user.turn(large, "pace 1 1 " + "word " * MB)
    paths = ("messages", "events?limit=1000")
    loops: Loops = [partial(user.call, "GET", f"/{each}/{path}") for each in (long, large) for path in paths]
    return [*loops * 4, *(partial(user.call, "POST", f"/{each}/fork") for each in (long, large))]


NOISES = {
    noise.__name__: noise
    for noise in (requests, answers, inputs, titles, images, schemas, calls, sockets, reads)
}


async def main(noise: str, port: int, token: str, seconds: float) -> None:
    async def repeat(work: Callable[[], Awaitable[object]]) -> None:
        while True:
            await work()

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        user = User(http, port, token, "other/paced")
        loops = await NOISES[noise](user)
        user.counts = dict.fromkeys(user.counts, 0)
        print("ready", flush=True)
        # Work may never end: a turn waits for the answers that `requests_per_minute` has refused.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await asyncio.gather(*map(repeat, loops))
        print(encode(user.counts).decode(), flush=True)


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1], int(sys.argv[2]), sys.argv[3], float(sys.argv[4])))
