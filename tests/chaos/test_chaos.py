"""Short forms of `python -m benchmarks.chaos`."""

import asyncio
from functools import partial

import pytest
import pytest_asyncio

from benchmarks.chaos.havoc import CLUSTER_KINDS, KINDS
from benchmarks.chaos.run import Plan, run
from tests.support import forked

forked.preload("turngate.tools.mcp.toolset")

TIME_LIMIT = 480
LIMITS = {"resume_attempts": 20}
"""On a busy machine, kills can follow each other before a resumed turn has written a word."""


def cases_met(verdict):
    ledger = verdict.ledger
    return {
        "a turn was hit": ledger.turns_hit,
        "a page answered": ledger.answers,
        "the MCP server ran a call": ledger.mcp_runs,
        "an edited call ran": ledger.edited & ledger.actuator_runs.keys(),
        "a turn was resumed in mid-text": verdict.resumptions["in mid-text"],
        "a subagent was reported": any(ledger.reports.values()),
    }


@pytest.mark.parametrize(("nodes", "kinds"), [(1, KINDS), (3, CLUSTER_KINDS)], ids=["sqlite", "cluster"])
async def test_kills_lose_nothing_and_run_nothing_twice(tmp_path, nodes, kinds):
    plan = Plan(turns=40, sessions=8, kills=len(kinds), nodes=nodes, time_limit=TIME_LIMIT, limits=LIMITS)
    verdict = await run(plan, tmp_path, lambda so_far: not so_far.passed or all(cases_met(so_far).values()))
    assert verdict.passed, str(verdict)
    assert set(verdict.ledger.kills) == set(kinds)
    assert [case for case, met in cases_met(verdict).items() if not met] == []
    assert len(verdict.ledger.turns_with_calls) >= plan.turns


BROKEN = {
    "partition": ("unexpected errors", {"kinds": ["partition"], "nodes": 2}),
    "isolate": ("events changed or out of order", {"kinds": ["isolate"], "nodes": 2}),
    "watchdog": ("orphan processes", {"kinds": ["gateway"]}),
    "claims": ("actuators run twice", {}),
    "edits": ("calls run with unapproved arguments", {}),
    "mcp": ("actuators run twice", {}),
    "replay": ("events lost", {"kinds": ["reload"]}),
    "resume": ("words repeated or dropped", {"kinds": ["runtime"]}),
    "subagents": ("subagents not reported once", {"kinds": ["runtime"], "subagents": 100}),
    "sync": ("events changed or out of order", {"kinds": ["power"]}),
}
"""The longest come first."""
AT_ONCE = 3


def caught(broken, verdict):
    fault, _ = BROKEN[broken]
    return [found for found in verdict.faults[fault] if "the run was cut off" not in found]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def broken_runs(request, tmp_path_factory):
    """A task for each selected case. The runs mostly wait, so several go on at once.

    So one worker should get the whole file, as it does from `scripts/test`.
    """
    slots = asyncio.Semaphore(AT_ONCE)

    async def run_broken(broken):
        _, more = BROKEN[broken]
        kills = len(more.get("kinds", ()))
        plan = Plan(turns=4, sessions=4, kills=kills, broken=broken, time_limit=TIME_LIMIT, **more)
        async with slots:
            return await run(plan, tmp_path_factory.mktemp(broken), partial(caught, broken))

    tests = [item for item in request.session.items if "broken_runs" in item.fixturenames]
    selected = [test.callspec.params["broken"] for test in tests]
    runs = {broken: asyncio.create_task(run_broken(broken)) for broken in selected}
    yield runs
    for task in runs.values():
        task.cancel()
    await asyncio.wait(runs.values())


@pytest.mark.asyncio(loop_scope="module")
@pytest.mark.parametrize("broken", BROKEN)
async def test_the_run_fails_on_a_broken_gateway(broken_runs, broken):
    verdict = await broken_runs[broken]
    assert caught(broken, verdict), str(verdict)
    assert not verdict.passed
