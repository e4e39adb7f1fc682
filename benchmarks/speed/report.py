"""Rounds as Markdown tables. A cell has the median, and the lowest and highest round."""

import statistics
from collections.abc import Iterable, Sequence

from benchmarks.speed.figures import Figures
from benchmarks.speed.targets import Results, targets

Rounds = dict[str, list[Figures]]
"""Of one work: by server, or by kind of noise or cost."""


def rounded(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 20 else f"{value:.1f}" if abs(value) >= 2 else f"{value:.2f}"


def line(figures: Figures) -> str:
    return "; ".join(f"{name} {rounded(value)}" for name, value in figures.items())


def medians(works: dict[str, Rounds]) -> Results:
    return {
        work: {
            name: {key: statistics.median(each[key] for each in figures) for key in figures[0]}
            for name, figures in rounds.items()
        }
        for work, rounds in works.items()
    }


def work_table(work: str, rounds: Rounds) -> str:
    def cell(figures: list[Figures], key: str) -> str:
        values = [each[key] for each in figures if key in each]
        return _with_spread(statistics.median(values), values) if values else ""

    keys = dict.fromkeys(key for figures in rounds.values() for key in figures[0])
    rows = ([key, *(cell(figures, key) for figures in rounds.values())] for key in keys)
    return _table([f"`{work}`", *rounds], rows)


def target_table(works: dict[str, Rounds], count: int) -> str:
    """A target is judged by the medians. Its spread compares the servers within each round."""
    each_round = (
        {work: {name: figures[n] for name, figures in rounds.items()} for work, rounds in works.items()}
        for n in range(count)
    )
    rows = []
    for target, *in_rounds in zip(targets(medians(works)), *map(targets, each_round), strict=True):
        value = _with_spread(target.value, [each.value for each in in_rounds])
        rows.append([target.name, value, f"≤ {target.limit:g}", "met" if target.met else "**missed**"])
    return _table(["Target", "Measured", "Limit", "Result"], rows)


def _with_spread(value: float, values: Sequence[float]) -> str:
    low, high = rounded(min(values)), rounded(max(values))
    return rounded(value) if low == high else f"{rounded(value)} ({low} to {high})"


def _table(head: list[str], rows: Iterable[list[str]]) -> str:
    first, *rest = (f"| {' | '.join(row)} |\n" for row in (head, *rows))
    return "".join([first, f"|---|{'--:|' * (len(head) - 1)}\n", *rest])
