"""What a session has done since its last commit. The only place where `seq` is given out."""

import re
from collections.abc import Callable
from typing import Any

from msgspec import UNSET, Raw
from msgspec.structs import asdict

from turngate.protocol.frames import encode_event
from turngate.protocol.ids import digest
from turngate.protocol.jsonio import encode
from turngate.protocol.log_events import LogEvent, TurnCompleted
from turngate.protocol.usage import Usage
from turngate.protocol.utils.clock import iso
from turngate.sessions.machine import records
from turngate.sessions.machine.config import Config
from turngate.sessions.machine.effects import Effect
from turngate.sessions.machine.open_records import StateWriter
from turngate.sessions.machine.records import Call, State
from turngate.sessions.machine.turn_records import EndedTurn, HistoryEdit
from turngate.store.base import Batch, SessionSummary, UsageRow

CREATION_TAG = "created-by:"
"""Followed by `Config.creation_request`. As a tag, any node can read it, even for an ephemeral session."""

_GROUP = re.compile(
    f"{records.CONFIG}|{records.ADAPTER_TOOLS}|{records.REMOVED}|{records.INPUT}.*"
    f"|{records.HISTORY}|{records.ORDER}|{records.TRUNCATION}|{records.DROPPED}"
)
"""Matches the start that a key shares with the records that are overwritten or dropped together with it."""


def metadata_tag(key: str, value: Any) -> str:
    """What `?metadata.KEY=` matches: a string as it is, anything else as its JSON."""
    return digest(key, value if isinstance(value, str) else encode(value).decode())


def attribute_tag(key: str, value: str) -> str:
    """Users choose their metadata, so none of its tags may look like this one."""
    return f"attribute:{digest(key, value)}"


def rating_tag(rating: str) -> str:
    return f"rating:{rating}"


