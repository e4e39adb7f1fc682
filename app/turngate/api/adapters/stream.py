"""The response to one adapter request.

A turn spans several responses: each ends when the client has a tool to run or an approval to give.
"""

from collections.abc import AsyncGenerator
from functools import partial
from weakref import WeakKeyDictionary

from turngate.api.adapters.base import Adapter
from turngate.api.context import RequestContext
from turngate.api.streaming.sse import EventStream
from turngate.protocol.conversation.reducer import TurnReducer, is_text
from turngate.protocol.conversation.transcript import LoggedCall, StreamedText
from turngate.protocol.edits import unsafe_integers
from turngate.protocol.errors import KIND_OF_CLOSING, TurngateError
from turngate.protocol.frames import decode_event
from turngate.protocol.ids import digest
from turngate.protocol.tools import check_tools
from turngate.sessions.log.feed import FeedClosedError
from turngate.sessions.machine.records import Call
from turngate.sessions.session import Session

_NO_TURN = "messages: must end with a new user message, or with messages of one of this session's turns"
_REWOUND = "the model call is being retried, and its text so far is void; rejoin the turn"
_paused: WeakKeyDictionary[Session, tuple[TurnReducer, int]] = WeakKeyDictionary()
"""The turn and the `seq` at which a session's last response ended, so that the next need not replay it."""


def claim_key(adapter_name: str) -> str:
    """Neither protocol identifies a tab, so all of a protocol's clients share one."""
    return f"adapter:{adapter_name}"


def handed_requests(session: Session, adapter_name: str) -> set[str]:
    """The open requests that a response has handed to a page, and that must not be run again."""
    claim = digest(claim_key(adapter_name))
    calls = session.open_calls()
    return {call.request_id for call in calls if call.request_id and call.claim == claim and not call.read}


