"""The processes under test: one gateway on SQLite, or several on PostgreSQL behind nginx."""

import asyncio
import contextlib
import signal
import sys
import time
from pathlib import Path
from typing import Any

import psutil

from benchmarks.chaos.ledger import Ledger
from benchmarks.chaos.model import MCP_SERVER
from tests.support.gateway import KEY, Gateway, provider_config
from tests.support.nginx import nginx
from tests.support.ports import free_port
from tests.support.postgres import Postgres

LIMITS = {
    "claim_grace": 3,
    "lease": 4,
    "tool_timeout": 90,
    "permission_timeout": 90,
    "drain_timeout": 5,
    "rpc_timeout": 6,
}
FREEZE = 1.5 * LIMITS["lease"]
ORPHAN_AFTER = 10
"""Seconds for which a process may outlive its gateway."""

_ROOT = Path(__file__).parents[2]


class Deployment(contextlib.AsyncExitStack):
    def __init__(self, ledger: Ledger) -> None:
        super().__init__()
        self.nodes: list[Any] = []
        self._ledger = ledger
        self._orphan_checks: list[asyncio.Task[None]] = []

    async def start(self, folder: Path, provider: Any, mcp_url: str, count: int, broken: str | None) -> None:
        config = provider_config(provider) | {"auth": {"api_keys": [KEY]}, "limits": LIMITS}
        config |= {"mcp": {MCP_SERVER: {"url": mcp_url}}, "agents": {"default": {"mcp": [MCP_SERVER]}}}
        command = [sys.executable, "-m", "benchmarks.chaos.broken", broken] if broken else None
        if count > 1:
            self._postgres = self.enter_context(Postgres())
            config["database_url"] = self._postgres.new_database()
        self.push_async_callback(self._stop)
        for number in range(count):
            port = free_port()
            own = config | {"node_url": f"http://127.0.0.1:{port}"}
            env = {"PYTHONPATH": str(_ROOT)} if broken else {}
            self.nodes.append(Gateway(folder / f"node-{number}", own, port=port, command=command, env=env))
            await asyncio.to_thread(self.nodes[-1].start)
        front = self.enter_context(nginx([node.port for node in self.nodes])) if count > 1 else self.nodes[0]
        self.url: str = front.url

    def runtimes(self) -> list[psutil.Process]:
        found = []
        for child in (child for node in self.nodes for child in _children(node)):
            with contextlib.suppress(psutil.Error):
                if any("runtime" in argument for argument in child.cmdline()[1:]):
                    found.append(child)
        return found

    async def restart(self, node: Any, number: signal.Signals) -> None:
        await self._end(node, number)
        await asyncio.to_thread(node.start)

    async def freeze(self, node: Any) -> None:
        """Stop a node until it has lost its sessions, and let it go on as if it had not."""
        node.process.send_signal(signal.SIGSTOP)
        await asyncio.sleep(FREEZE)
        node.process.send_signal(signal.SIGCONT)

    async def crash_database(self) -> None:
        await asyncio.to_thread(self._postgres.stop, "immediate")
        await asyncio.to_thread(self._postgres.start)

    async def _end(self, node: Any, number: signal.Signals) -> None:
        if node.process.poll() is not None:
            self._ledger.surprises.append(f"{node.folder.name} exited by itself: {node.process.returncode}")
            return
        node.process.send_signal(signal.SIGSTOP)  # so that it starts no child while they are listed
        children = _children(node)
        if number == signal.SIGKILL:
            node.kill()
        elif status := await asyncio.to_thread(node.stop):
            self._ledger.surprises.append(f"{node.folder.name} exited with {status} on SIGTERM")
        self._orphan_checks.append(asyncio.create_task(self._see_off(children)))

    async def _see_off(self, children: list[psutil.Process]) -> None:
        deadline = time.monotonic() + ORPHAN_AFTER
        while (children := list(filter(_lives, children))) and time.monotonic() < deadline:
            await asyncio.sleep(0.1)
        for child in children:
            with contextlib.suppress(psutil.Error):
                self._ledger.orphans.append(" ".join(child.cmdline()))
                child.kill()

    async def _stop(self) -> None:
        await asyncio.gather(*(self._end(node, signal.SIGTERM) for node in self.nodes))
        await asyncio.gather(*self._orphan_checks)
        for node in self.nodes:
            self._ledger.surprises += [line for line in node.log.splitlines() if "Traceback" in line]


def _children(node: Any) -> list[psutil.Process]:
    try:
        return psutil.Process(node.process.pid).children(recursive=True)
    except psutil.Error:
        return []


def _lives(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
