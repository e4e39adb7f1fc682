"""What an authorized caller reads of one session. Each answer is as of one `seq`, and all of it is stored."""

from turngate.access.caller import Caller
from turngate.protocol.content import text_of
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import is_id
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.protocol.transcript import message_place
from turngate.sessions.machine import records
from turngate.sessions.machine.records import EndedTurn, Ending, Turn
from turngate.sessions.session import Session
from turngate.sessions.views import session_view, tools_view, turn_view

_MAX_CURSOR_DIGITS = 18
_FIRST_WORDS = 1000
"""Characters."""


async def describe(session: Session, caller: Caller) -> JsonObject:
    view = session_view(session.id, session.config, session.state, session.log.seq, operator=caller.operator)
    await session.flush()
    return view


async def tools(session: Session) -> JsonObject:
    view = tools_view(session.config)
    await session.flush()
    return view


async def ended_turn(session: Session, turn_id: str) -> EndedTurn:
    await session.flush()
    if is_id(turn_id) and (found := await session.archive.record(records.TURN + turn_id, EndedTurn)):
        return found
    raise TurngateError("not_found", "no such turn in this session")


async def turn(session: Session, turn_id: str) -> JsonObject:
    span: EndedTurn | None
    if unfinished := next((turn for turn in session.state.turns if turn.id == turn_id), None):
        view, span = turn_view(unfinished), _running(session) if unfinished.started else None
        await session.flush()
    else:
        span = await ended_turn(session, turn_id)
        view = turn_view(span)
    return view | {"text": (await session.archive.fold(span)).text() if span else ""}


async def messages(session: Session, before: str | None, limit: int) -> JsonObject:
    """The newest page of the conversation, or the one before the message whose id is `before`."""
    place = None if before is None else message_place(before)
    if before is not None and place is None:
        raise TurngateError("bad_cursor", "before: not a cursor or message id that this session gave")
    seq, running = session.log.seq, _running(session)
    waiting = [] if before else [turn for turn in session.state.turns if not turn.started]
    await session.flush()
    page, more = await session.archive.page(running, seq, place, limit)
    queued = await _queued(session, waiting)
    return {"messages": page, "nextCursor": page[0]["id"] if more else None, "seq": seq, "queued": queued}


def whole_number(text: str, name: str) -> int:
    """A cursor that counts."""
    if not (text.isascii() and text.isdigit() and len(text) <= _MAX_CURSOR_DIGITS):
        raise TurngateError("bad_cursor", f"{name}: must be a whole number, 0 or more")
    return int(text)


async def cursor(session: Session, after: str) -> int:
    """The `seq` that a client says it has, if the log reaches that far."""
    seq = whole_number(after.strip(), "after")
    await session.flush()
    if seq > session.feed.seq:
        raise TurngateError("bad_cursor", f"after: the log ends at seq {session.feed.seq}; reload messages")
    return seq


async def events(session: Session, after: int, limit: int) -> tuple[list[bytes], int]:
    """A page of frames, cut short at about the size of the largest one, and the head of the log."""
    seq = session.feed.seq
    if after == seq:
        return [], seq
    return await session.archive.read(after, min(limit, seq - after), MAX_MESSAGE_BYTES), seq


async def _queued(session: Session, turns: list[Turn]) -> list[JsonObject]:
    """Their inputs, which are whole for as long as they fit in a page of their own."""
    found: list[JsonObject] = []
    room = MAX_MESSAGE_BYTES
    for turn in turns:
        async for accepted in session.archive.frames(turn.accepted_seq - 1, turn.accepted_seq):
            given = accepted["params"]["input"]
            if (size := len(encode(given))) <= room:
                room -= size
                found.append({"turnId": turn.id, "input": given})
            else:
                found.append({"turnId": turn.id, "input": text_of(given)[:_FIRST_WORDS], "truncated": True})
    return found


def _running(session: Session) -> EndedTurn | None:
    """The running turn's part of the log so far."""
    turn = session.core.active
    if turn is None or not turn.started:
        return None
    return EndedTurn(turn.id, turn.accepted_seq, turn.first_seq, session.log.seq, Ending("completed"))
