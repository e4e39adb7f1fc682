"""Sessions' frames.

A commit appends one row to `journal`, which has no index, for all sessions together; so it touches the same
few pages however many sessions are streaming. Each session's journalled frames also stay in memory as its
tail. When the tail is large, its turn ends or it grows old, it becomes one row of `log`, indexed by session
and `seq`. Only start-up reads the journal, to rebuild the tails.

A journal row is sealed whole, with a key of the journal's own. After a delete, the sweeper changes that key,
empties the journal of the old key's rows, and destroys it.
"""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby

import apsw
import msgspec

from turngate.store.base import Batch
from turngate.store.rows import MERGED_ROW_BYTES, LogPage, split_into_rows
from turngate.store.sqlite.keys import Cipher, add_key, destroy_key, read_key, without_zeroing
from turngate.store.sqlite.large_values import Reference, as_reference, keep

Entry = tuple[int, int, list[bytes]]
"""In the journal: a session's number, a `seq`, and its frames from there."""

_encode_entries = msgspec.msgpack.Encoder().encode
_decode_entries = msgspec.msgpack.Decoder(list[Entry]).decode

_FIND = """
    SELECT number, key, (SELECT coalesce(max(last_seq), 0) FROM log WHERE session = number)
    FROM sessions JOIN keys USING (slot) WHERE id = ?"""


@dataclass(slots=True, eq=False)
class SessionHandle:
    """What is kept in memory to read and write one session."""

    id: str
    number: int
    cipher: Cipher
    seq: int
    epoch: int | None = None
    must_sync: int = 0
    """The number of the last commit that has to be on the disk before anyone is told the session's state."""
    tail: bytearray = field(default_factory=bytearray)
    """Frames, each with a line feed. As objects of their own they would be scattered over memory."""
    tail_since: int = 0
    """The journal row that has the tail's first frame."""

    def tail_frames(self) -> list[bytes]:
        return bytes(self.tail).split(b"\n")[:-1]


class NewFrames:
    """The frames of one commit, divided into those for the journal and those for the log."""

    __slots__ = ("entries", "journalled", "logged", "size")

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.journalled: list[tuple[SessionHandle, list[bytes]]] = []
        self.logged: list[tuple[SessionHandle, int, list[bytes]]] = []
        """Frames with their first `seq`. A tail that they follow on from is written with them."""
        self.size = 0

    def add(self, session: SessionHandle, batch: Batch) -> None:
        frames = batch.frames
        if not frames or batch.first_seq <= session.seq:  # A repeated commit brings nothing new.
            return
        size = len(frames[0]) if len(frames) == 1 else sum(map(len, frames))
        self.size += size
        if batch.after_gap:
            self.logged += [(session, session.seq + 1, []), (session, batch.first_seq, frames)]
        elif batch.settled or len(session.tail) + size >= MERGED_ROW_BYTES:
            self.logged.append((session, batch.first_seq, frames))
        else:
            self.entries.append((session.number, batch.first_seq, frames))
            self.journalled.append((session, frames))


