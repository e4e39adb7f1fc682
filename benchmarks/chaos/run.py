"""One run: start the deployment, play the turns through the kills, let the tabs catch up, and judge."""

import asyncio
import contextlib
import itertools
import random
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import aiohttp

from benchmarks.chaos.deployment import Deployment
from benchmarks.chaos.havoc import Havoc
from benchmarks.chaos.ledger import Json, Ledger, View
from benchmarks.chaos.lines import HEADERS, RETRY_DELAY, HttpLine, Line, RefusedError, SocketLine, insist
from benchmarks.chaos.model import DELEGATE, TOOLS, Model
from benchmarks.chaos.tab import Tab
from benchmarks.chaos.verdict import Verdict, judge
from tests.support.mcp_server import HttpMcpServer, recorded
from tests.support.provider import Provider
from tests.support.waiting import until

INTERRUPTED_SHARE = 0.05
LONGEST_INTERRUPT_DELAY = 2.0
TURNS_PER_RESET = 5
"""A longer conversation would only make each kill take longer."""
CATCH_UP = 30
MAX_PLAYS = 10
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
    limits: Mapping[str, float] = field(default_factory=dict)
    """More of the gateways' `limits`."""


async def run(plan: Plan, folder: Path, enough: Callable[[Verdict], object] | None = None) -> Verdict:
    """Timing decides what a kill hits, so the plan is played again until the verdict so far is `enough`."""
    ledger = Ledger()
    model = Model(ledger)
    with Provider(model, record=False) as provider, HttpMcpServer(folder / "mcp-calls") as mcp:
        async with Deployment(ledger) as deployment, _http() as http, contextlib.AsyncExitStack() as stack:
            await deployment.start(folder, provider, mcp.url, plan.nodes, plan.broken, plan.limits)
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
            tabs = list(itertools.chain(*sessions.values()))
            havoc = Havoc(deployment, tabs, model, ledger, random.Random(plan.seed))
            play = _Play(plan, ledger, deployment, havoc, list(sessions.values()))
            for _ in range(MAX_PLAYS):
                in_time = await play.run()
                await deployment.check_orphans()
                logs = await _stored_logs(deployment.nodes[0], sessions)
                if not (in_time and enough) or enough(_judge(ledger, logs, mcp, provider)):
                    break
    return _judge(ledger, logs, mcp, provider)


def _judge(ledger: Ledger, logs: dict[str, list[Json]], mcp: Any, provider: Any) -> Verdict:
    for call in [call for call in recorded(mcp.record) if call.get("tool") == "pay"][ledger.mcp_runs :]:
        ledger.actuator_ran(call["args"])
        ledger.mcp_runs += 1
    return judge(ledger, logs, provider.violations)


class _Play:
    def __init__(
        self, plan: Plan, ledger: Ledger, deployment: Deployment, havoc: Havoc, sessions: list[list[Tab]]
    ) -> None:
        self._plan = plan
        self._ledger = ledger
        self._deployment = deployment
        self._sessions = sessions
        self._havoc = havoc
        self._deadline = asyncio.get_running_loop().time() + plan.time_limit
        self._numbers = [itertools.count(1) for _ in sessions]
        self._struck = self._played_before = 0

    async def run(self) -> bool:
        """Play the plan's turns and kills once. Returns whether they ended within the time limit."""
        plan, havoc, deadline = self._plan, self._havoc, self._deadline
        self._struck, self._played_before = 0, len(self._ledger.turns_with_calls)
        users = [asyncio.create_task(self._converse(*each)) for each in enumerate(self._sessions)]
        try:
            for kind in havoc.deal(plan.kills, plan.kinds):
                async with asyncio.timeout_at(deadline):
                    while self._played < self._due(self._struck + 1):
                        await asyncio.sleep(POLL)
                await havoc.strike(kind)
                self._struck += 1
            async with asyncio.timeout_at(deadline):
                await self._deployment.recovered()
                await asyncio.gather(*users)
        except TimeoutError:
            self._ledger.surprises.append(f"the run was cut off after {plan.time_limit:g} seconds")
            return False
        finally:
            for user in users:
                user.cancel()
        return True

    @property
    def _played(self) -> int:
        return len(self._ledger.turns_with_calls) - self._played_before

    def _due(self, kill: int) -> float:
        return kill * self._plan.turns / (self._plan.kills + 1)

    async def _converse(self, session: int, tabs: list[Tab]) -> None:
        """Play turns until there have been enough, without running far ahead of the kills."""
        plan, numbers = self._plan, self._numbers[session]
        while self._played < plan.turns or self._struck < plan.kills:
            if self._played > self._due(self._struck + 1) + plan.sessions:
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


async def _stored_logs(node: Any, sessions: dict[str, list[Tab]]) -> dict[str, list[Json]]:
    """The logs, once the tabs have caught up. A request that an outage held back may still add to them."""
    stored = {session_id: View(session_id, 0) for session_id in sessions}
    tabs, deadline = list(itertools.chain(*sessions.values())), time.monotonic() + CATCH_UP
    while True:
        seen = [tab.view.cursor for tab in tabs]
        for log in stored.values():
            await until(partial(_read_to_the_end, node, log))
        quiet = seen == [tab.view.cursor for tab in tabs]
        caught_up = all(tab.view.cursor >= stored[tab.view.session_id].cursor for tab in tabs)
        if (quiet and caught_up) or time.monotonic() > deadline:
            return {session_id: log.frames for session_id, log in stored.items()}
        await asyncio.sleep(RETRY_DELAY)


async def _read_to_the_end(node: Any, log: View) -> bool:
    """False if the node has not yet got over an outage."""
    path = f"/v1/sessions/{log.session_id}/events"
    while (reply := await node.request("GET", path, params={"after": log.cursor})).status_code != 503:
        if not (page := reply.raise_for_status().json()["events"]):
            return True
        log.frames += page
    return False


def _http() -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(limit=0)
    return aiohttp.ClientSession(headers=HEADERS, connector=connector, timeout=aiohttp.ClientTimeout())
