"""The targets, each as a ratio or a figure that must not be exceeded."""

from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.speed.figures import Figures

Results = dict[str, dict[str, Figures]]
"""Medians, by work and then by server, or by kind of noise or cost."""

BEHIND_MS = 1000
"""A relay keeps up if no stream's last token is later than this."""
IN_STEP = 15
"""Ten times the work may take this many times the CPU, since rounds differ by up to a half."""
SYNCS_PER_TOOL_CALL = 2
"""One for the request, and one for its answer."""
NEIGHBOUR_MS = 100
"""The most that one user's p99 delay may be while another is at the limits of their quotas."""


class Target(NamedTuple):
    name: str
    value: float
    limit: float

    @property
    def met(self) -> bool:
        return self.value <= self.limit


_RATIOS = (
    ("burst", "CPU µs", "websocketd", 0.5),
    ("burst-websockets", "CPU µs", "websocketd", 0.75),
    ("burst", "CPU µs", "textbook", 0.2),
    ("200", "CPU µs", "textbook", 0.9),
    ("200", "CPU µs", "websocketd", 1.5),
    ("1000", "p99 ms", "websocketd", 1),
)
_FIGURES = (
    ("200", "p99 ms", 10),
    ("1000", "last token ms", BEHIND_MS),
    ("idle", "KiB", 64),
    ("idle", "% of a core", 5),
    ("path", "last token ms", BEHIND_MS),
)


def targets(results: Results) -> Iterator[Target]:
    ours = {work: relays["Turngate"] for work, relays in results.items() if "Turngate" in relays}
    yield from _beside_frameworks(results.get("frameworks", {}))
    if textbook := results.get("tools", {}).get("textbook"):
        allowed = 2 * textbook["p50 ms"] + SYNCS_PER_TOOL_CALL * ours["tools"]["fsync ms"]
        name = f"tools: p50 ms / (2 x textbook's + {SYNCS_PER_TOOL_CALL} syncs)"
        yield Target(name, ours["tools"]["p50 ms"] / allowed, 1)
    for noise, figures in results.get("neighbours", {}).items():
        yield Target(f"neighbours: {noise}, p99 ms", figures["p99 ms"], NEIGHBOUR_MS)
    for name, figures in results.get("costs", {}).items():
        yield Target(f"costs: {name}, CPU x10 / x1", figures["CPU ms x10"] / figures["CPU ms x1"], IN_STEP)
    for work, figure, other, limit in _RATIOS:
        if other in results.get(work, {}):
            ratio = ours[work][figure] / results[work][other][figure]
            yield Target(f"{work}: {figure} / {other}'s", ratio, limit)
    for work, figure, limit in _FIGURES:
        if work in ours:
            yield Target(f"{work}: {figure}", ours[work][figure], limit)
    if first := ours.get("first"):
        yield Target("first: warm / new runtime", first["warm ms"] / first["new runtime ms"], 0.05)
    if waiting := ours.get("scheduled"):
        for what in ("start-up CPU ms", "idle % of a core", "MiB"):
            # In a short round, an idle gateway may not run at all.
            many, none = (max(waiting[f"{name}: {what}"], 1e-3) for name in ("many", "none"))
            yield Target(f"scheduled: {what}, many / none", many / none, 1.25)
    for name, small in (growth := ours.get("growth", {})).items():
        if name.endswith(" x1 ms"):
            what = name.removesuffix(" x1 ms")
            yield Target(f"growth: {what}, x10 / x1", growth[f"{what} x10 ms"] / small, 2)


def _beside_frameworks(servers: dict[str, Figures]) -> Iterator[Target]:
    ours = {name: figures["CPU µs"] for name, figures in servers.items() if name.startswith("Turngate")}
    if theirs := [figures["CPU µs"] for name, figures in servers.items() if name not in ours]:
        for name, cpu in ours.items():
            yield Target(f"frameworks: {name}, CPU µs / the cheaper framework's", cpu / min(theirs), 0.35)