class Outbox:
    """Collects frames and records, and hands them over as one batch together with the state they led to.

    `wake(urgent)` is called when there is something to commit; only deltas are not urgent.
    `on_event` sees every event but deltas, and may add to the batch that holds it.
    """

    __slots__ = (
        *("_frames", "_summary_changed", "_batch", "_state_writer", "_wake", "_on_event", "changed"),
        *("config", "effects", "now", "seq", "session_id", "size", "state"),
    )

    def __init__(
        self,
        session_id: str,
        config: Config,
        state: State,
        seq: int,
        clock: Callable[[], float],
        wake: Callable[[bool], None],
        on_event: "Callable[[Outbox, LogEvent], None] | None" = None,
    ) -> None:
        self.session_id = session_id
        self.config = config
        self.state = state
        self.seq = seq
        self.now = clock
        self.size = 0
        """The bytes of the frames and records that wait for the next commit."""
        self.changed = False
        """Whether the next batch has more than frames."""
        self.effects: list[Effect] = []
        """What the session has yet to do, oldest first."""
        self._state_writer = StateWriter(state)
        self._wake = wake
        self._on_event = on_event
        self._frames: list[bytes] = []
        self._batch: Batch | None = None
        self._summary_changed = False

    def item_template(self, turn_id: str, tag: str) -> bytes:
        """The frame of an `item/<tag>`, to be filled in by `delta`."""
        params = {"sessionId": self.session_id, "turnId": turn_id}
        start = encode({"jsonrpc": "2.0", "method": f"item/{tag}", "params": params})[:-2]
        return start.replace(b"%", b"%%") + b',"seq":%d,"event":%b}}'

    def delta(self, template: bytes, event: Any) -> None:
        """Log an event that changes no state, without parsing it. Every token comes through here."""
        self.seq += 1
        frame = template % (self.seq, event)
        if not self._frames:
            self._wake(False)
        self._frames.append(frame)
        self.size += len(frame)

    def event(self, event: LogEvent) -> None:
        self.seq += 1
        event.session_id, event.seq, event.at = self.session_id, self.seq, iso(self.now())
        frame = encode_event(event)
        self._frames.append(frame)
        self.size += len(frame)
        self.save_state()
        if self._on_event:
            self._on_event(self, event)

    def end_turn(self, turn: EndedTurn, output: Raw | None = None) -> None:
        """Log `turn/completed`, which is the event at `turn.last_seq`, and store the turn's record."""
        self.event(
            TurnCompleted(
                turn_id=turn.id,
                usage=turn.usage,
                model=turn.model,
                output=UNSET if output is None else output,
                **asdict(turn.ending),
            )
        )
        self.drop(records.INPUT + turn.id)
        self.put(records.TURN + turn.id, turn)

    def add_usage(self, turn_id: str, model: str, usage: Usage, *, estimated: bool) -> None:
        """Add a row to the owner's ledger of tokens."""
        owner, attributes = self.config.owner, self.config.attributes
        row = UsageRow(owner, self.session_id, turn_id, model, self.now(), usage, estimated, attributes)
        self.save_state().usage.append(row)

    def traceparent(self, call: Call | None = None) -> str | None:
        """Names the span of an open call, or else of the active turn. Only a `TracedOutbox` has spans."""
        return None

    def close(self) -> None:
        """The session is leaving this node's memory."""

    def put(self, key: str, value: Any) -> None:
        """`bytes` are taken to be JSON already."""
        data = self.save_state().records[key] = value if isinstance(value, bytes) else encode(value)
        self.size += len(data)
        self._count(key, added=len(data), freed=self.state.record_bytes.get(key, 0))

    def edit_history(self, edit: HistoryEdit) -> None:
        if edit.replace:
            self.state.history_base = self.state.history_edits
        self.put(records.numbered(records.HISTORY, self.state.history_edits), edit)
        self.state.history_edits += 1

    def drop(self, prefix: str, value: Any = None) -> None:
        """Drop a whole group of records, or else the one that holds `value`."""
        batch = self.save_state()
        freed = self.state.record_bytes.get(prefix, 0) if value is None else len(encode(value))
        self._count(prefix, added=0, freed=freed)
        batch.drop.append(prefix)
        for key in [key for key in batch.records if key.startswith(prefix)]:
            del batch.records[key]

    def _count(self, key: str, *, added: int, freed: int) -> None:
        """Track the size of the key's group. `take` adds the `added` bytes to `state.size`."""
        self.state.size -= freed
        if group := _GROUP.match(key):
            sizes = self.state.record_bytes
            if (size := sizes.pop(group[0], 0) + added - freed) > 0:
                sizes[group[0]] = size

    def save_state(self) -> Batch:
        """Have the state stored in the next commit, and return that commit's batch."""
        if self._batch is None:
            self._batch = Batch(self.session_id, 0, 0)
            self.changed = True
            self._wake(True)
        return self._batch

    def save_config(self, *, is_activity: bool = True) -> None:
        self.put(records.CONFIG, self.config)
        self._summary_changed = True
        if is_activity:
            self.touch()

    def touch(self) -> None:
        """Mark the session as active, and bring what listing and quotas see of it up to date."""
        self.state.updated_at = self.now()
        self._summary_changed = True
        self.save_state()

    def take(self, epoch: int) -> Batch:
        frames, self._frames = self._frames, []
        self.state.size += self.size
        self.size = 0
        first_seq = self.seq - len(frames) + 1
        batch, self._batch = self._batch, None
        if batch is None:
            return Batch(self.session_id, epoch, first_seq, frames)
        batch.epoch, batch.first_seq, batch.frames = epoch, first_seq, frames
        self._state_writer.write(self.state, batch)
        batch.summary = self._summary() if self._summary_changed else None
        self.changed = self._summary_changed = False
        return batch

    def _summary(self) -> SessionSummary:
        config, state = self.config, self.state
        creation = [CREATION_TAG + config.creation_request] if config.creation_request else []
        tags = [metadata_tag(key, value) for key, value in config.metadata.items()]
        tags += [attribute_tag(key, value) for key, value in config.attributes.items()]
        tags += [rating_tag(rating) for rating, turns in state.ratings.items() if turns]
        return SessionSummary(
            self.session_id,
            config.owner,
            state.updated_at,
            open=bool(state.turns) or state.deleted,
            size=state.size,
            live_tokens=sum((turn.usage + turn.estimate).total_tokens for turn in state.turns[:1]),
            tags=(*tags, *creation),
            ephemeral=config.ephemeral,
            agent=config.agent,
            due_at=state.due_at,
        )
