"""One run: start the deployment, play the turns through the kills, let the tabs catch up, and judge."""

import asyncio
import contextlib
import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from benchmarks.chaos.deployment import Deployment
from benchmarks.chaos.havoc import Havoc
from benchmarks.chaos.ledger import Json, Ledger, View
from benchmarks.chaos.lines import HEADERS, HttpLine, Line, RefusedError, SocketLine, insist
from benchmarks.chaos.model import DELEGATE, TOOLS, Model
from benchmarks.chaos.tab import Tab
from benchmarks.chaos.verdict import Verdict, judge
from tests.support.mcp_server import HttpMcpServer, recorded
from tests.support.provider import Provider

INTERRUPTED_SHARE = 0.05
LONGEST_INTERRUPT_DELAY = 2.0
TURNS_PER_RESET = 5
"""A longer conversation would only make each kill take longer."""
CATCH_UP = 30
POLL = 0.05


@dataclass(frozen=True)
class Plan:
    turns: int = 1000
    """How many must reach a tool call. Those cut off earlier come on top."""
    sessions: int = 50
    kills: int = 120
    kinds: Sequence[str] = ()
    """The only ones to cause, if not all."""
    subagents: int = 15
    """The percentage of turns that dispatch one."""
    nodes: int = 1
    seed: int = 1
    broken: str | None = None
    time_limit: float = 1800


async def run(plan: Plan, folder: Path) -> Verdict:
    ledger = Ledger()
    with Provider(Model(ledger), record=False) as provider, HttpMcpServer(folder / "mcp-calls") as mcp:
        async with Deployment(ledger) as deployment, _http() as http, contextlib.AsyncExitStack() as stack:
            await deployment.start(folder, provider, mcp.url, plan.nodes, plan.broken)
            sessions = {}
            for number in range(plan.sessions):
                session_id = (
                    await deployment.nodes[number % plan.nodes].create(tools=TOOLS, subagents=True)
                )["id"]
                url = f"{deployment.url}/v1/sessions/{session_id}"
                second: Line = HttpLine(url, http) if number % 2 else SocketLine(url, batch=False)
                chance = random.Random(f"{plan.seed} {number}")
                lines = (SocketLine(url, batch=True), second)
                sessions[session_id] = [Tab(session_id, line, ledger, chance) for line in lines]
                for tab in sessions[session_id]:
                    stack.push_async_callback(tab.close)
            await _Play(plan, ledger).run(deployment, list(sessions.values()))
            logs = {name: await _final_log(deployment, name, tabs) for name, tabs in sessions.items()}
    for call in recorded(mcp.record):
        if call.get("tool") == "pay":
            ledger.actuator_ran(call["args"])
            ledger.mcp_runs += 1
    return judge(ledger, logs, provider.violations)


class _Play:
    def __init__(self, plan: Plan, ledger: Ledger) -> None:
        self._plan = plan
        self._ledger = ledger
        self._struck = 0

    async def run(self, deployment: Deployment, sessions: list[list[Tab]]) -> None:
        plan, tabs = self._plan, list(itertools.chain(*sessions))
        havoc = Havoc(deployment, tabs, self._ledger, random.Random(plan.seed))
        users = [asyncio.create_task(self._converse(number, own)) for number, own in enumerate(sessions)]
        deadline = asyncio.get_running_loop().time() + plan.time_limit
        try:
            for kind in havoc.deal(plan.kills, plan.kinds):
                async with asyncio.timeout_at(deadline):
                    while len(self._ledger.turns_with_calls) < self._due(self._struck + 1):
                        await asyncio.sleep(POLL)
                await havoc.strike(kind)
                self._struck += 1
            async with asyncio.timeout_at(deadline):
                await deployment.recovered()
                await asyncio.gather(*users)
        except TimeoutError:
            self._ledger.surprises.append(f"the run was cut off after {plan.time_limit:g} seconds")
        finally:
            for user in users:
                user.cancel()

    def _due(self, kill: int) -> float:
        return kill * self._plan.turns / (self._plan.kills + 1)

    async def _converse(self, session: int, tabs: list[Tab]) -> None:
        """Play turns until there have been enough, without running far ahead of the kills."""
        plan, played = self._plan, self._ledger.turns_with_calls
        numbers = itertools.count(1)
        while len(played) < plan.turns or self._struck < plan.kills:
            if len(played) > self._due(self._struck + 1) + plan.sessions:
                await asyncio.sleep(POLL)
            else:
                prompt = f"seed {plan.seed}, session {session}, turn {(number := next(numbers))}"
                delegates = random.Random(f"subagent {prompt}").randrange(100) < plan.subagents
                await self._turn(prompt + DELEGATE * delegates, tabs, reset=number % TURNS_PER_RESET == 0)

    async def _turn(self, prompt: str, tabs: list[Tab], *, reset: bool) -> None:
        """The prompt is sent again after every fault. Its idempotency key must make that one turn."""
        chance = random.Random(f"user {prompt}")
        line, params = chance.choice(tabs).line, {"input": prompt, "idempotencyKey": prompt}
        self._ledger.inputs[prompt] = None
        try:
            if chance.random() < INTERRUPTED_SHARE:
                turn = await insist(line, "turn/start", params)
                await asyncio.sleep(chance.uniform(0, LONGEST_INTERRUPT_DELAY))
                await insist(chance.choice(tabs).line, "turn/interrupt", {"turnId": turn["turnId"]})
            self._ledger.inputs[prompt] = (await insist(line, "turn/start", params | {"wait": True}))[
                "turnId"
            ]
            if reset:
                await insist(line, "session/reset", {})
        except RefusedError as error:
            self._ledger.surprises.append(f"{prompt}: {error}")
            await asyncio.sleep(LONGEST_INTERRUPT_DELAY)


async def _final_log(deployment: Deployment, session_id: str, tabs: list[Tab]) -> list[Json]:
    log: list[Json] = await deployment.nodes[0].events(session_id)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(CATCH_UP):
            while any(tab.view.cursor != View(session_id, 0, log).cursor for tab in tabs):
                await asyncio.sleep(POLL)
    for tab in tabs:
        await tab.close()
    return log


def _http() -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(limit=0)
    return aiohttp.ClientSession(headers=HEADERS, connector=connector, timeout=aiohttp.ClientTimeout())
