"""The messages that a page has removed from the middle of its history, and keeping them from the model.

Nothing is deleted. The model sees a message again when a page that has it posts.
"""

from collections.abc import Awaitable, Callable
from contextlib import aclosing

from turngate.protocol.conversation.messages import WITHHELD
from turngate.protocol.ids import turn_id_in
from turngate.protocol.jsonio import JsonObject
from turngate.sessions.log.archive import Archive
from turngate.sessions.machine import records
from turngate.sessions.machine.turn_records import EndedTurn, PostedTurn, Removed

MAX_COMPARED_TURNS = 128


async def removed_by_page(
    archive: Archive, names: list[str], last_turn_id: str, may_drop: Callable[[list[str]], Awaitable[bool]]
) -> Removed | None:
    """What is removed for a page that has these message ids and ends with that turn. None if nothing changed.

    A page may post only its newest messages, so nothing before the first of them counts as removed.
    """
    turns = await _turns_through(archive, last_turn_id)
    posted = await archive.records_of(records.POSTED, (turn.id for turn in turns), PostedTurn)
    input_of = {name: turn_id for turn_id, taken in posted.items() for name, _ in taken.messages}
    inputs = {input_of[name] for name in names if name in input_of}
    answers = {turn_id_in(name) for name in names if name not in input_of}
    # A page that gives the answers ids of its own, or never posts them, has not removed them.
    first = next((at for at, name in enumerate(names) if name in input_of), 0)
    names_answers = bool(answers - {None}) and all(n in input_of or turn_id_in(n) for n in names[first:])

    earlier = await archive.record(records.REMOVED, Removed) or {}
    removed, gap, has_begun = dict(earlier), list[str](), False
    for turn in turns:
        has_input, has_answer = turn.id in inputs, turn.id in answers
        if not (has_input or has_answer):
            gap.append(turn.id)
            continue
        if has_begun and any(earlier.get(each) != "turn" for each in gap) and await may_drop(gap):
            removed |= dict.fromkeys(gap, "turn")
        removed.pop(turn.id, None)
        # The page has had all of a completed turn. Of any other it may lack some without having removed it.
        if turn.ending.stop_reason == "completed":
            if not has_input and (has_begun or turn.id in earlier) and await may_drop([turn.id]):
                removed[turn.id] = "input"
            elif not has_answer and names_answers and await may_drop([turn.id]):
                removed[turn.id] = "answer"
        gap, has_begun = [], True
    return None if removed == earlier else removed


async def _turns_through(archive: Archive, last_turn_id: str) -> list[EndedTurn]:
    """The newest turns up to that one, which may be open, oldest first."""
    last = await archive.record(records.TURN + last_turn_id, EndedTurn)
    past = records.numbered(records.ORDER, last.first_seq + 1) if last else None
    turns = [] if last else [EndedTurn(last_turn_id, 0, 0, 0, records.Ending("interrupted"))]
    async with aclosing(archive.scan(records.ORDER, EndedTurn, past, reverse=True)) as stored:
        async for turn in stored:
            if len(turns) == MAX_COMPARED_TURNS:
                break
            turns.append(turn)
    return turns[::-1]


async def history_for_model(archive: Archive, base: int) -> list[JsonObject]:
    """The stored history, with a list of the messages that the runtime must not send to the model.

    Those stay in the history, because other messages refer to them by position.
    """
    history, edits = await archive.history(base)
    removed = await archive.record(records.REMOVED, Removed)
    if not removed:
        return history
    withheld, position, begun = [], 0, set()
    for edit in edits:
        for _ in edit.messages:
            part = "answer" if edit.turn_id in begun else "input"
            # A summary is stored under the turn that wrote it, but stands for the earlier ones.
            if not edit.replace and removed.get(edit.turn_id) in (part, "turn"):
                withheld.append([position, "removed"])
            position += 1
            begun.add(edit.turn_id)
    if withheld:
        history[-1] = history[-1] | {WITHHELD: [*history[-1].get(WITHHELD, ()), *withheld]}
    return history