class Log:
    def __init__(self, sql: apsw.Connection) -> None:
        """Adds a key, so it is made inside a transaction."""
        self._sql = sql
        self.key = self.add_key()
        self.tails: dict[str, SessionHandle] = {}
        """The sessions that have a tail, oldest tail first."""
        self.next_row = 1

    def find(self, session_id: str) -> SessionHandle | None:
        if session := self.tails.get(session_id):
            return session
        row = self._sql.execute(_FIND, (session_id,)).fetchone()
        return SessionHandle(session_id, row[0], Cipher(row[1]), row[2]) if row else None

    def recover(self) -> None:
        """Rebuild the tails that the last process left in the journal."""
        sessions: dict[int, SessionHandle | None] = {}
        ciphers = {slot: read_key(self._sql, slot) for slot in self._key_slots()}
        for row, slot, sealed in self._sql.execute("SELECT id, slot, entries FROM journal ORDER BY id"):
            self.next_row = row
            replay = NewFrames()
            for number, first_seq, frames in _decode_entries(ciphers[slot].open(sealed)):
                if number not in sessions:
                    found = self._sql.execute("SELECT id FROM sessions WHERE number = ?", (number,)).get
                    sessions[number] = self.find(found) if found else None
                session = sessions[number]
                if session and first_seq > session.seq:
                    replay.journalled.append((session, frames))
            self.applied(replay)

    def add_key(self) -> tuple[int, Cipher]:
        """Store a new key for the journal. The caller sets `key` to the result after the commit."""
        slot = add_key(self._sql)
        self._sql.execute("INSERT INTO journal_keys VALUES (?)", (slot,))
        return slot, read_key(self._sql, slot)

    def destroy_old_keys(self) -> None:
        """The journal must have been trimmed of their rows."""
        for slot in self._key_slots() - {self.key[0]}:
            destroy_key(self._sql, slot)
            self._sql.execute("DELETE FROM journal_keys WHERE slot = ?", (slot,))

    def _key_slots(self) -> set[int]:
        return {slot for (slot,) in self._sql.execute("SELECT slot FROM journal_keys")}

    def write(self, new: NewFrames) -> None:
        if new.entries:
            slot, cipher = self.key
            row = self.next_row, slot, cipher.seal(_encode_entries(new.entries))
            self._sql.execute("INSERT OR REPLACE INTO journal VALUES (?, ?, ?)", row)
        if new.logged:
            rows = [row for logged in new.logged for row in _log_rows(self._sql, *logged)]
            self._sql.executemany("INSERT OR REPLACE INTO log VALUES (?, ?, ?, ?)", rows)

    def applied(self, new: NewFrames) -> None:
        """Bring memory up to a `write` that was committed."""
        for session, frames in new.journalled:
            if not session.tail:
                session.tail_since = self.next_row
                self.tails[session.id] = session
            session.tail += b"\n".join(frames) + b"\n"
            session.seq += len(frames)
        for session, first_seq, frames in new.logged:
            self.tails.pop(session.id, None)
            session.tail.clear()
            session.seq = first_seq + len(frames) - 1
        self.next_row += 1

    def trim_journal(self, before: int, max_bytes: int) -> bool:
        """Drop some of the rows before `before`, which no tail needs. False if there were none."""
        last = None
        query = "SELECT id, length(entries) FROM journal WHERE id < ? ORDER BY id"
        with closing(self._sql.execute(query, (before,))) as rows:
            for row, size in rows:
                last, max_bytes = row, max_bytes - size
                if max_bytes <= 0:
                    break
        if last is None:
            return False
        with without_zeroing(self._sql):
            self._sql.execute("DELETE FROM journal WHERE id <= ?", (last,))
        return True

    def read(self, session: SessionHandle, page: LogPage) -> list[bytes]:
        """A large frame is given as its `Reference`."""
        tail = session.tail_frames()
        logged_seq = session.seq - len(tail)
        if page.after < logged_seq:
            query = (
                "SELECT first_seq, last_seq, frames FROM log WHERE session = ? AND last_seq > ?"
                " ORDER BY last_seq"
            )
            with closing(self._sql.execute(query, (session.number, page.after))) as rows:
                for first, last, sealed in rows:
                    large = as_reference(sealed)
                    count = last - first + 1
                    page.take(first, [large] if large else session.cipher.open_frames(first, count, sealed))
                    if page.full or page.after < last:  # The page takes no row that follows a gap.
                        break
        page.take(logged_seq + 1, tail)
        return page.frames


def _log_rows(
    sql: apsw.Connection, session: SessionHandle, first_seq: int, frames: Sequence[bytes]
) -> Iterable[tuple[int, int, int, bytes]]:
    tail = session.tail_frames() if first_seq == session.seq + 1 else []
    first = first_seq - len(tail)
    for kind, group in groupby([*tail, *frames], type):
        is_large = kind is Reference  # Each of these has a row of its own.
        for run in [[frame] for frame in group] if is_large else split_into_rows(list(group)):
            value = keep(sql, run[0]) if is_large else session.cipher.seal_frames(first, run)
            yield session.number, first, first + len(run) - 1, value
            first += len(run)
