"""The response to one adapter request.

A turn spans several responses: each ends when the client has a tool to run or an approval to give.
"""

from collections.abc import AsyncGenerator

from turngate.api.adapters.base import Adapter, Prompt, turn_id_in
from turngate.api.context import RequestContext
from turngate.api.streaming.sse import EventStream
from turngate.protocol.edits import unsafe_integers
from turngate.protocol.errors import TurngateError
from turngate.protocol.frames import decode_event
from turngate.protocol.ids import digest
from turngate.protocol.reducer import TurnReducer
from turngate.protocol.transcript import StreamedText, ToolCall
from turngate.sessions.log.feed import Closing, FeedClosedError
from turngate.sessions.machine.records import Call

FORK_INSTEAD = "a session's history cannot be rewritten; fork it with beforeTurnId instead"
_FOREIGN = "messages: must end with a new user message, or with messages of one of this session's turns"
_REWOUND = "the model call is being retried, and its text so far is void; rejoin the turn"
_CODES = {
    Closing.UNAUTHENTICATED: "unauthenticated",
    Closing.NOT_FOUND: "not_found",
    Closing.INTERNAL: "internal",
}
_MESSAGE_KEY = "message:"
"""With a user message's id, this makes the idempotency key of its turn."""


class TurnStream(EventStream):
    def __init__(self, context: RequestContext, adapter: Adapter) -> None:
        super().__init__(context, self._follow(), adapter.headers)
        self._session, self._caller, self._reading = context.session, context.caller, context.reading
        self._adapter = adapter
        # Neither protocol identifies a tab, so all of a protocol's clients share one claim key.
        self._claim_key = f"adapter:{adapter.name}"
        self._turn: TurnReducer | None = None
        self._cursor = 0

    async def opened(self) -> None:
        adapter, active = self._adapter, self._session.active_turn
        turn_id = running_id = active.id if active else None
        if (anchor := adapter.anchor_id) is not None:
            turn_id = turn_id_in(anchor) or await self._session.turn_for_key(_MESSAGE_KEY + anchor)
        if turn_id is not None:
            turn = self._turn = await self._replay(turn_id)
            if adapter.prompt and not await self._is_input_of(turn, adapter.prompt):
                raise TurngateError("invalid_request", f"messages: the last one was edited; {FORK_INSTEAD}")
            await self._submit_outputs(turn)
            if await self._submit_decisions(turn):
                self._turn = await self._replay(turn_id)  # The response begins from the edited calls.
        elif adapter.prompt:
            self._turn = await self._seek(await self._start_turn(adapter.prompt, running_id))
        elif anchor is not None:
            raise TurngateError("invalid_request", _FOREIGN)
        await adapter.start(self._turn)

    def last_event(self, closed: FeedClosedError) -> bytes:
        self._adapter.fail(closed.reason, _CODES.get(closed.code, "unavailable"))
        return self._adapter.take_output()

    async def _is_input_of(self, turn: TurnReducer, prompt: Prompt) -> bool:
        if await self._session.was_rewritten(_MESSAGE_KEY + prompt.id, prompt.content):
            return True
        return await self._session.with_references(self._caller, prompt.content) == turn.input

    async def _seek(self, turn_id: str) -> TurnReducer:
        """Move the cursor to the beginning of a turn, and return an empty reducer for it."""
        try:
            self._cursor = await self._session.accepted_seq(turn_id) - 1
        except TurngateError as error:
            raise TurngateError("invalid_request", _FOREIGN) if error.kind == "not_found" else error from None
        return TurnReducer(turn_id, self._session.config.tools)

    async def _replay(self, turn_id: str) -> TurnReducer:
        turn = await self._seek(turn_id)
        await self._session.flush()
        async with self._reading():
            async for event in self._session.replay(self._cursor):
                turn.apply(event)
                self._cursor = event.seq
                if turn.ending:
                    break
        return turn

    async def _start_turn(self, prompt: Prompt, running_id: str | None) -> str:
        """A turn that waits for a person or a page is interrupted, but only once the new one is accepted."""
        session, active = self._session, self._session.active_turn
        waits = any(call.kind == "permission" or call.executor == "client" for call in session.open_calls())
        old = running_id if active and active.id == running_id and (waits or active.stopping) else None
        if old:
            await self._submit_outputs(await self._replay(old))
        try:
            await self._adapter.declare_tools()
        except TurngateError as error:
            if error.kind != "turn_active" or not old:
                raise
            await session.ended(await session.interrupt(old))
            await self._adapter.declare_tools()
        turn = await session.start_turn(
            self._caller,
            prompt.content,
            context=self._adapter.context,
            queue=bool(old),
            key=_MESSAGE_KEY + prompt.id,
        )
        if old:
            await session.interrupt(old)
        return turn.turn_id

    def _open_request(self, call: ToolCall) -> Call | None:
        """The reducer may be behind the session, so a request is looked up just before it is acted on."""
        return next((each for each in self._session.open_calls() if each.request_id == call.request_id), None)

    async def _submit_outputs(self, turn: TurnReducer) -> None:
        key = self._claim_key
        # These clients post their context with every request, whether or not the runtime can take it.
        context = self._adapter.context if (await self._session.capabilities()).newest_context else None
        for call in turn.pending.values():
            request = self._open_request(call)
            if request and request.claim == digest(key) and (output := self._adapter.posted_output(call)):
                content, is_error = output
                await self._session.respond(
                    self._caller, call.request_id, content, is_error=is_error, context=context, key=key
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
                with self._session.subscribe(self._cursor) as subscription:
                    while not await self._write_changes(turn):
                        if chunk := adapter.take_output():
                            yield chunk
                        for frame in await subscription.next():
                            turn.apply(decode_event(frame))
        except TurngateError as error:
            adapter.fail(error.detail, error.kind)
        yield adapter.take_output()

    async def _write_changes(self, turn: TurnReducer) -> bool:
        """Returns whether the response has ended."""
        adapter = self._adapter
        if turn.rewound_taken_text:
            adapter.fail(_REWOUND, "rewound")
            return True
        for part in turn.take_changes():
            if isinstance(part, StreamedText):
                adapter.on_text(part)
            else:
                adapter.on_call(part)
        if turn.ending is None:
            return bool(turn.pending) and await self._write_requests(turn)
        if turn.ending.error is None:
            adapter.finish(turn.ending)
        else:
            adapter.fail(turn.ending.error, "turn_failed")
        return True

    async def _write_requests(self, turn: TurnReducer) -> bool:
        """End the response with the calls to run, or else those to approve. Returns whether it did."""
        to_run: list[ToolCall] = []
        to_approve: list[ToolCall] = []
        running_elsewhere = False
        for call in turn.pending.values():
            if (request := self._open_request(call)) is None:
                continue
            claimable = request.claim is None or (request.read and request.claim == digest(self._claim_key))
            if call.needs_approval:
                to_approve.append(call)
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
        elif to_approve and not running_elsewhere:
            # The AI SDK does not post a decision while it shows another call that has no result.
            self._adapter.request_approvals(to_approve)
        else:
            return False
        return True

    async def _claim(self, call: ToolCall) -> bool:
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
