"""What is done about a session whose records cannot be read."""

import logging
from dataclasses import dataclass, replace

from turngate.store.base import Batch, Snapshot

logger = logging.getLogger(__name__)


def report_damage(session_id: str) -> None:
    logger.error("a session's stored data is damaged", extra={"session_id": session_id})


@dataclass(eq=False)
class DamagedSession:
    """A journal `Writer` that marks the session as idle, so that it holds no quota and is never due."""

    snapshot: Snapshot
    epoch: int
    unstored_bytes = 0

    def take(self) -> Batch:
        summary = replace(self.snapshot.summary, open=False, live_tokens=0, due_at=None)
        return Batch(summary.id, self.epoch, self.snapshot.seq + 1, summary=summary)

    def stored(self, batch: Batch) -> None:
        pass

    def abandon(self, reason: str) -> None:
        pass
