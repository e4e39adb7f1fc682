"""One request and its response. A turn spans several: each ends when the client has something to do."""

from collections.abc import AsyncGenerator

from turngate.api.adapters.dialect import Dialect, Prompt
from turngate.api.adapters.view import TextPart, ToolCallPart, TurnView, turn_of
from turngate.api.middleware.authorization import RequestContext
from turngate.api.streaming.sse import EventStream
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import digest
from turngate.protocol.jsonio import decode
from turngate.sessions.log.feed import Closing, FeedClosedError
from turngate.sessions.machine.records import Call

FORK_INSTEAD = "a session's history cannot be rewritten; fork it with beforeTurnId instead"
_REWOUND = "the model call is being retried, and its text so far is void; rejoin the turn"
_CODES = {Closing.UNAUTHENTICATED: "unauthenticated", Closing.NOT_FOUND: "not_found"}


class Exchange(EventStream):
    def __init__(self, visit: RequestContext, dialect: Dialect) -> None:
        super().__init__(visit, self._follow(), dialect.headers)
        self._session, self._caller = visit.session, visit.caller
        self._dialect = dialect
        self._key = f"adapter:{dialect.name}"
        """Neither protocol names a tab, so all of its clients share one claim key."""
        self._view: TurnView | None = None
        self._cursor = 0

    async def opened(self) -> None:
        dialect, active = self._dialect, self._session.active_turn
        running = active.id if active else None
        turn_id = running if dialect.anchor is None else await self._turn_named(dialect.anchor)
        if turn_id is not None:
            await self._catch_up(view := await self._find(turn_id))
            if dialect.prompt and dialect.prompt.content != view.input:
                raise TurngateError("invalid_request", f"messages: the last one was edited; {FORK_INSTEAD}")
            await self._take_results(view)
            await self._take_decisions(view)
            self._view = view
        elif dialect.prompt:
            self._view = await self._find(await self._start(dialect.prompt, running))
        elif dialect.anchor is not None:
            raise _foreign()
        await dialect.begin(self._view)

    def farewell(self, closed: FeedClosedError) -> bytes:
        self._dialect.fail(closed.reason, _CODES.get(closed.code, "unavailable"))
        return self._dialect.take()

    # Which turn

    async def _turn_named(self, message_id: str) -> str | None:
        return turn_of(message_id) or await self._session.turn_for_key(_idempotency_key(message_id))

    async def _find(self, turn_id: str) -> TurnView:
        """An empty view of that turn, with the cursor at its beginning."""
        try:
            self._cursor = await self._session.accepted_seq(turn_id) - 1
        except TurngateError as error:
            raise _foreign() if error.kind == "not_found" else error from None
        return TurnView(turn_id, self._session.config.tools)

    async def _catch_up(self, view: TurnView) -> None:
        await self._session.flush()
        async with self._visit.reading():
            async for frame in self._session.replay(self._cursor):
                view.feed(frame)
                self._cursor += 1
                if view.ending:
                    break

    async def _start(self, prompt: Prompt, running: str | None) -> str:
        """A turn that waits for a person or a page gives way, but only to a message that is accepted."""
        session, active = self._session, self._session.active_turn
        waits = any(call.kind == "permission" or call.executor == "client" for call in self._open())
        old = running if active and active.id == running and (waits or active.stopping) else None
        if old:
            await self._catch_up(view := await self._find(old))
            await self._take_results(view)
        try:
            await self._dialect.declare_tools()
        except TurngateError as error:
            if error.kind != "turn_active" or not old:
                raise
            await session.ended(await session.interrupt(old))
            await self._dialect.declare_tools()
        key = _idempotency_key(prompt.id)
        turn = await session.start_turn(
            self._caller, prompt.content, context=prompt.context, queue=bool(old), key=key
        )
        if old:
            await session.interrupt(old)
        return turn.turn_id

    # Requests. The view may be behind the session, so each is looked up just before it is acted on.

    def _open(self) -> list[Call]:
        return self._session.open_calls()

    def _request(self, use: ToolCallPart) -> Call | None:
        return next((call for call in self._open() if call.request_id == use.request_id), None)

    async def _take_results(self, view: TurnView) -> None:
        for use in view.waiting.values():
            call = self._request(use)
            if call and call.claim == digest(self._key) and (answer := self._dialect.result(use)):
                await self._session.respond(
                    self._caller,
                    use.request_id,
                    answer.content,
                    is_error=answer.is_error,
                    key=self._key,
                )

    async def _take_decisions(self, view: TurnView) -> None:
        for use in view.waiting.values():
            if use.asking and self._request(use) and (decision := self._dialect.decision(use)):
                await self._session.decide(use.request_id, decision)

    async def _pause(self, view: TurnView) -> bool:
        """End the response with the calls to run or else to approve, if there are any."""
        handed: list[ToolCallPart] = []
        asking: list[ToolCallPart] = []
        others = False
        for use in view.waiting.values():
            if (call := self._request(use)) is None:
                continue
            if use.asking:
                asking.append(use)
            elif not use.on_server and (
                call.claim is None or (call.read and call.claim == digest(self._key))
            ):
                self._stream.unread.exempt()
                await self._session.claim(self._caller, use.request_id, self._key)
                handed.append(use)
            else:
                self._dialect.elsewhere(use)
                others = True
        if handed:
            self._dialect.hand_over(handed)
        elif asking and not others:  # the AI SDK posts no decision while it shows a call with no result
            self._dialect.ask(asking)
        else:
            return False
        return True

    # The response

    async def _follow(self) -> AsyncGenerator[bytes]:
        dialect, view = self._dialect, self._view
        try:
            if view is None:
                dialect.finish(None)
            else:
                with self._session.subscribe(self._cursor) as subscription:
                    while not await self._tell(view):
                        if chunk := dialect.take():
                            yield chunk
                        for frame in await subscription.next():
                            view.feed(decode(frame))
        except TurngateError as error:
            dialect.fail(error.detail, error.kind)
        yield dialect.take()

    async def _tell(self, view: TurnView) -> bool:
        """Word what has changed, and return whether that ended the response."""
        dialect = self._dialect
        if view.taken_back:
            dialect.fail(_REWOUND, "rewound")
            return True
        for part in view.changes():
            if isinstance(part, TextPart):
                dialect.say(part)
            else:
                dialect.update(part)
        if view.ending is None:
            return await self._pause(view)
        if view.ending["stopReason"] == "error":
            dialect.fail(view.ending["error"], "turn_failed")
        else:
            dialect.finish(view.ending)
        return True


def _idempotency_key(message_id: str) -> str:
    return f"message:{message_id}"


def _foreign() -> TurngateError:
    detail = "messages: must end with a new user message, or with messages of one of this session's turns"
    return TurngateError("invalid_request", detail)
