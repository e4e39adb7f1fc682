"""Gaps in a session's `seq`, where a power cut or a restore may have taken events that clients had seen.

If those numbers were used again, a client that had them would go on in the middle of other events. So the log
skips them, and a cursor that lies in a gap is refused. Nobody knows how far the lost events went, so `seq`
jumps to the time in microseconds, which no earlier count can have reached.
"""

import time

from msgspec import Struct

from turngate.protocol.errors import TurngateError
from turngate.protocol.frames import encode_event
from turngate.protocol.jsonio import encode
from turngate.protocol.log_events import SessionRolledBack
from turngate.protocol.utils.clock import iso
from turngate.sessions.log.commit import Journal
from turngate.sessions.log.one_batch import commit_one
from turngate.sessions.machine import records
from turngate.store.base import Batch, Rollbacks, Snapshot, StoreError

MIN_GAP = 10**9
"""The smallest jump, in case the clock is behind."""


class Gaps(Struct, frozen=True):
    spans: dict[int, int] = {}
    """For the last `seq` before each gap, the last `seq` that the gap leaves out."""
    rollbacks: Rollbacks = Rollbacks()
    """The power cuts and restores for which the log already has a gap."""
    restored_seq: int = 0
    """The last `seq` that came out of a backup."""

    def skip(self, after: int) -> int:
        """Where to read from for the events that follow `after`."""
        return self.spans.get(after, after)

    def check(self, seq: int, name: str) -> None:
        """Refuse a client's cursor, which is called `name`, if it lies in a gap."""
        if any(before < seq <= last for before, last in self.spans.items()):
            raise TurngateError(
                "bad_cursor", f"{name}: a power cut or a restore lost that event; reload messages"
            )


NO_GAPS = Gaps()


async def add_gap(journal: Journal, snapshot: Snapshot, epoch: int, gaps: Gaps) -> tuple[Gaps, int]:
    """Store a gap at the end of the log, and the event that follows it. Return the gaps and the new `seq`."""
    restored = snapshot.rollbacks.restores != gaps.rollbacks.restores
    seq = max(time.time_ns() // 1000, snapshot.seq + MIN_GAP)
    restored_seq = snapshot.seq if restored else gaps.restored_seq
    gaps = Gaps(gaps.spans | {snapshot.seq: seq - 1}, snapshot.rollbacks, restored_seq)
    event = SessionRolledBack(after_seq=snapshot.seq, cause="restore" if restored else "power_cut")
    event.session_id, event.seq, event.at = snapshot.summary.id, seq, iso(time.time())
    batch = Batch(event.session_id, epoch, seq, [encode_event(event)], after_gap=True)
    batch.records[records.GAPS] = encode(gaps)
    if refusal := await commit_one(journal, batch):
        raise StoreError(refusal)
    return gaps, seq
