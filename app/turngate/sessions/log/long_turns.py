"""Stores the messages of each long turn once it has ended, so that reads do not rebuild them from tokens.

It is only a cache. A turn that has no such record, as after a crash, is read from the log.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import encode
from turngate.sessions.log.archive import LONG_TURN_FRAMES, Archive
from turngate.sessions.machine import records
from turngate.sessions.machine.turn_records import EndedTurn

if TYPE_CHECKING:
    from turngate.sessions.lifecycle import SessionLifecycle

DELAY = 1.0
"""Seconds to wait after a turn ends, so that this work does not hold up the delivery of its last events."""
MAX_WAITING = 1000
MIN_SAVING = 4
"""A record must be this many times smaller than the turn's events. Images and tool results do not shrink."""
PAUSE_FACTOR = 3
"""Many turns may end at once. After each, the next waits this many times as long as it took."""
MAX_PAUSE = 1.0


class LongTurns:
    def __init__(self, spawn: Callable[[Coroutine[Any, Any, None]], object]) -> None:
        self._spawn = spawn
        self._lock = asyncio.Lock()
        self._waiting = 0

    def ended(self, session: "SessionLifecycle", turn_id: str, frames: int) -> None:
        if frames >= LONG_TURN_FRAMES and self._waiting < MAX_WAITING:
            self._waiting += 1
            self._spawn(self._store_when_free(session, turn_id))

    async def _store_when_free(self, session: "SessionLifecycle", turn_id: str) -> None:
        try:
            with contextlib.suppress(TurngateError):  # The session has gone, or the store is failing.
                await asyncio.sleep(DELAY)
                await session.flush()
                async with self._lock:
                    began = time.monotonic()
                    await _store(session, turn_id)
                    await asyncio.sleep(min(PAUSE_FACTOR * (time.monotonic() - began), MAX_PAUSE))
        finally:
            self._waiting -= 1


async def _store(session: "SessionLifecycle", turn_id: str) -> None:
    session.check()
    # This has its own archive, so that its reads are not counted against the user.
    archive = Archive(session.resources.store, session.id, session.archive.gaps)
    if turn := await archive.record(records.TURN + turn_id, EndedTurn):
        data = encode(await archive.reduced(turn))
        if len(data) * MIN_SAVING <= archive.bytes_read:
            session.check()
            session.log.put(records.numbered(records.REDUCED, turn.last_seq), data)
