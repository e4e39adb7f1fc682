"""Migrates the records of store format 1 as they are read. The session's next commit stores the new state."""

import msgspec

from turngate.sessions.machine.records import State


class _Format1Turn(msgspec.Struct):
    unread_steers: list[str] = []


class _Format1State(msgspec.Struct):
    turns: list[_Format1Turn]


def upgrade_state(state: State, data: bytes) -> None:
    """Format 1 kept the open calls inside the state, with no numbers, and steers inside the active turn."""
    for number, call in enumerate(state.calls):
        call.number = number
    state.unread_steers |= enumerate(msgspec.json.decode(data, type=_Format1State).turns[0].unread_steers)


def upgrade_receipt(data: bytes) -> bytes:
    """Format 1 stored only the turn's id, as a JSON string."""
    return b'{"turn_id":%b}' % data if data.startswith(b'"') else data
