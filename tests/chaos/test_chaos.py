"""Short forms of `python -m benchmarks.chaos`."""

import pytest

from benchmarks.chaos.havoc import CLUSTER_KINDS, KINDS
from benchmarks.chaos.run import Plan, run

TIME_LIMIT = 300


@pytest.mark.parametrize(("nodes", "kinds"), [(1, KINDS), (3, CLUSTER_KINDS)], ids=["sqlite", "cluster"])
async def test_kills_lose_nothing_and_run_nothing_twice(tmp_path, nodes, kinds):
    plan = Plan(turns=60, sessions=8, kills=8, nodes=nodes, time_limit=TIME_LIMIT)
    verdict = await run(plan, tmp_path)
    assert verdict.passed, str(verdict)
    assert set(verdict.ledger.kills) == set(kinds)
    assert verdict.ledger.turns_hit and verdict.ledger.answers
    assert verdict.ledger.mcp_runs and verdict.ledger.edited & verdict.ledger.actuator_runs.keys()
    assert len(verdict.ledger.turns_with_calls) >= plan.turns


@pytest.mark.parametrize(
    ("broken", "fault"),
    [
        ("claims", "actuators run twice"),
        ("edits", "calls run with unapproved arguments"),
        ("mcp", "actuators run twice"),
        ("replay", "events lost"),
        ("watchdog", "orphan processes"),
    ],
)
async def test_the_run_fails_on_a_broken_gateway(tmp_path, broken, fault):
    kills = 0 if broken in ("edits", "mcp") else 2  # Those two show without a kill, which is quicker.
    verdict = await run(
        Plan(turns=16, sessions=4, kills=kills, broken=broken, time_limit=TIME_LIMIT), tmp_path
    )
    assert verdict.faults[fault], str(verdict)
    assert not verdict.passed
