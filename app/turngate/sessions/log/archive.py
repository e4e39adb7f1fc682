"""Reading a session back from the store: its frames, turns, messages and history."""

import asyncio
from collections.abc import AsyncIterator
from typing import TypeVar

import msgspec

from turngate.protocol.content import Message
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import digest
from turngate.protocol.jsonio import JsonObject, decode, encode
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.protocol.transcript import NOT_RUN, TurnFold, message_place
from turngate.sessions.log import format1
from turngate.sessions.machine import records
from turngate.sessions.machine.records import Cut, EndedTurn, HistoryEdit, Receipt
from turngate.store.base import DamagedError
from turngate.store.interfaces import Store

T = TypeVar("T")

_PAGE_FRAMES = 2048
_PAGE_BYTES = 512 * 1024
_PAGE_RECORDS = 32


def decode_record(data: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeError):
        raise DamagedError from None


class Archive:
    def __init__(self, store: Store, session_id: str) -> None:
        self.bytes_read = 0
        """Of frames, by everyone."""
        self._store = store
        self._id = session_id

    async def record(self, key: str, kind: type[T]) -> T | None:
        data = await self._store.sessions.get(self._id, key)
        return None if data is None else decode_record(data, kind)

    async def receipt(self, key: str) -> Receipt | None:
        data = await self._store.sessions.get(self._id, records.IDEMPOTENCY + digest(key))
        return None if data is None else decode_record(format1.upgrade_receipt(data), Receipt)

    async def read(self, after: int, limit: int, max_bytes: int) -> list[bytes]:
        page = await self._store.sessions.read(self._id, after, limit, max_bytes)
        self.bytes_read += sum(map(len, page))
        return page

    async def frames(self, after: int, until: int) -> AsyncIterator[JsonObject]:
        while after < until:
            page = await self.read(after, min(until - after, _PAGE_FRAMES), _PAGE_BYTES)
            if not page:
                raise TurngateError("not_found", "no such session")
            for frame in page:
                yield decode(frame)
            after += len(page)
            await asyncio.sleep(0)

    async def fold(self, turn: EndedTurn) -> TurnFold:
        fold = TurnFold(turn.id, turn.first_seq)
        if turn.accepted_seq < turn.first_seq:
            async for frame in self.frames(turn.accepted_seq - 1, turn.accepted_seq):
                fold.feed(frame)
        async for frame in self.frames(turn.first_seq - 1, turn.last_seq):
            fold.feed(frame)
        return fold

    async def newest_first(
        self, running: EndedTurn | None, seq: int, before: tuple[int, int] | None = None
    ) -> AsyncIterator[Message]:
        """The conversation as of `seq`, backwards from a place in it. `running` is the turn under way."""
        before = min(before or (seq + 1, 0), (seq + 1, 0))
        async for turn in self._turns(running, before[0] + 1):
            if (turn.first_seq, 0) < before:
                for message in reversed(await self._messages(turn)):
                    if (message_place(message["id"]) or before) < before:
                        yield message

    async def page(
        self, running: EndedTurn | None, seq: int, before: tuple[int, int] | None, limit: int
    ) -> tuple[list[Message], bool]:
        """At most `limit` messages and about one frame's bytes, oldest first, and whether there are older."""
        found: list[Message] = []
        size = 0
        async for message in self.newest_first(running, seq, before):
            if len(found) == limit or size >= MAX_MESSAGE_BYTES:
                return found[::-1], True
            found.append(message)
            size += len(encode(message))
        return found[::-1], False

    async def history(self, base: int = 0) -> tuple[list[Message], list[HistoryEdit]]:
        """What the model has seen, and the edits that lead to it from edit `base` on, cuts filled in."""
        messages: list[Message] = []
        edits = []
        past = records.numbered(records.HISTORY, base - 1) if base else None
        async for edit in self._scan(records.HISTORY, HistoryEdit, past):
            if edit.cut:
                edit = HistoryEdit(edit.turn_id, await self._mend(messages, edit.turn_id, edit.cut))
            if edit.replace:
                messages = []
            messages += edit.messages
            edits.append(edit)
        return messages, edits

    async def _turns(self, running: EndedTurn | None, until: int) -> AsyncIterator[EndedTurn]:
        if running:
            yield running
            until = min(until, running.first_seq)  # it may have ended since, and be stored too
        past = records.numbered(records.ORDER, until)
        async for turn in self._scan(records.ORDER, EndedTurn, past, reverse=True):
            yield turn

    async def _messages(self, turn: EndedTurn) -> list[Message]:
        if turn.id:
            return (await self.fold(turn)).messages()
        forked = [frame async for frame in self.frames(0, 1)]
        inherited: list[Message] = forked[0]["params"]["messages"]
        return inherited

    async def _scan(
        self, prefix: str, kind: type[T], past: str | None, reverse: bool = False
    ) -> AsyncIterator[T]:
        while True:
            page = await self._store.sessions.scan(
                self._id, prefix, limit=_PAGE_RECORDS, past=past, reverse=reverse
            )
            for _, data in page:
                yield decode_record(data, kind)
            if len(page) < _PAGE_RECORDS:
                return
            past = page[-1][0]
            await asyncio.sleep(0)

    async def _mend(self, history: list[Message], turn_id: str, cut: Cut) -> list[Message]:
        """The messages that make a cut history whole: a result for each open call, the text, the steers."""
        added: list[Message] = [
            {"role": "tool", "tool_call_id": call_id, "content": cut.results.get(call_id, NOT_RUN)}
            for call_id in _unanswered(history)
        ]
        fold = TurnFold(turn_id, 0)
        async for frame in self.frames(cut.text_after, cut.text_until):
            if frame["method"] in ("item/token", "turn/rewound"):
                fold.feed(frame)
        if text := fold.text():
            added.append({"role": "assistant", "content": text})
        return added + [{"role": "user", "content": steer} for steer in cut.steers]


def _unanswered(history: list[Message]) -> list[str]:
    answered = set()
    for message in reversed(history):
        if message.get("role") != "tool":
            return [call["id"] for call in message.get("tool_calls") or () if call["id"] not in answered]
        answered.add(message.get("tool_call_id"))
    return []
