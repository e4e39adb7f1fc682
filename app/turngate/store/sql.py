"""Running SQL that SQLite and PostgreSQL both understand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from turngate.store.rows import Row


class RunSql(Protocol):
    async def __call__(self, query: str, /, *values: object) -> Sequence[Row]:
        """Run one statement, whose parameters are `$1`, `$2` and so on."""


class Parameters(list[object]):
    """A query's parameters, gathered while its text is built."""

    def mark(self, *values: object) -> str:
        """Add the values, and return their placeholders, such as `$3, $4`."""
        self.extend(values)
        return ", ".join(f"${place + 1}" for place in range(len(self) - len(values), len(self)))


@dataclass(frozen=True, kw_only=True)
class Sql:
    """What the shared queries need of a database: ways to run them, and the SQL in which the two differ."""

    fetch: RunSql
    fetch_synced: RunSql
    """Returns only rows that a power cut cannot take back."""
    write: RunSql
    """Waits until the change is on the disk."""
    write_unsynced: RunSql
    """For a change that can be worked out again if a power cut takes it back."""
    now: str
    """The seconds since the epoch."""
    among: str
    """Like `IN ({})`, but it skips the rows that another node is changing."""
    indexed_by: str
    """Follows a table's name, and makes the query use the index `{}`."""
    anonymize: str
    """A statement that removes the user `$1` from at most `$2` ledger entries, and returns a row for each."""
    not_held_elsewhere: Callable[[Parameters], str]
    """Makes a condition on a row of `sessions`: that no other live node holds it."""

    async def column(self, query: str, *values: object) -> list[Any]:
        """Fetch a query that has one column."""
        return [value for (value,) in await self.fetch(query, *values)]
