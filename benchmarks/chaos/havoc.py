"""The kills: which, in what order, and when. They are spread over the turns, however fast those go."""

import asyncio
import contextlib
import itertools
import random
import signal
from collections.abc import Sequence

import psutil

from benchmarks.chaos.deployment import Deployment
from benchmarks.chaos.ledger import Ledger
from benchmarks.chaos.lines import SocketLine
from benchmarks.chaos.model import Model
from benchmarks.chaos.tab import Tab
from tests.support.waiting import until

_COMMON = {"gateway": 16, "reload": 16, "runtime": 32, "sockets": 24, "deploy": 1, "hang": 1}
KINDS = _COMMON | {"deploy": 3, "power": 8}
"""How many of each there are in a hundred. Those that take seconds are rare."""
CLUSTER_KINDS = _COMMON | {"sockets": 29, "freeze": 1, "database": 1, "partition": 1, "isolate": 2}
TABS_HIT = 0.2
AIM_TIMEOUT = 3.0
DELAY = (0.05, 0.25)
"""From the start of a model request, whose answer streams for about twice as long."""
POLL = 0.01


class Havoc:
    def __init__(
        self, deployment: Deployment, tabs: list[Tab], model: Model, ledger: Ledger, chance: random.Random
    ) -> None:
        self._deployment = deployment
        self._tabs = tabs
        self._model = model
        self._ledger = ledger
        self._chance = chance

    def deal(self, count: int, only: Sequence[str]) -> list[str]:
        """One of each kind comes first, so a short run has them all too. Then they are shuffled."""
        shares = CLUSTER_KINDS if len(self._deployment.nodes) > 1 else KINDS
        rest = [kind for kind, share in shares.items() for _ in range(share - 1)]
        self._chance.shuffle(rest)
        dealt = list(itertools.islice(itertools.cycle(only or [*shares, *rest]), count))
        self._chance.shuffle(dealt)
        return dealt

    async def strike(self, kind: str) -> None:
        if kind in ("deploy", "database", "freeze", "partition", "isolate"):
            await self._deployment.recovered()
        with self._model.holding_next_answer():
            if kind not in ("sockets", "reload"):
                await self._aim()
            await self._cause(kind)

    async def _cause(self, kind: str) -> None:
        deployment, chance = self._deployment, self._chance
        self._ledger.kills[kind] += 1
        self._ledger.turns_hit += self._ledger.turns_under_way
        node = chance.choice(deployment.sound_nodes())
        match kind:
            case "sockets":
                for tab in self._some(self._tabs):
                    tab.cut()
            case "reload":  # a claim made over REST would hold its turn until `tool_timeout`
                for tab in self._some([tab for tab in self._tabs if isinstance(tab.line, SocketLine)]):
                    await tab.reload()
            case "runtime" | "hang":
                number = signal.SIGSTOP if kind == "hang" else signal.SIGKILL
                with contextlib.suppress(psutil.NoSuchProcess):
                    chance.choice(await until(deployment.runtimes)).send_signal(number)
            case "gateway":
                await deployment.restart(node, signal.SIGKILL)
            case "power":
                await deployment.cut_power(node)
            case "deploy":
                for node in deployment.nodes:
                    await deployment.restart(node, signal.SIGTERM)
            case "freeze":
                deployment.freeze(node)
            case "partition":
                deployment.partition()
            case "isolate":
                deployment.isolate(node)
            case "database":
                await deployment.crash_database()

    async def _aim(self) -> None:
        """Wait until an answer is streaming, which shows that turns have got going since the last kill."""
        before = self._ledger.model_requests
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(AIM_TIMEOUT):
                while self._ledger.model_requests == before:
                    await asyncio.sleep(POLL)
        await asyncio.sleep(self._chance.uniform(*DELAY))

    def _some(self, tabs: list[Tab]) -> list[Tab]:
        return self._chance.sample(tabs, max(round(len(tabs) * TABS_HIT), 1))