class TurnStream(EventStream):
    def __init__(self, context: RequestContext, adapter: Adapter) -> None:
        super().__init__(context, self._follow(), adapter.headers)
        self._session, self._caller, self._reading = context.session, context.caller, context.reading
        self._adapter = adapter
        self._claim_key = claim_key(adapter.name)
        self._handed: set[str] = set()
        """The open requests that an earlier response handed to the page, which must not run them again."""
        self._is_new = False
        self._turn: TurnReducer | None = None
        self._cursor = 0
        self._failure: Exception | None = None

    async def opened(self) -> None:
        adapter, session = self._adapter, self._session
        turn_id = session.active_turn.id if session.active_turn else None
        if adapter.post:
            check_tools(adapter.tools or [])
            turn_id = await session.take_post(self._caller, adapter.post, self._prepare, self._reading)
        elif adapter.anchor_id is not None:
            turn_id = await session.turn_of_message(adapter.anchor_id)
            if not turn_id:
                raise TurngateError("invalid_request", _NO_TURN)
        if turn_id is not None:
            turn = self._turn = await (self._seek if self._is_new else self._replay)(turn_id)
            await self._submit_outputs(turn)
            for call in filter(adapter.gives_up, turn.pending.values()):
                if call.request_id in handed_requests(session, adapter.name):
                    await session.expire_claim(call.request_id)
            if await self._submit_decisions(turn):
                await self._catch_up(turn)  # The response begins from the edited calls.
            self._handed = handed_requests(session, adapter.name) & turn.pending.keys()
        await adapter.start(self._turn)

    def last_event(self, closed: FeedClosedError) -> bytes:
        self._adapter.fail(closed.reason, KIND_OF_CLOSING.get(closed.code, "unavailable"))
        return self._adapter.take_output()

    async def _seek(self, turn_id: str) -> TurnReducer:
        """Move the cursor to the beginning of a turn, and return an empty reducer for it."""
        try:
            self._cursor = await self._session.accepted_seq(turn_id) - 1
        except TurngateError as error:
            raise (
                TurngateError("invalid_request", _NO_TURN) if error.kind == "not_found" else error
            ) from None
        return TurnReducer(turn_id, self._session.config.offered)

    async def _replay(self, turn_id: str) -> TurnReducer:
        paused = _paused.pop(self._session, None)
        if paused and paused[0].turn_id == turn_id:
            turn, self._cursor = paused
            turn.put_back()
        else:
            turn = await self._seek(turn_id)
        await self._catch_up(turn)
        return turn

    async def _catch_up(self, turn: TurnReducer) -> None:
        await self._session.flush()
        async with self._reading():
            async for event in self._session.replay(self._cursor):
                if turn.ending:
                    break
                turn.apply(event)
                self._cursor = event.seq

    async def _prepare(self, old_turn_id: str | None) -> None:
        """The message is sure to be taken, so its results and tools now count, and the old turn ends."""
        session, self._is_new = self._session, True
        if old_turn_id:
            try:
                await self._declare_tools()  # Tools that are refused must not cost the old turn.
            except TurngateError as error:
                if error.kind != "turn_active":
                    raise
            await self._submit_outputs(await self._replay(old_turn_id))
            await session.ended(await session.interrupt(old_turn_id))
        _paused.pop(session, None)
        await self._declare_tools()

    async def _declare_tools(self) -> None:
        if self._adapter.tools is not None:
            await self._session.set_adapter_tools(self._caller, self._adapter.tools)

    def _open_request(self, call: LoggedCall) -> Call | None:
        """The reducer may be behind the session, so a request is looked up just before it is acted on."""
        return next((each for each in self._session.open_calls() if each.request_id == call.request_id), None)

    async def _submit_outputs(self, turn: TurnReducer) -> None:
        key = self._claim_key
        # These clients post their context with every request, whether or not the runtime can take it.
        context = self._adapter.context if (await self._session.capabilities()).newest_context else None
        for call in turn.pending.values():
            request = self._open_request(call)
            if request and request.claim == digest(key) and (output := self._adapter.posted_output(call)):
                details = self._adapter.output_details(call)
                await self._session.respond(
                    self._caller,
                    call.request_id,
                    output.content,
                    is_error=output.is_error,
                    details=details,
                    context=context,
                    key=key,
                )

    async def _submit_decisions(self, turn: TurnReducer) -> bool:
        """Returns whether one of them had arguments."""
        asked = [call for call in turn.pending.values() if call.needs_approval and self._open_request(call)]
        answers = {
            call.request_id: answer for call in asked if (answer := self._adapter.posted_decision(call))
        }
        if answers:
            await self._session.decide(answers)
        return any(answer.args is not None for answer in answers.values())

    async def _follow(self) -> AsyncGenerator[bytes]:
        adapter, turn = self._adapter, self._turn
        try:
            if turn is None:
                adapter.finish(None)
            else:
                with self._session.subscribe(self._cursor, partial(self._take_text, turn)) as subscription:
                    while not await self._write_changes(turn):
                        if chunk := adapter.take_output():
                            yield chunk
                        frames = await subscription.next()
                        if self._failure:
                            raise self._failure
                        for frame in frames:
                            turn.apply(decode_event(frame))
                    if turn.pending and not turn.rewound_taken_text:
                        _paused[self._session] = turn, subscription.cursor
        except TurngateError as error:
            adapter.fail(error.detail, error.kind)
        yield adapter.take_output()
        if turn and turn.ending:
            self._session.answer_delivered(turn.turn_id)

    def _take_text(self, turn: TurnReducer, frames: list[bytes], size: int) -> bool:
        """Send frames that are only text from within their commit. That saves waking a task for each."""
        if turn.pending or not self.can_write_at_once(size):
            return False
        try:
            events = [decode_event(frame) for frame in frames]
            if not all(map(is_text, events)):
                return False
            for event in events:
                turn.apply(event)
            self._write_parts(turn)
            self.write_at_once(self._adapter.take_output())
        except Exception as failure:  # The commit serves other sessions too, so the task raises this.
            self._failure = failure
            return False
        return True

    def _write_parts(self, turn: TurnReducer) -> None:
        for part in turn.take_changes():
            if isinstance(part, StreamedText):
                self._adapter.on_text(part)
            else:
                self._adapter.on_call(part)

    async def _write_changes(self, turn: TurnReducer) -> bool:
        """Returns whether the response has ended."""
        adapter = self._adapter
        if turn.rewound_taken_text:
            adapter.fail(_REWOUND, "rewound")
            return True
        self._write_parts(turn)
        if turn.ending is None:
            return bool(turn.pending) and await self._write_requests(turn)
        if turn.ending.error is None:
            adapter.finish(turn.ending)
        else:
            adapter.fail(turn.ending.error, "turn_failed")
        return True

    async def _write_requests(self, turn: TurnReducer) -> bool:
        """End the response with the calls to run, or else those to approve. Returns whether it did."""
        to_run: list[LoggedCall] = []
        to_approve: list[LoggedCall] = []
        to_await: list[LoggedCall] = []
        running_elsewhere = False
        for call in turn.pending.values():
            if (request := self._open_request(call)) is None:
                continue
            claimable = request.claim is None or (request.read and request.claim == digest(self._claim_key))
            if call.needs_approval:
                to_approve.append(call)
            elif call.request_id in self._handed:
                to_await.append(call)
            elif claimable and not call.on_server:
                if await self._claim(call):
                    to_run.append(call)
                else:
                    running_elsewhere = True  # The response goes on, to show what becomes of the call.
            else:
                self._adapter.on_running_elsewhere(call)
                running_elsewhere = True
        if to_run:
            self._adapter.request_calls(to_run)
        elif to_await:
            self._adapter.await_results(to_await)
        elif to_approve and not running_elsewhere:
            # The AI SDK does not post a decision while it shows another call that has no result.
            self._adapter.request_approvals(to_approve)
        else:
            return False
        return True

    async def _claim(self, call: LoggedCall) -> bool:
        """Claim a call for the page. Returns False if the page must not run it as it is."""
        session, key = self._session, self._claim_key
        self._stream.unread.exempt()
        try:
            await session.claim(
                self._caller, call.request_id, key, None, self._adapter.needs_approval(call.name)
            )
        except TurngateError as error:
            if error.kind != "not_pending":
                raise
            return False
        if number := next(unsafe_integers(call.args), None):
            refusal = f"the tool was not run: a web page cannot read {number} exactly. Pass it as a string"
            await session.respond(self._caller, call.request_id, refusal, is_error=True, key=key)
        return number is None
