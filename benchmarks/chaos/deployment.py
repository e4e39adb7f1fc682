"""The processes under test: one gateway on SQLite, or several on PostgreSQL behind nginx."""

import asyncio
import contextlib
import signal
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from benchmarks.chaos.broken import prepare_gateway
from benchmarks.chaos.disk import discard_unsynced
from benchmarks.chaos.ledger import Ledger
from benchmarks.chaos.model import MCP_SERVER
from tests.support.gateway import KEY, Gateway, provider_config
from tests.support.link import Link
from tests.support.nginx import nginx
from tests.support.postgres import Postgres

LIMITS = {
    "claim_grace": 3,
    "lease": 4,
    "tool_timeout": 90,
    "permission_timeout": 90,
    "drain_timeout": 1,
    "rpc_timeout": 6,
}
BROKEN_LIMITS = {"tool_timeout": 5, "permission_timeout": 5}
"""A broken gateway may lose an answer, and the turn then waits for these."""
OUTAGE = 1.5 * LIMITS["lease"]
"""Long enough for a node to lose its sessions."""
PARTITION = 2 * LIMITS["lease"]
"""Long enough for the nodes to give up on each other."""
ORPHAN_AFTER = 10
"""Seconds for which a process may outlive its gateway."""


class Deployment(contextlib.AsyncExitStack):
    def __init__(self, ledger: Ledger) -> None:
        super().__init__()
        self.nodes: list[Any] = []
        self._ledger = ledger
        self._peer_links: list[Link] = []
        self._database_links: dict[Any, Link] = {}
        self._outage: asyncio.Task[None] | None = None
        """One at a time lasts while other kills go on."""
        self._out: Any = None
        self._orphan_checks: list[asyncio.Task[None]] = []

    async def start(
        self,
        folder: Path,
        provider: Any,
        mcp_url: str,
        count: int,
        broken: str | None,
        limits: Mapping[str, float],
    ) -> None:
        limits = {**LIMITS, **(BROKEN_LIMITS if broken else {}), **limits}
        config = provider_config(provider) | {"auth": {"api_keys": [KEY]}, "limits": limits}
        config |= {"mcp": {MCP_SERVER: {"url": mcp_url}}, "agents": {"default": {"mcp": [MCP_SERVER]}}}
        nodes: list[Any] = [Gateway(folder / f"node-{n}", dict(config)) for n in range(count)]
        if count > 1:
            self._postgres = self.enter_context(Postgres(autovacuum=True))
            self._link(nodes, self._postgres.new_database())
        self.push_async_callback(self._stop)
        for node in nodes:
            node.forks, node.prepare = True, partial(prepare_gateway, node.data_dir, broken)
            self.nodes.append(node)
            await asyncio.to_thread(node.start)
        front = self.enter_context(nginx([node.port for node in self.nodes])) if count > 1 else self.nodes[0]
        self.url: str = front.url

    def _link(self, nodes: list[Any], url: str) -> None:
        """Each node reaches the database, and is reached by the others, through a link that can be frozen."""
        port = self._postgres.port
        for node in nodes:
            self._peer_links.append(peers := self.enter_context(Link(node.port)))
            database = self._database_links[node] = self.enter_context(Link(port))
            node.config["node_url"] = f"http://127.0.0.1:{peers.port}"
            node.config["database_url"] = url.replace(f":{port}/", f":{database.port}/")

    def sound_nodes(self) -> list[Any]:
        return [node for node in self.nodes if node is not self._out]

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

    async def cut_power(self, node: Any) -> None:
        await self._end(node, signal.SIGKILL)
        self._ledger.pages_discarded += discard_unsynced(node.data_dir)
        await asyncio.to_thread(node.start)

    def freeze(self, node: Any) -> None:
        """Stop a node until it has lost its sessions, and let it go on as if it had not."""
        send = node.process.send_signal
        self._begin_outage(lambda out: send(signal.SIGSTOP if out else signal.SIGCONT), OUTAGE, node)

    def isolate(self, node: Any) -> None:
        """Cut a node off from the database, while clients and the other nodes still reach it."""
        self._begin_outage(partial(_set_frozen, [self._database_links[node]]), OUTAGE, node)

    def partition(self) -> None:
        """Cut the nodes off from each other, while each keeps its lease."""
        self._begin_outage(partial(_set_frozen, self._peer_links), PARTITION, None)

    async def recovered(self) -> None:
        if self._outage:
            await self._outage

    async def check_orphans(self) -> None:
        """Wait until the children of each gateway that has ended are gone, or are noted as orphans."""
        await asyncio.gather(*self._orphan_checks)

    def _begin_outage(self, switch: Callable[[bool], None], seconds: float, node: Any) -> None:
        async def end() -> None:
            await asyncio.sleep(seconds)
            switch(False)
            self._out = None

        switch(True)
        self._out, self._outage = node, asyncio.create_task(end())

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
        await self.recovered()
        await asyncio.gather(*(self._end(node, signal.SIGTERM) for node in self.nodes))
        await self.check_orphans()
        for node in self.nodes:
            self._ledger.surprises += [line for line in node.log.splitlines() if "Traceback" in line]


def _set_frozen(links: list[Link], frozen: bool) -> None:
    for link in links:
        link.frozen = frozen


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
