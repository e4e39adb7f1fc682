"""How the open calls, unread steers and schedule of a `State` are stored: in records of their own.

A commit writes only the records that changed. So arguments, a result or a steer are written once, however
often their call or the rest of the state changes.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from turngate.protocol.jsonio import decode, encode
from turngate.sessions.machine.records import OPEN, SCHEDULE, STATE, Call, State, numbered
from turngate.store.base import Batch

_CALL, _STEER = OPEN + "call/", OPEN + "steer/"
_CALL_PARTS = {
    "/call": ("number", "call_id", "tool_name", "args", "extra", "own_prompt", "executor", "source", "read"),
    "/request": (
        *("request_id", "kind", "opened_at", "expires_at", "claim", "by_socket", "lapses_at"),
        *("always_asks", "approved", "edited"),
    ),
    "/page-tool": ("page_tool",),
    "/reason": ("reason",),
    "/result": ("result",),
}
"""The fields of a `Call`, grouped by when they change. Each group is a record."""


class StateWriter:
    def __init__(self, state: State) -> None:
        # The first commit writes every record, which also migrates a state of store format 1.
        self._written: dict[str, Any] = dict.fromkeys(key for key, _ in _records(state))

    def write(self, state: State, batch: Batch) -> None:
        current = dict(_records(state))
        batch.drop += self._written.keys() - current.keys()
        batch.records |= {key: encode(new) for key, new in current.items() if self._written.get(key) != new}
        batch.records[STATE] = encode(
            msgspec.structs.replace(state, calls=[], unread_steers={}, scheduled=[])
        )
        self._written = current


def add_open_records(state: State, stored: Iterable[tuple[str, bytes]]) -> None:
    """Complete a state with its records under `OPEN`, which must be given in key order."""
    calls: dict[str, dict[str, msgspec.Raw]] = {}
    for key, data in stored:
        if key.startswith(_STEER):
            state.unread_steers[int(key.removeprefix(_STEER))] = decode(data)
        else:
            fields = calls.setdefault(key.rpartition("/")[0], {})
            fields |= msgspec.json.decode(data, type=dict[str, msgspec.Raw])
    state.calls += [msgspec.json.decode(encode(fields), type=Call) for fields in calls.values()]


def _records(state: State) -> Iterator[tuple[str, Any]]:
    if state.scheduled:
        yield SCHEDULE, tuple(state.scheduled)
    for seq, text in state.unread_steers.items():
        yield numbered(_STEER, seq), text
    for call in state.calls:
        for part, names in _CALL_PARTS.items():
            if fields := {name: value for name in names if (value := getattr(call, name)) is not None}:
                yield numbered(_CALL, call.number) + part, fields
