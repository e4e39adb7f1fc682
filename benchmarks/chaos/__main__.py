"""`python -m benchmarks.chaos`. It exits with 1 if any guarantee was broken, and then keeps the logs."""

import argparse
import multiprocessing
import shutil
import sys
import tempfile
import time
from pathlib import Path

import uvloop

from benchmarks.chaos.broken import BREAKS
from benchmarks.chaos.havoc import CLUSTER_KINDS, KINDS
from benchmarks.chaos.run import Plan, run
from tests.support.forked import PRELOADED


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.chaos", description=__doc__)
    for name, meaning in (
        ("turns", "turns that must reach a tool call"),
        ("sessions", "sessions, of two tabs each"),
        ("kills", "faults to cause"),
        ("subagents", "the percentage of turns that dispatch a subagent"),
        ("nodes", "gateways; more than one need PostgreSQL and nginx"),
        ("seed", "decides the turns and the order of the kills, but not their timing"),
        ("time-limit", "seconds, after which the run fails"),
    ):
        default = getattr(Plan, name.replace("-", "_"))
        parser.add_argument(f"--{name}", type=positive, default=default, help=f"{meaning} ({default})")
    parser.add_argument("--broken", choices=BREAKS, help="break this on purpose, to see the run fail")
    parser.add_argument("--kinds", nargs="+", default=(), metavar="KIND", help="cause only these faults")
    plan = Plan(**vars(parser.parse_args()))
    known = CLUSTER_KINDS if plan.nodes > 1 else KINDS
    if not set(plan.kinds) <= known.keys():
        parser.error(f"with --nodes {plan.nodes}, --kinds takes {', '.join(known)}")
    multiprocessing.set_forkserver_preload(
        [*PRELOADED, "benchmarks.chaos.broken", "turngate.cluster.cluster"]
    )
    folder, began = Path(tempfile.mkdtemp(prefix="turngate-chaos-")), time.monotonic()
    print(plan, flush=True)
    verdict = uvloop.run(run(plan, folder))
    print(f"{verdict} in {time.monotonic() - began:.0f} s")
    if verdict.passed:
        shutil.rmtree(folder)
        return 0
    print(f"The gateways' logs and data are in {folder}")
    return 1


sys.exit(main())
