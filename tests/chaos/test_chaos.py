"""Short forms of `python -m benchmarks.chaos`."""

import pytest

from benchmarks.chaos.havoc import CLUSTER_KINDS, KINDS
from benchmarks.chaos.run import Plan, run

TIME_LIMIT = 300


@pytest.mark.parametrize(("nodes", "kinds"), [(1, KINDS), (3, CLUSTER_KINDS)], ids=["sqlite", "cluster"])
async def test_kills_lose_nothing_and_run_nothing_twice(tmp_path, nodes, kinds):
    plan = Plan(turns=40, sessions=8, kills=len(kinds), nodes=nodes, time_limit=TIME_LIMIT)
    verdict = await run(plan, tmp_path)
    assert verdict.passed, str(verdict)
    assert set(verdict.ledger.kills) == set(kinds)
    assert verdict.ledger.turns_hit and verdict.ledger.answers
    assert verdict.ledger.mcp_runs and verdict.ledger.edited & verdict.ledger.actuator_runs.keys()
    assert verdict.resumptions["in mid-text"] and any(verdict.ledger.reports.values())
    assert len(verdict.ledger.turns_with_calls) >= plan.turns


BROKEN = {
    "claims": ("actuators run twice", {}),
    "edits": ("calls run with unapproved arguments", {}),
    "mcp": ("actuators run twice", {}),
    "replay": ("events lost", {"kinds": ["gateway", "reload"]}),
    "watchdog": ("orphan processes", {"kinds": ["gateway"]}),
    "resume": ("words repeated or dropped", {"kinds": ["runtime"] * 2}),
    "subagents": ("subagents not reported once", {"kinds": ["runtime"] * 2, "subagents": 100}),
    "sync": ("events changed or out of order", {"kinds": ["power"]}),
    "partition": ("unexpected errors", {"kinds": ["partition"], "nodes": 2}),
    "isolate": ("events changed or out of order", {"kinds": ["isolate"], "nodes": 2}),
}


@pytest.mark.parametrize("broken", BROKEN)
async def test_the_run_fails_on_a_broken_gateway(tmp_path, broken):
    fault, more = BROKEN[broken]
    kills = len(more.get("kinds", ()))
    turns = 8 if kills else 16
    plan = Plan(turns=turns, sessions=8, kills=kills, broken=broken, time_limit=TIME_LIMIT, **more)
    verdict = await run(plan, tmp_path)
    assert verdict.faults[fault], str(verdict)
    assert not verdict.passed
