"""What an authorized caller reads of one session. Each answer waits until all that it shows is stored."""

from collections.abc import AsyncIterator

import msgspec

from turngate.access.caller import Caller
from turngate.protocol import views
from turngate.protocol.conversation.parts import text_of
from turngate.protocol.conversation.reducer import TurnReducer
from turngate.protocol.conversation.transcript import message_place
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import is_id
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.protocol.log_events import LogEvent, TurnAccepted
from turngate.protocol.utils.give_way import give_way
from turngate.sessions.idempotency import key_reused
from turngate.sessions.lifecycle import SessionLifecycle
from turngate.sessions.log import model_requests
from turngate.sessions.log.feed import Subscription, Take
from turngate.sessions.machine import records
from turngate.sessions.machine.choices import require
from turngate.sessions.machine.records import Call, Ending, OpenTurn
from turngate.sessions.machine.turn_records import EndedTurn
from turngate.sessions.views import scheduled_turn_view, session_view, tools_view, turn_view

_MAX_CURSOR_DIGITS = 18
_PREVIEW_CHARACTERS = 1000


class SessionQueries(SessionLifecycle):
    @property
    def active_turn(self) -> OpenTurn | None:
        """The turn that is running or about to. Like `open_calls`, it may not be stored yet."""
        return self.machine.active

    @property
    def leaving(self) -> bool:
        """Whether a drain is about to hand the session over."""
        return self.resources.draining and self.machine.portable

    def open_calls(self) -> list[Call]:
        """The calls that wait for a result or a decision."""
        return self.machine.calls.open()

    @property
    def bytes_read(self) -> int:
        """How much of the log has been read back so far. A user who reads a lot is slowed down."""
        return self.archive.bytes_read

    async def describe(self, caller: Caller) -> views.Session:
        await self.archive.find_preview(self.state)
        config = self.resources.presets.for_view(self.config, self.state)
        view = session_view(self.id, config, self.state, self.log.seq, operator=caller.operator)
        await self.flush()
        return view

    async def tools(self) -> views.Tools:
        view = tools_view(self.resources.presets.for_view(self.config, self.state))
        await self.flush()
        return view

    async def ended_turn(self, turn_id: str) -> EndedTurn:
        await self.flush()
        if is_id(turn_id) and (found := await self.archive.record(records.TURN + turn_id, EndedTurn)):
            return found
        raise TurngateError("not_found", "no such turn in this session")

    async def turn(self, turn_id: str) -> views.Turn:
        span: EndedTurn | None
        if scheduled := self.machine.schedule.find(turn_id):
            view, span = scheduled_turn_view(scheduled), None
            await self.flush()
        elif unfinished := self.state.open_turn(turn_id):
            view, span = turn_view(unfinished), self._running() if unfinished.started else None
            await self.flush()
        else:
            span = await self.ended_turn(turn_id)
            view = turn_view(span)
            if self.state.ratings:
                feedback = await self.archive.record(records.FEEDBACK + turn_id, views.Feedback)
                view = msgspec.structs.replace(view, feedback=feedback)
        if span is None:
            return view
        reduced = await self.archive.reduced(span, answer_only=True)
        return msgspec.structs.replace(view, text=reduced.text, output=reduced.output)

    async def model_requests(self, turn_id: str, cursor: str | None) -> views.ModelRequests:
        """A page of the bodies of a turn's finished model requests."""
        scheduled = self.machine.schedule.find(turn_id)
        accepted_seq = scheduled.seq if scheduled else await self.accepted_seq(turn_id)
        require((await self.capabilities()).model_requests, "model-requests")
        await self.flush()
        return await model_requests.read_page(
            self.archive, accepted_seq, whole_number(cursor or "0", "cursor")
        )

    async def accepted_seq(self, turn_id: str) -> int:
        """The `seq` of a turn's first event. Raises `not_found`."""
        return (self.state.open_turn(turn_id) or await self.ended_turn(turn_id)).accepted_seq

    async def turn_for_key(self, key: str, request: str | None = None) -> str | None:
        """The turn that an idempotency key started or steered, if the key has been used.

        Raises `invalid_request` if it was used for another request than the one whose digest is given.
        """
        await self.flush()
        receipt = await self.archive.receipt(key)
        if receipt and request and receipt.request not in (None, request):
            raise key_reused()
        return receipt.turn_id if receipt else None

    async def turn_spans(self, before: int | None) -> AsyncIterator[EndedTurn]:
        """The conversation's turns, newest first. With `before`, only those that began before that `seq`."""
        running, until = None if before else self._running(), before or self.log.seq + 1
        await self.flush()
        async for turn in self.archive.turns(running, until):
            yield turn

    async def reduce(self, span: EndedTurn) -> TurnReducer:
        return await self.archive.reduce(span)

    async def messages_of(self, span: EndedTurn) -> list[JsonObject]:
        return await self.archive.messages_of(span)

    async def messages(self, before: str | None, limit: int) -> views.MessagePage:
        """The newest page of the conversation, or the one before the message whose id is `before`."""
        position = None if before is None else message_place(before)
        if before is not None and position is None:
            raise TurngateError("bad_cursor", "before: not a cursor or message id that this session gave")
        if position:
            self.feed.gaps.check(position[0], "before")
        seq, running = self.log.seq, self._running()
        waiting = [] if before else [turn for turn in self.state.turns if not turn.started]
        await self.flush()
        read_before = self.bytes_read
        page, more = await self.archive.page(running, seq, position, limit)
        if self.state.ratings:
            page = await self._with_feedback(page)
        queued = await self._queued(waiting)
        await give_way(self.bytes_read - read_before)  # The page is encoded next.
        cursor = page[0]["id"] if more else None
        return views.MessagePage(messages=page, next_cursor=cursor, seq=seq, queued=queued)

    async def cursor(self, after: str) -> int:
        """Parse the `seq` that a client says it has. Raises `bad_cursor` unless the log has it."""
        seq = whole_number(after.strip(), "after")
        await self.flush()
        if seq > self.feed.seq:
            raise TurngateError("bad_cursor", f"after: the log ends at seq {self.feed.seq}; reload messages")
        self.feed.gaps.check(seq, "after")
        return seq

    async def events(self, after: int, limit: int) -> tuple[list[bytes], int]:
        """A page of frames, which ends early at about `MAX_MESSAGE_BYTES`, and the log's last `seq`."""
        after, seq = self.feed.gaps.skip(after), self.feed.seq
        if after == seq:
            return [], seq
        return await self.archive.read(after, min(limit, seq - after), MAX_MESSAGE_BYTES), seq

    def replay(self, after: int) -> AsyncIterator[LogEvent]:
        """The events that are stored by now, from `after + 1` on."""
        return self.archive.events(after, self.feed.seq)

    def subscribe(self, after: int, take: Take | None = None) -> Subscription:
        """Every frame from `after + 1` on, stored ones and then live ones."""
        return Subscription(self.feed, after, take)

    async def _with_feedback(self, page: list[JsonObject]) -> list[JsonObject]:
        turn_ids = {message["turnId"] for message in page if message["turnId"]}
        rated = await self.archive.records_of(records.FEEDBACK, turn_ids, views.Feedback)
        return [
            message | {"feedback": rated[message["turnId"]]}
            if message["role"] == "assistant" and message["turnId"] in rated
            else message
            for message in page
        ]

    async def _queued(self, turns: list[OpenTurn]) -> list[views.QueuedTurn]:
        """The inputs of queued turns. Those that no longer fit in one message are truncated."""
        found: list[views.QueuedTurn] = []
        room = MAX_MESSAGE_BYTES
        for turn in turns:
            accepted = await self.archive.event(turn.accepted_seq, TurnAccepted)
            given, origin = accepted.input, accepted.origin
            if (size := len(encode(given))) <= room:
                room -= size
                found.append(views.QueuedTurn(turn.id, given, origin=origin))
            else:
                preview = text_of(given)[:_PREVIEW_CHARACTERS]
                found.append(views.QueuedTurn(turn.id, preview, truncated=True, origin=origin))
        return found

    def _running(self) -> EndedTurn | None:
        """The running turn's part of the log so far."""
        turn = self.machine.active
        if turn is None or not turn.started:
            return None
        return EndedTurn(turn.id, turn.accepted_seq, turn.first_seq, self.log.seq, Ending("completed"))


def whole_number(text: str, name: str) -> int:
    """Parse a cursor that is a number."""
    if not (text.isascii() and text.isdigit() and len(text) <= _MAX_CURSOR_DIGITS):
        raise TurngateError("bad_cursor", f"{name}: must be a whole number, 0 or more")
    return int(text)
