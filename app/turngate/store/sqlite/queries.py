"""What is asked of sessions in bulk, and of the ledger."""

import sqlite3
from collections.abc import Sequence

from turngate.store.base import Head, Standing, UsageRow
from turngate.store.rows import HEAD_COLUMNS, HOUR, USAGE_COLUMNS, first_whole_hour, to_head, to_usage

COUNT_AT_MOST = 1000
"""How far to count each filter's sessions when looking for the rarest."""

_HEAD = ", ".join(f"s.{column}" for column in HEAD_COLUMNS.split(", "))


def heads(
    sql: sqlite3.Connection,
    owner: str | None,
    tags: Sequence[str],
    past: tuple[float, str] | None,
    limit: int,
) -> list[Head]:
    """Walks the index of the rarest filter in order, and checks the other filters row by row."""
    wanted = sorted(set(tags))
    source, order, conditions = "sessions s", ("s.updated_at", "s.id"), ["1"]
    values: list[object] = []
    if (tag := _rarest_tag(sql, owner, wanted)) is not None:
        source = "tags t CROSS JOIN sessions s ON s.id = t.session_id"
        order = ("t.updated_at", "t.session_id")
        conditions.append("t.tag = ?")
        values.append(tag)
        wanted.remove(tag)
    if wanted:
        marks = ", ".join("?" * len(wanted))
        conditions.append(f"(SELECT count(*) FROM tags WHERE session_id = s.id AND tag IN ({marks})) = ?")
        values += [*wanted, len(wanted)]
    if owner is not None:
        conditions.append("s.owner = ?")
        values.append(owner)
    if past is not None:
        conditions.append(f"({order[0]}, {order[1]}) < (?, ?)")
        values += past
    query = (
        f"SELECT {_HEAD} FROM {source} WHERE {' AND '.join(conditions)}"
        f" ORDER BY {order[0]} DESC, {order[1]} DESC LIMIT ?"
    )
    return [to_head(row) for row in sql.execute(query, (*values, limit))]


def _rarest_tag(sql: sqlite3.Connection, owner: str | None, tags: list[str]) -> str | None:
    """None if there is no tag, or the owner has fewer sessions than any tag."""
    if not tags or (len(tags) == 1 and owner is None):
        return next(iter(tags), None)
    query = "SELECT count(*) FROM (SELECT 1 FROM tags WHERE tag = ? LIMIT ?)"
    count, tag = min((sql.execute(query, (tag, COUNT_AT_MOST)).fetchone()[0], tag) for tag in tags)
    if owner is not None and (count == COUNT_AT_MOST or _holdings(sql, owner)[0] <= count):
        return None
    return tag


def _holdings(sql: sqlite3.Connection, owner: str) -> tuple[int, int, int, int]:
    query = "SELECT sessions, open, size, live_tokens FROM holdings WHERE owner = ?"
    return sql.execute(query, (owner,)).fetchone() or (0, 0, 0, 0)


def standing(sql: sqlite3.Connection, owner: str, since: float) -> Standing:
    sessions, open_sessions, size, live_tokens = _holdings(sql, owner)
    hour = first_whole_hour(since)
    (tokens,) = sql.execute(
        "SELECT (SELECT total(tokens) FROM hourly_tokens WHERE owner = :owner AND hour >= :hour)"
        " + (SELECT total(total_tokens) FROM ledger WHERE owner = :owner AND at >= :since AND at < :edge)",
        {"owner": owner, "hour": hour, "since": since, "edge": hour * HOUR},
    ).fetchone()
    return Standing(sessions, open_sessions, size, int(tokens) + live_tokens)


def usage(sql: sqlite3.Connection, owner: str | None, after: int, limit: int) -> list[tuple[int, UsageRow]]:
    rows = sql.execute(
        f"SELECT position, {USAGE_COLUMNS} FROM ledger WHERE position > :after"
        f" {'' if owner is None else 'AND owner = :owner'} ORDER BY position LIMIT :limit",
        {"owner": owner, "after": after, "limit": limit},
    )
    return [(row[0], to_usage(row[1:])) for row in rows]
