"""Reading a session back from the store: its frames, turns, messages and history."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import suppress
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from turngate.protocol.conversation.parts import preview_of, preview_of_first_input
from turngate.protocol.conversation.reducer import TurnReducer
from turngate.protocol.conversation.transcript import LoggedCall, lost_result, message_place
from turngate.protocol.errors import TurngateError
from turngate.protocol.events import Token
from turngate.protocol.frames import decode_event, decode_event_in_steps
from turngate.protocol.ids import digest
from turngate.protocol.json_steps import json_size
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.protocol.log_events import (
    CallRequest,
    Item,
    LogEvent,
    RequestResolved,
    SessionImported,
    TurnAccepted,
    TurnRewound,
)
from turngate.protocol.utils.give_way import LARGE_BYTES, give_way, run_steps
from turngate.sessions.log import format1
from turngate.sessions.log.gaps import Gaps
from turngate.sessions.machine import records
from turngate.sessions.machine.records import Receipt, State
from turngate.sessions.machine.turn_records import Cut, EndedTurn, HistoryEdit, ReducedTurn
from turngate.store.base import DamagedError
from turngate.store.interfaces import Store

T = TypeVar("T")

LONG_TURN_FRAMES = 256
"""A turn with this many events is worth a record of its messages. See `long_turns.py`."""
_PAGE_FRAMES = 2048
_PAGE_BYTES = 512 * 1024
_PAGE_RECORDS = 32


def decode_record(data: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeError):
        raise DamagedError from None


async def _decoded(data: bytes, kind: type[T]) -> T:
    await give_way(len(data))
    return decode_record(data, kind)


class Archive:
    def __init__(self, store: Store, session_id: str, gaps: Gaps) -> None:
        self.gaps = gaps
        self.bytes_read = 0
        """The size of all frames read so far. A user who makes it grow quickly is slowed down."""
        self._store = store
        self._id = session_id

    async def record(self, key: str, kind: type[T]) -> T | None:
        data = await self._store.sessions.get(self._id, key)
        return None if data is None else await _decoded(data, kind)

    async def records_of(self, prefix: str, turn_ids: Iterable[str], kind: type[T]) -> dict[str, T]:
        """The record under `prefix` of each turn that has one, by turn id."""
        snapshot = await self._store.sessions.snapshot(self._id, [prefix + id for id in turn_ids])
        stored = snapshot.records.items() if snapshot else ()
        return {key.removeprefix(prefix): decode_record(data, kind) for key, data in stored}

    async def first(self, prefix: str, kind: type[T]) -> T | None:
        found = await self._store.sessions.scan(self._id, prefix, limit=1)
        return await _decoded(found[0][1], kind) if found else None

    async def last(self, prefix: str, kind: type[T], before: str | None = None) -> T | None:
        found = await self._store.sessions.scan(self._id, prefix, limit=1, past=before, reverse=True)
        return await _decoded(found[0][1], kind) if found else None

    async def receipt(self, key: str) -> Receipt | None:
        data = await self._store.sessions.get(self._id, records.IDEMPOTENCY + digest(key))
        return None if data is None else decode_record(format1.upgrade_receipt(data), Receipt)

    async def read(self, after: int, limit: int, max_bytes: int) -> list[bytes]:
        page = await self._store.sessions.read(self._id, after, limit, max_bytes)
        self.bytes_read += sum(map(len, page))
        return page

    async def events(self, after: int, until: int) -> AsyncIterator[LogEvent]:
        while (after := self.gaps.skip(after)) < until:
            page = await self.read(after, min(until - after, _PAGE_FRAMES), _PAGE_BYTES)
            if not page:
                raise TurngateError("not_found", "no such session")
            for frame in page:
                is_large = len(frame) >= LARGE_BYTES
                yield await run_steps(decode_event_in_steps(frame)) if is_large else decode_event(frame)
            after += len(page)
            await asyncio.sleep(0)

    async def event(self, seq: int, kind: type[T]) -> T:
        [event] = [event async for event in self.events(seq - 1, seq)]
        if not isinstance(event, kind):
            raise DamagedError
        return event

    async def reduce(self, turn: EndedTurn) -> TurnReducer:
        reducer = TurnReducer(turn.id)
        if turn.accepted_seq < turn.first_seq:  # It was queued, so other turns' events follow its input.
            reducer.apply(await self.event(turn.accepted_seq, TurnAccepted))
        async for event in self.events(turn.first_seq - 1, turn.last_seq):
            reducer.apply(event)
        return reducer

    async def reduced(self, turn: EndedTurn, *, answer_only: bool = False) -> ReducedTurn:
        """A long turn is read from its record, if it has one, and not from its tokens."""
        key, is_long = records.numbered(records.REDUCED, turn.last_seq), turn.frames >= LONG_TURN_FRAMES
        if is_long and (data := await self._store.sessions.get(self._id, key)):
            self.bytes_read += len(data)
            await asyncio.sleep(0)
            return await _decoded(data, ReducedTurn)
        if answer_only:  # The input, which may be very large, is not read.
            first_seq = max(turn.first_seq, turn.accepted_seq + 1)
            turn = replace(turn, accepted_seq=first_seq, first_seq=first_seq)
        reducer = await self.reduce(turn)
        messages = [] if answer_only else reducer.messages(turn.first_seq)
        output = reducer.ending.output if reducer.ending else None
        return ReducedTurn(messages, reducer.text(), None if output is msgspec.UNSET else output)

    async def newest_first(
        self, running: EndedTurn | None, seq: int, before: tuple[int, int] | None = None
    ) -> AsyncIterator[JsonObject]:
        """The conversation as of `seq`, backwards from the position `before`. It includes `running`."""
        before = min(before or (seq + 1, 0), (seq + 1, 0))
        async for turn in self.turns(running, before[0] + 1):
            if (turn.first_seq, 0) < before:
                for message in reversed(await self.messages_of(turn)):
                    if (message_place(message["id"]) or before) < before:
                        yield message

    async def oldest_first(self) -> AsyncIterator[JsonObject]:
        """The messages of the conversation's ended turns."""
        async for turn in self.scan(records.ORDER, EndedTurn):
            for message in await self.messages_of(turn):
                yield message

    async def first_messages(self) -> list[JsonObject]:
        """The messages of the first ended turn, or all the inherited ones if the session has some."""
        first = await self.first(records.ORDER, EndedTurn)
        return await self.messages_of(first) if first else []

    async def find_preview(self, state: State) -> None:
        """Fill in `state.preview` for a session of format 1, which stored none."""
        if state.preview is not None:
            return
        preview = ""
        with suppress(DamagedError):  # Only those who read the log need to hear of that.
            first = await self.first(records.ORDER, EndedTurn) or next(iter(state.turns), None)
            if first and first.id:
                preview = preview_of((await self.event(first.accepted_seq, TurnAccepted)).input)
            elif first:
                preview = preview_of_first_input(await self.first_messages())
        if state.preview is None:  # A reset may have come between.
            state.preview = preview

    async def page(
        self, running: EndedTurn | None, seq: int, before: tuple[int, int] | None, limit: int
    ) -> tuple[list[JsonObject], bool]:
        """At most `limit` messages and about one frame's bytes, oldest first, and whether there are older."""
        found: list[JsonObject] = []
        size = 0
        async for message in self.newest_first(running, seq, before):
            if len(found) == limit or size >= MAX_MESSAGE_BYTES:
                return found[::-1], True
            found.append(message)
            size += await json_size(message)
        return found[::-1], False

    async def history(self, base: int = 0) -> tuple[list[JsonObject], list[HistoryEdit]]:
        """What the model has seen, and the edits from number `base` on. Each `Cut` becomes messages."""
        past = records.numbered(records.HISTORY, base - 1) if base else None
        return await self.apply_edits([edit async for edit in self.scan(records.HISTORY, HistoryEdit, past)])

    async def apply_edits(self, stored: list[HistoryEdit]) -> tuple[list[JsonObject], list[HistoryEdit]]:
        messages: list[JsonObject] = []
        edits = []
        for edit in stored:
            if edit.cut:
                edit = HistoryEdit(edit.turn_id, await self._complete_cut(messages, edit.turn_id, edit.cut))
            if edit.replace:
                messages = []
            messages += edit.messages
            if edit.arguments:
                _replace_arguments(messages, edit.arguments)
            edits.append(edit)
        return messages, edits

    async def turns(self, running: EndedTurn | None, until: int) -> AsyncIterator[EndedTurn]:
        if running:
            yield running
            until = min(until, running.first_seq)  # It may have ended since, and be stored too.
        past = records.numbered(records.ORDER, until)
        async for turn in self.scan(records.ORDER, EndedTurn, past, reverse=True):
            yield turn

    async def messages_of(self, turn: EndedTurn) -> list[JsonObject]:
        if turn.id:
            return (await self.reduced(turn)).messages
        return (await self.event(1, SessionImported)).messages[: turn.message_count]

    async def scan(
        self, prefix: str, kind: type[T], past: str | None = None, reverse: bool = False
    ) -> AsyncGenerator[T]:
        """The records under `prefix` in key order, beginning after the key `past`."""
        while True:
            page = await self._store.sessions.scan(
                self._id, prefix, limit=_PAGE_RECORDS, past=past, reverse=reverse
            )
            for _, data in page:
                yield await _decoded(data, kind)
            if len(page) < _PAGE_RECORDS:
                return
            past = page[-1][0]
            await asyncio.sleep(0)

    async def _complete_cut(self, history: list[JsonObject], turn_id: str, cut: Cut) -> list[JsonObject]:
        """What a lost runtime did not add to the history: open calls' results, its text, and steers."""
        reducer = TurnReducer(turn_id)
        async for event in self.events(cut.text_after, cut.text_until):
            if is_text(event) or isinstance(getattr(event, "event", event), CallRequest | RequestResolved):
                reducer.apply(event)
        calls = (part for part in reducer.parts if isinstance(part, LoggedCall) and not part.run_id)
        held_back = {call.call_id for call in calls if call.held_back}
        added: list[JsonObject] = []
        for call_id, name in _unanswered(history).items():
            content = cut.results.get(call_id, lost_result(name, held_back=call_id in held_back))
            added.append({"role": "tool", "tool_call_id": call_id, "content": content})
        if added and cut.context is not None:
            added[-1]["context"] = cut.context
        if text := reducer.text():
            added.append({"role": "assistant", "content": text})
        return added + [{"role": "user", "content": steer} for steer in cut.steers]


def _replace_arguments(history: list[JsonObject], arguments: dict[str, str]) -> None:
    for message in reversed(history):
        if message.get("role") == "assistant":
            for call in message.get("tool_calls") or ():
                if call["id"] in arguments:
                    call["function"]["arguments"] = arguments[call["id"]]
            return


def is_text(event: LogEvent) -> bool:
    """Whether it adds to the main agent's text, or takes some back."""
    return isinstance(event.event if isinstance(event, Item) else event, Token | TurnRewound)


def _unanswered(history: list[JsonObject]) -> dict[str, str]:
    """The names of the calls that have no result, by id."""
    answered = set()
    for message in reversed(history):
        if message.get("role") != "tool":
            calls = message.get("tool_calls") or ()
            return {call["id"]: call["function"]["name"] for call in calls if call["id"] not in answered}
        answered.add(message.get("tool_call_id"))
    return {}
