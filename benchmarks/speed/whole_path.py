"""From a model server to the client: the gateway, and the frameworks that a user might pick instead."""

import asyncio
import sys
import time
from array import array
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

import aiohttp
import psutil

from benchmarks.speed.figures import Figures, cpu_seconds, percentiles, token_delays
from benchmarks.speed.pacing import STAMP
from benchmarks.speed.relaying import RATE, start_offset
from benchmarks.speed.relays import running
from benchmarks.speed.serving import gateway_with_model, model_server
from tests.support.node import node_modules
from tests.support.ports import free_port

AI_SDK = Path(__file__).parent / "ai_sdk"
WARM_UP_SHARE = 0.25
"""Shorter turns come first and are not timed, so that code is loaded and compiled, and connections made."""


class Client(Protocol):
    delays: "array[int]"
    first_token_at: int

    def turn(self, text: str) -> Awaitable[None]: ...


class Server(NamedTuple):
    process: psutil.Process
    open: Callable[[int], Awaitable[Sequence[Client]]]
    """That many new conversations."""


class ChatClient:
    """Posts a message as the AI SDK's `useChat` does, and reads the event stream that answers it."""

    def __init__(self, http: aiohttp.ClientSession, url: str, token: str = "none") -> None:
        self.delays = array("q")
        self.first_token_at = 0
        self._post = partial(http.post, url, headers={"Authorization": f"Bearer {token}"})

    async def turn(self, text: str) -> None:
        message = {"id": "question", "role": "user", "parts": [{"type": "text", "text": text}]}
        body, rest = {"id": "chat", "trigger": "submit-message", "messages": [message]}, b""
        async with self._post(json=body, raise_for_status=True) as response:
            async for chunk in response.content.iter_any():
                now = time.monotonic_ns()
                events, _, rest = (rest + chunk).rpartition(b"\n\n")
                if stamps := STAMP.findall(events):
                    self.delays.extend([now - int(due) for due in stamps])
                    self.first_token_at = self.first_token_at or now


def _http() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))


@asynccontextmanager
async def _turngate_socket() -> AsyncIterator[Server]:
    async with gateway_with_model() as gateway:
        yield Server(gateway.process, gateway.open)


@asynccontextmanager
async def _turngate_chat() -> AsyncIterator[Server]:
    async with gateway_with_model() as gateway, _http() as http:

        async def connect() -> Client:
            session_id, token = await gateway.new_session()
            return ChatClient(http, f"http://127.0.0.1:{gateway.port}/v1/sessions/{session_id}/chat", token)

        async def open_chats(count: int) -> list[Client]:
            return [await connect() for _ in range(count)]

        yield Server(gateway.process, open_chats)


@asynccontextmanager
async def _framework(*command: str) -> AsyncIterator[Server]:
    port = free_port()
    async with (
        model_server() as provider,
        running([*command, str(port), provider["base_url"]], port) as pid,
        _http() as http,
    ):

        async def open_chats(count: int) -> list[Client]:
            return [ChatClient(http, f"http://127.0.0.1:{port}/chat") for _ in range(count)]

        yield Server(psutil.Process(pid), open_chats)


def _ai_sdk() -> AbstractAsyncContextManager[Server]:
    node_modules(AI_SDK)
    return _framework("node", str(AI_SDK / "server.js"))


SERVERS: dict[str, Callable[[], AbstractAsyncContextManager[Server]]] = {
    "Turngate": _turngate_socket,
    "Turngate chat": _turngate_chat,
    "AI SDK": _ai_sdk,
    "Pydantic AI": partial(_framework, sys.executable, "-m", "benchmarks.speed.pydantic_ai_app"),
}


async def whole_path(name: str, turns: int, tokens: int) -> Figures:
    """The model server answers at once, so all of the wait for a first token is added by what is between."""
    async with SERVERS[name]() as server:
        await _stream(await server.open(turns), min(RATE, 1 + int(tokens * WARM_UP_SHARE)))
        clients = await server.open(turns)
        children = server.process.children(recursive=True)
        own, theirs = cpu_seconds(server.process), cpu_seconds(*children)
        waits = await _stream(clients, tokens)
        children = server.process.children(recursive=True)
        own, theirs = cpu_seconds(server.process) - own, cpu_seconds(*children) - theirs
        scale = 1e6 / (turns * tokens)
        cpu = {"CPU µs": (own + theirs) * scale, "of which runtimes": theirs * scale}
        return cpu | token_delays(clients, tokens) | percentiles(waits, "first token ")


async def _stream(clients: Sequence[Client], tokens: int) -> list[int]:
    """A turn for each client, begun evenly over a second. Returns the nanoseconds to each first token."""

    async def turn(number: int, client: Client) -> int:
        await asyncio.sleep(start_offset(number, len(clients)) / 1e9)
        began = time.monotonic_ns()
        await client.turn(f"pace {tokens} {RATE}")
        return client.first_token_at - began

    return await asyncio.gather(*(turn(number, client) for number, client in enumerate(clients)))
