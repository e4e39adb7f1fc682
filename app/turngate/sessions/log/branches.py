"""The conversation as it is now, and as it was before each truncation.

A truncation moves records from `ORDER` and `HISTORY` to `DROPPED`. Undoing truncations, newest first, gives
the conversation that any dropped turn was part of.
"""

from contextlib import aclosing
from typing import NamedTuple

from msgspec.structs import replace

from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import is_id
from turngate.sessions.log.archive import Archive
from turngate.sessions.machine import records
from turngate.sessions.machine.records import State
from turngate.sessions.machine.turn_records import EndedTurn, HistoryEdit, Truncation


class Branch(NamedTuple):
    """A conversation's turns, and the edits that make the model's history of it."""

    turns: list[EndedTurn]
    edits: list[HistoryEdit]


def no_such_turn(field: str) -> TurngateError:
    return TurngateError("not_found", f"{field}: no such turn in this conversation")


async def turns_from(archive: Archive, turn_id: str, field: str) -> list[EndedTurn]:
    """That turn and the later ones, oldest first. The first may be the inherited messages that hold it."""
    ended = await archive.record(records.TURN + turn_id, EndedTurn) if is_id(turn_id) else None
    found: list[EndedTurn] = []
    async with aclosing(archive.scan(records.ORDER, EndedTurn, reverse=True)) as turns:
        async for turn in turns:
            if ended and turn.first_seq < ended.first_seq:
                break
            found.append(turn)
    if found and turn_id in await _turn_ids(archive, found[-1]):
        return found[::-1]
    if ended and ended.model is None and not found:  # It never started, so only pages show it.
        return []
    raise no_such_turn(field)


async def turns_after(archive: Archive, turn_id: str) -> list[str] | None:
    """The ids of the ended turns that follow that one, or None if it is not in the conversation."""
    try:
        turns = await turns_from(archive, turn_id, "")
    except TurngateError as error:
        if error.kind != "not_found":
            raise
        return None
    ids = list(dict.fromkeys([name for turn in turns for name in await _turn_ids(archive, turn)]))
    return ids[ids.index(turn_id) + 1 :] if ids else []


async def plan_truncation(archive: Archive, state: State, turn_id: str, field: str) -> Truncation:
    """What dropping a turn and the later ones takes away. The session must be idle, and all of it stored."""
    turns = await turns_from(archive, turn_id, field)
    dropped_ids, inherited = {turn.id for turn in turns}, None
    if turns and not turns[0].id:
        ids = await _turn_ids(archive, turns[0])
        dropped_ids.update(ids[ids.index(turn_id) :])
        inherited = replace(turns[0], message_count=ids.index(turn_id))
    edits: list[HistoryEdit] = []
    number, kept_edits, base = state.history_edits, state.history_edits, state.history_base
    async with aclosing(archive.scan(records.HISTORY, HistoryEdit, reverse=True)) as stored:
        async for edit in stored:
            number -= 1
            if edit.turn_id in dropped_ids:
                edits.append(edit)
                kept_edits = number
            elif base < kept_edits:
                break
            elif edit.replace:
                base = number
                break
    base = base if base < kept_edits else 0
    past = records.numbered(records.ORDER, turns[0].first_seq) if turns else None
    last = await archive.last(records.ORDER, EndedTurn, past)
    keeps_turns = bool(inherited.message_count if inherited else last)
    failed = last is not None and last.ending.stop_reason == "error"
    return Truncation(
        turn_id, turns, keeps_turns, kept_edits, base, inherited, edits[::-1], last_turn_failed=failed
    )


async def branch_of(archive: Archive, turn_id: str | None, field: str) -> Branch:
    """The conversation that has the turn, though it may have been dropped. With None, the current one."""
    turns = [turn async for turn in archive.scan(records.ORDER, EndedTurn)]
    edits = [edit async for edit in archive.scan(records.HISTORY, HistoryEdit)]
    async with aclosing(archive.scan(records.TRUNCATION, Truncation, reverse=True)) as truncations:
        while turn_id is not None and not await _holds(archive, turns, turn_id):
            if (undone := await anext(truncations, None)) is None:
                raise no_such_turn(field)
            turns = [turn for turn in turns if turn.first_seq < undone.turns[0].first_seq] + undone.turns
            prefix = records.numbered(records.DROPPED, undone.seq)
            dropped = [edit async for edit in archive.scan(prefix, HistoryEdit)]
            edits = edits[: undone.kept_edits] + dropped
    return Branch(turns, edits)


async def _holds(archive: Archive, turns: list[EndedTurn], turn_id: str) -> bool:
    if any(turn.id == turn_id for turn in turns):
        return True
    return bool(turns) and turn_id in await _turn_ids(archive, turns[0])


async def _turn_ids(archive: Archive, turn: EndedTurn) -> list[str]:
    """The turn's id, or for inherited messages the turn id of each message."""
    return [turn.id] if turn.id else [message["turnId"] for message in await archive.messages_of(turn)]
