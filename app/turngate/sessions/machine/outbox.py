"""What a session has done since its last commit. The only place where `seq` is given out."""

from collections.abc import Callable
from typing import Any

from turngate.protocol.clock import iso
from turngate.protocol.ids import digest
from turngate.protocol.jsonio import JsonObject, encode
from turngate.sessions.machine import records
from turngate.sessions.machine.records import Config, State
from turngate.store.base import Batch, SessionSummary, UsageRow

CREATION_TAG = "created-by:"
"""+ `Config.creation_request`. It is a tag because other nodes cannot read an ephemeral session's records."""


def metadata_tag(key: str, value: Any) -> str:
    """What `?metadata.KEY=` matches: a string as it is, anything else as its JSON."""
    return digest(key, value if isinstance(value, str) else encode(value).decode())


class Outbox:
    """Collects frames and records, and hands them over as one batch together with the state they led to.

    `wake(urgent)` is called when there is something to commit; only deltas are not urgent.
    """

    __slots__ = (
        *("_frames", "_head_changed", "_rest", "_wake", "changed"),
        *("config", "now", "seq", "session_id", "size", "state"),
    )

    def __init__(
        self,
        session_id: str,
        config: Config,
        state: State,
        seq: int,
        clock: Callable[[], float],
        wake: Callable[[bool], None],
    ) -> None:
        self.session_id = session_id
        self.config = config
        self.state = state
        self.seq = seq
        self.now = clock
        self.size = 0
        """Bytes waiting."""
        self.changed = False
        """Whether the next batch has more than frames."""
        self._wake = wake
        self._frames: list[bytes] = []
        self._rest: Batch | None = None
        self._head_changed = False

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

    def event(self, method: str, **params: Any) -> None:
        self.seq += 1
        common = {"sessionId": self.session_id, "seq": self.seq, "at": iso(self.now())}
        frame = encode({"jsonrpc": "2.0", "method": method, "params": common | params})
        self._frames.append(frame)
        self.size += len(frame)
        self.save_state()

    def item(self, turn_id: str, event: JsonObject) -> None:
        self.event(f"item/{event['type']}", turnId=turn_id, event=event)

    def put(self, key: str, value: Any) -> None:
        data = self.save_state().records[key] = encode(value)
        self.size += len(data)

    def drop(self, prefix: str) -> None:
        rest = self.save_state()
        rest.drop.append(prefix)
        for key in [key for key in rest.records if key.startswith(prefix)]:
            del rest.records[key]

    def bill(self, row: UsageRow) -> None:
        self.save_state().usage.append(row)

    def settle(self, first_seq: int) -> None:
        self.save_state().settled = (first_seq, self.seq)

    def save_state(self) -> Batch:
        if self._rest is None:
            self._rest = Batch(self.session_id, 0, 0)
            self.changed = True
            self._wake(True)
        return self._rest

    def save_config(self) -> None:
        self.put(records.CONFIG, self.config)
        self.touch()

    def touch(self) -> None:
        """Mark the session as active, and bring what listing and quotas see of it up to date."""
        self.state.updated_at = self.now()
        self._head_changed = True
        self.save_state()

    def take(self, epoch: int) -> Batch:
        frames, self._frames = self._frames, []
        self.state.size += self.size
        self.size = 0
        first_seq = self.seq - len(frames) + 1
        batch, self._rest = self._rest, None
        if batch is None:
            return Batch(self.session_id, epoch, first_seq, frames)
        batch.epoch, batch.first_seq, batch.frames = epoch, first_seq, frames
        batch.records[records.STATE] = encode(self.state)
        batch.summary = self._head() if self._head_changed else None
        self.changed = self._head_changed = False
        return batch

    def _head(self) -> SessionSummary:
        config, state = self.config, self.state
        creation = [CREATION_TAG + config.creation_request] if config.creation_request else []
        return SessionSummary(
            self.session_id,
            config.owner,
            state.updated_at,
            open=bool(state.turns) or state.deleted,
            size=state.size,
            live_tokens=sum((turn.usage + turn.estimate).total_tokens for turn in state.turns[:1]),
            tags=(*(metadata_tag(key, value) for key, value in config.metadata.items()), *creation),
            ephemeral=config.ephemeral,
        )
