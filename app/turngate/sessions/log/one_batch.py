"""Commits a single batch for a session that is not in memory, and so has no `Writer` of its own."""

from dataclasses import dataclass

from turngate.sessions.log.commit import Journal
from turngate.store.base import Batch


async def commit_one(journal: Journal, batch: Batch) -> str | None:
    """Returns why the batch was refused, if it was. Raises `StoreError`."""
    writer = _OneBatch(batch)
    try:
        journal.mark(writer, urgent=True)
        await journal.flush(writer)
    finally:
        journal.forget(writer)
    return writer.refusal


@dataclass(eq=False)
class _OneBatch:
    batch: Batch
    refusal: str | None = None
    unstored_bytes = 0

    def take(self) -> Batch:
        return self.batch

    def stored(self, batch: Batch) -> None:
        pass

    def abandon(self, reason: str) -> None:
        self.refusal = reason
