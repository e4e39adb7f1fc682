"""The ledger, summed by owner, model, day or attribute.

Triggers add each entry to `usage_sums`, once for each of `SPANS`. A summary reads the longest periods that
fit its range, and the ledger itself only for the parts of an hour at its two ends.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from turngate.protocol.errors import TurngateError
from turngate.protocol.usage import Usage
from turngate.store.rows import HOUR
from turngate.store.sql import Parameters, RunSql

DAY = 24 * HOUR
SPANS = (32 * DAY, DAY, HOUR)
"""The migrations have the same numbers."""
END_OF_TIME = SPANS[0] * 100_000
MAX_GROUPS = 100_000

_COLUMNS = ("entries", "turns", "priced", "cost", *Usage.__struct_fields__)
_ALL = "all"
"""The dimension that has every entry, under one key."""


@dataclass(frozen=True, slots=True)
class UsageSum:
    turns: int
    cost: float | None
    """The sum over the entries that have a cost. None if no entry has."""
    usage: Usage


async def summarize(fetch: RunSql, group_by: str, since: float, until: float) -> dict[str | None, UsageSum]:
    """Entries with `since <= at < until`, in the order of their keys. A day's key is its number since 1970.

    Those that have no owner, or lack the attribute, come last under None.
    """
    since, until, by_day = max(since, 0), min(until, END_OF_TIME), group_by == "day"
    if since >= until:
        return {}
    values, key = Parameters(), f"CAST(start / {DAY} AS text)" if by_day else "key"
    parts = [
        f"SELECT dimension, start, key, {', '.join(_COLUMNS)} FROM {source} AND dimension = {mark}"
        for mark in map(values.mark, [_ALL] if by_day else [_ALL, group_by])
        for source in _sources(since, until, SPANS[1:] if by_day else SPANS, values)
    ]
    query = (
        f"SELECT dimension, {key}, {', '.join(f'sum({column})' for column in _COLUMNS)}"
        f" FROM ({' UNION ALL '.join(parts)}) AS parts GROUP BY 1, 2 LIMIT {MAX_GROUPS + 2}"
    )
    groups: dict[str | None, list[float]] = {}
    rest: list[float] = [0] * len(_COLUMNS)
    for dimension, name, *sums in sorted(map(tuple, await fetch(query, *values))):
        if dimension == _ALL and not by_day:
            rest = sums
        else:
            groups[name] = sums
    if len(groups) > MAX_GROUPS:
        raise TurngateError("too_large", f"there are over {MAX_GROUPS} groups: narrow since and until")
    if not by_day:
        groups[None] = [total - sum(parts) for total, *parts in zip(rest, *groups.values(), strict=True)]
    return {name: _to_sum(sums) for name, sums in groups.items() if sums[0]}


def _sources(since: float, until: float, spans: tuple[int, ...], values: Parameters) -> Iterator[str]:
    """Each is `table WHERE condition`. Together, their rows count every entry of the range once."""
    if since >= until:
        return
    if not spans:
        yield f"usage_facts WHERE at >= {values.mark(float(since))} AND at < {values.mark(float(until))}"
        return
    span, shorter = spans[0], spans[1:]
    first, end = math.ceil(since / span) * span, math.floor(until / span) * span
    if first >= end:
        yield from _sources(since, until, shorter, values)
        return
    yield f"usage_sums WHERE span = {span} AND start >= {values.mark(first)} AND start < {values.mark(end)}"
    yield from _sources(since, first, shorter, values)
    yield from _sources(end, until, shorter, values)


def _to_sum(sums: list[float]) -> UsageSum:
    _, turns, priced, cost, *counts = sums
    return UsageSum(int(turns), round(max(float(cost), 0), 9) if priced else None, Usage(*map(int, counts)))
