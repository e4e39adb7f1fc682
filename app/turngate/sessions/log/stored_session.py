"""Reading a session's configuration and state from the store, without loading the session."""

import logging
from typing import NamedTuple

from turngate.sessions.log import format1
from turngate.sessions.log.archive import Archive, decode_record
from turngate.sessions.log.gaps import NO_GAPS, Gaps
from turngate.sessions.machine import records
from turngate.sessions.machine.config import Config
from turngate.sessions.machine.open_records import add_open_records
from turngate.sessions.machine.records import State
from turngate.store.base import DamagedError, Snapshot
from turngate.store.interfaces import Store

logger = logging.getLogger(__name__)

SESSION_KEYS = (records.CONFIG, records.STATE, records.SCHEDULE, records.GAPS)
_ALL_RECORDS = 2**31 - 1


class StoredSession(NamedTuple):
    config: Config
    state: State
    seq: int
    archive: Archive


async def read_stored(store: Store, session_id: str) -> StoredSession | None:
    """None if the session is deleted, or is an ephemeral one of another node. Raises `DamagedError`."""
    snapshot = await store.sessions.snapshot(session_id, SESSION_KEYS)
    if snapshot is None or not snapshot.records:
        return None
    session = await decode_session(store, snapshot)
    return None if session.state.deleted else session


async def decode_session(store: Store, snapshot: Snapshot) -> StoredSession:
    """Decode a snapshot with `SESSION_KEYS`, and add the records of its open turn. Raises `DamagedError`."""
    config, data, schedule, gaps = (snapshot.records.get(key) for key in SESSION_KEYS)
    if config is None or data is None:
        raise DamagedError
    session_id, state = snapshot.summary.id, decode_record(data, State)
    if schedule:
        state.scheduled = decode_record(schedule, list[records.ScheduledTurnRecord])
    if state.turns:
        stored = await store.sessions.scan(session_id, records.OPEN, limit=_ALL_RECORDS)
        try:
            format1.upgrade_state(state, data)
            add_open_records(state, stored)
        except ValueError:
            raise DamagedError from None
    archive = Archive(store, session_id, NO_GAPS if gaps is None else decode_record(gaps, Gaps))
    return StoredSession(decode_record(config, Config), state, snapshot.seq, archive)


def report_damage(session_id: str) -> None:
    logger.error("a session's stored data is damaged", extra={"session_id": session_id})
