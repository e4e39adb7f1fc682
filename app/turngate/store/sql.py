"""Running SQL that SQLite and PostgreSQL both understand."""

from collections.abc import Sequence
from typing import Protocol

from turngate.store.rows import Row


class RunSql(Protocol):
    async def __call__(self, query: str, /, *values: object) -> Sequence[Row]:
        """Run one statement, whose parameters are `$1`, `$2` and so on."""


class Parameters(list[object]):
    """A query's parameters, gathered while its text is built."""

    def mark(self, *values: object) -> str:
        self.extend(values)
        return ", ".join(f"${place + 1}" for place in range(len(self) - len(values), len(self)))
