"""How the store's records map to rows, alike in every database."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from msgspec.structs import astuple

from turngate.protocol import jsonio
from turngate.protocol.errors import StartupError
from turngate.protocol.usage import Usage
from turngate.store.base import SessionSummary, UsageRow

Row = Sequence[Any]


class Table(NamedTuple):
    name: str
    columns: list[str]
    rows: Iterator[Row]


SUMMARY_COLUMNS = "id, owner, ephemeral, updated_at, open, size, live_tokens, tags, agent, due_at"
USAGE_COLUMNS = (
    "owner, session_id, turn_id, model, at, prompt_tokens, completion_tokens, total_tokens, cached_tokens,"
    " reasoning_tokens, cache_write_tokens, estimated, attributes, cost"
)
BOOLEAN_COLUMNS = ("open", "ephemeral", "estimated")

COPIED_TABLES = (
    "settings",
    "revocations",
    "sessions",
    "log",
    "records",
    "ledger",
    "session_files",
    "file_chunks",
    "webhooks",
)
"""Those that a backup needs. Triggers fill the others, or they describe running nodes."""

MERGED_ROW_BYTES = 32 * 1024
"""Frames are gathered into rows of about this size, which is the most that a read wastes."""

HOUR = 3600
"""Tokens are also summed by the hour, so that a day's total does not read a day's turns."""

MAX_COUNT = 2**48
"""Numbers from outside are capped at this, so that no column or sum overflows and fails a shared commit."""
MAX_POSITION = 2**53
"""No `seq` and no position in the ledger is higher, so JavaScript holds each of them exactly."""


def bounded(number: int) -> int:
    return max(0, min(number, MAX_COUNT))


def summary_values(summary: SessionSummary) -> Row:
    return summary.id, summary.owner, summary.ephemeral, *changing_values(summary)


def changing_values(summary: SessionSummary) -> Row:
    """The `SUMMARY_COLUMNS` from `updated_at` on. The others never change."""
    live_tokens, tags = bounded(summary.live_tokens), jsonio.encode(summary.tags).decode()
    return summary.updated_at, summary.open, summary.size, live_tokens, tags, summary.agent, summary.due_at


def to_summary(row: Row) -> SessionSummary:
    session_id, owner, ephemeral, updated_at, is_open, size, live_tokens, tags, agent, due_at = row
    tags = tuple(jsonio.decode(tags))
    return SessionSummary(
        session_id, owner, updated_at, bool(is_open), size, live_tokens, tags, bool(ephemeral), agent, due_at
    )


def usage_values(row: UsageRow) -> Row:
    counts = astuple(row.usage)
    ids, attributes = (row.owner, row.session_id, row.turn_id), jsonio.encode(row.attributes).decode()
    return *ids, row.model, row.at, *map(bounded, counts), row.estimated, attributes, row.cost


def to_usage(row: Row) -> UsageRow:
    usage, attributes = Usage(*row[5:11]), jsonio.decode(row[12])
    return UsageRow(row[0], row[1], row[2], row[3], row[4], usage, bool(row[11]), attributes, row[13])


def key_range(prefix: str, past: str | None = None, *, reverse: bool = False) -> tuple[str, str]:
    """The bounds, `low <= key < high`, of the printable ASCII keys that a scan visits."""
    low, high = prefix, prefix + "\x7f"
    if past is None:
        return low, high
    return (low, min(high, past)) if reverse else (max(low, past + "\x01"), high)


def split_into_rows(frames: list[bytes]) -> Iterator[list[bytes]]:
    """Runs of frames that each fill a row. A small remainder joins the last."""
    ends = list(accumulate(map(len, frames)))
    start = written = 0
    while start < len(frames):
        stop = min(bisect_left(ends, written + MERGED_ROW_BYTES, start) + 1, len(frames))
        if ends[-1] - ends[stop - 1] < MERGED_ROW_BYTES // 2:
            stop = len(frames)
        yield frames[start:stop]
        start, written = stop, ends[stop - 1]


def refuse_newer_format(where: str, found: int, known: int) -> None:
    if found > known:
        raise StartupError(
            f"{where} has format {found}, and this Turngate reads up to {known}: upgrade Turngate"
        )


class LogPage:
    """The frames of one read, gathered from runs of consecutive frames until a limit or a gap is met."""

    def __init__(self, after: int, limit: int, max_bytes: int) -> None:
        self.frames: list[bytes] = []
        self.after = after
        self.room = limit
        self.bytes_left = max_bytes

    @property
    def full(self) -> bool:
        return self.room <= 0 or self.bytes_left <= 0

    def take(self, first_seq: int, run: Sequence[bytes]) -> None:
        start = self.after + 1 - first_seq
        if start < 0 or self.full:
            return
        taken = 0
        for frame in run[start : start + self.room]:
            self.frames.append(frame)
            taken += 1
            self.bytes_left -= len(frame)
            if self.bytes_left <= 0:
                break
        self.after += taken
        self.room -= taken
