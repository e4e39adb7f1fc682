"""The kills: which, in what order, and when. They are spread over the turns, however fast those go."""

import asyncio
import contextlib
import itertools
import random
import signal

import psutil

from benchmarks.chaos.deployment import Deployment
from benchmarks.chaos.ledger import Ledger
from benchmarks.chaos.lines import SocketLine
from benchmarks.chaos.tab import Tab
from tests.support.waiting import until

_COMMON = ("gateway", "reload", "runtime", "sockets")
KINDS = (*_COMMON, "deploy", "hang", *_COMMON, "runtime", "sockets")
"""Dealt in this order and then shuffled, so a short run has every kind too."""
CLUSTER_KINDS = (*KINDS[:6], "freeze", "database", *_COMMON * 4)
TABS_HIT = 0.2
LONGEST_DELAY = 0.3


class Havoc:
    def __init__(
        self, deployment: Deployment, tabs: list[Tab], ledger: Ledger, chance: random.Random
    ) -> None:
        self._deployment = deployment
        self._tabs = tabs
        self._ledger = ledger
        self._chance = chance

    def deal(self, count: int) -> list[str]:
        kinds = CLUSTER_KINDS if len(self._deployment.nodes) > 1 else KINDS
        dealt = list(itertools.islice(itertools.cycle(kinds), count))
        self._chance.shuffle(dealt)
        return dealt

    async def strike(self, kind: str) -> None:
        deployment, chance = self._deployment, self._chance
        await asyncio.sleep(chance.uniform(0, LONGEST_DELAY))
        self._ledger.kills[kind] += 1
        self._ledger.turns_hit += self._ledger.turns_under_way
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
                await deployment.restart(chance.choice(deployment.nodes), signal.SIGKILL)
            case "deploy":
                for node in deployment.nodes:
                    await deployment.restart(node, signal.SIGTERM)
            case "freeze":
                await deployment.freeze(chance.choice(deployment.nodes))
            case "database":
                await deployment.crash_database()

    def _some(self, tabs: list[Tab]) -> list[Tab]:
        return self._chance.sample(tabs, max(round(len(tabs) * TABS_HIT), 1))
