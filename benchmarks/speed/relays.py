"""The three relays, each started afresh for a measurement and stopped after it."""

import asyncio
import os
import socket
import subprocess
import sys
import tempfile
import uuid
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import aiohttp
import psutil

from benchmarks.speed.tab import Tab
from tests.support.gateway import KEY, Gateway
from tests.support.ports import free_port
from tests.support.waiting import until

ROOT = Path(__file__).resolve().parents[2]
EMITTER = [sys.executable, "-m", "benchmarks.speed.emitter"]
SESSIONS_PER_USER = 8

# Out of reach rather than off, so that the gateway still does the counting.
_LIMITS = dict.fromkeys(("turns_per_minute", "requests_per_minute", "sessions_per_user"), 10**9)
_LIMITS["tokens_per_day"] = 0


class Relay(ABC):
    def __init__(self, pid: int, port: int) -> None:
        self.process = psutil.Process(pid)
        self.port = port
        self.tabs: list[Tab] = []
        self.tab_type = Tab

    @abstractmethod
    async def _connect(self) -> Tab: ...

    async def open(self, count: int) -> list[Tab]:
        """That many new sessions, with a socket on each."""
        for _ in range(count):
            self.tabs.append(await self._connect())
        return self.tabs[-count:]

    def close_tabs(self) -> None:
        while self.tabs:
            self.tabs.pop().close()


class Plain(Relay):
    async def _connect(self) -> Tab:
        session_id = str(uuid.uuid4())
        return await self.tab_type.connect(self.port, f"/{session_id}", session_id)


class Turngate(Relay):
    """`turngate serve` on SQLite, used with users' tokens."""

    def __init__(self, gateway: Gateway, http: aiohttp.ClientSession) -> None:
        assert gateway.process
        super().__init__(gateway.process.pid, gateway.port)
        self.gateway = gateway
        self._http = http
        self._token = ""
        self._sessions = 0

    async def call(self, method: str, path: str, body: Any = None, token: str = KEY) -> Any:
        url, headers = f"http://127.0.0.1:{self.port}{path}", {"Authorization": f"Bearer {token}"}
        async with self._http.request(method, url, json=body, headers=headers) as response:
            if not response.ok:
                raise RuntimeError(f"{method} {path}: {await response.text()}")
            return await response.json(content_type=None)

    async def token(self, user: str) -> str:
        return str((await self.call("POST", "/v1/tokens", {"user": user, "expiresIn": 3600}))["token"])

    async def create(self, token: str) -> str:
        return str((await self.call("POST", "/v1/sessions", {"tools": [{"name": "click"}]}, token))["id"])

    async def attach(self, session_id: str, token: str) -> Tab:
        path = f"/v1/sessions/{session_id}/ws?batch=1"
        return await self.tab_type.connect(self.port, path, session_id, token, greeting="session/attached")

    async def new_session(self) -> tuple[str, str]:
        """Its id, and its user's token."""
        if self._sessions % SESSIONS_PER_USER == 0:
            self._token = await self.token(f"user-{self._sessions}")
        self._sessions += 1
        return await self.create(self._token), self._token

    async def _connect(self) -> Tab:
        return await self.attach(*await self.new_session())


@asynccontextmanager
async def gateway_with(config: dict[str, Any]) -> AsyncIterator[Turngate]:
    config = {**config, "auth": {"api_keys": [KEY]}, "limits": _LIMITS | config.get("limits", {})}
    with tempfile.TemporaryDirectory() as folder, Gateway(folder, config) as gateway:
        async with aiohttp.ClientSession() as http:
            relay = Turngate(gateway, http)
            try:
                yield relay
            finally:
                relay.close_tabs()
                await asyncio.sleep(0)


def turngate() -> AbstractAsyncContextManager[Relay]:
    command = ["env", f"PYTHONPATH={ROOT}", *EMITTER]
    return gateway_with({"runtimes": {"default": {"command": command, "max_processes": 1}}})


def textbook() -> AbstractAsyncContextManager[Relay]:
    port = free_port()
    uvicorn = [sys.executable, "-m", "uvicorn", "benchmarks.speed.textbook:app"]
    return _plain([*uvicorn, "--port", str(port), "--log-level", "critical"], port)


@asynccontextmanager
async def websocketd() -> AsyncIterator[Relay]:
    port = free_port()
    async with AsyncExitStack() as stack:
        fifo = Path(stack.enter_context(tempfile.TemporaryDirectory()), "arrivals")
        os.mkfifo(fifo)
        await stack.enter_async_context(running([*EMITTER, str(fifo)]))
        options = ["--address=127.0.0.1", f"--port={port}", "--loglevel=fatal"]
        lend_pipes = ["sh", "-c", '(echo $$ >"$0"); exec sleep 600', str(fifo)]
        yield await stack.enter_async_context(_plain(["websocketd", *options, *lend_pipes], port))


RELAYS: dict[str, Callable[[], AbstractAsyncContextManager[Relay]]] = {
    "Turngate": turngate,
    "websocketd": websocketd,
    "textbook": textbook,
}


@asynccontextmanager
async def running(command: list[str], port: int | None = None) -> AsyncIterator[int]:
    """The id of a process, once it listens on `port`. It is killed afterwards, with its children."""
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, start_new_session=True) as process:
        try:
            await until(lambda: port is None or _listening(port))
            yield process.pid
        finally:
            os.killpg(process.pid, 9)


@asynccontextmanager
async def _plain(command: list[str], port: int) -> AsyncIterator[Relay]:
    async with running(command, port) as pid:
        relay = Plain(pid, port)
        try:
            yield relay
        finally:
            relay.close_tabs()


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
