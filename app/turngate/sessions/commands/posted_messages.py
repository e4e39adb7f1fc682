"""What becomes of the messages that a chat library posts: a turn starts, is replaced, or is found again.

The posted history is not trusted. Only its ids are read, to learn where the page stands.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from turngate.access.caller import Caller
from turngate.protocol.conversation.content import check_caller_content
from turngate.protocol.conversation.parts import Content, FilePart, Part, as_parts
from turngate.protocol.conversation.transcript import LoggedCall
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import digest, turn_id_in
from turngate.protocol.log_events import TurnAccepted
from turngate.sessions.commands.turns import InputSteps, TurnCommands
from turngate.sessions.idempotency import request_digest
from turngate.sessions.log.branches import turns_after
from turngate.sessions.log.removed_messages import removed_by_page
from turngate.sessions.machine import records
from turngate.sessions.machine.records import OpenTurn, Receipt, TurnInput
from turngate.sessions.machine.turn_records import PostedTurn, Removed

MAX_NEW_MESSAGES = 32
MAX_HISTORY_LOOKUPS = 256
"""How far back a posted history is searched for a message of this conversation."""
_MESSAGE_KEY = "message:"
"""With a user message's id, this makes the idempotency key of its turn."""
_BAD_MESSAGE = ("refused", "invalid_request", "too_large", "unsupported")


class Prompt(NamedTuple):
    """One of the user messages at the end of a posted history."""

    id: str
    content: Content


@dataclass
class Post:
    route: str
    prompts: Sequence[Prompt]
    """Oldest first. There is at least one."""
    history: Sequence[str]
    """The ids of the messages before those, oldest first."""
    context: str | None = None
    regenerate: bool = False
    run_id: str | None = None
    """The same messages with a new run id get a new answer, unless that could run a tool twice."""


Prepare = Callable[[str | None], Awaitable[None]]
"""Runs once the message has passed every check. Its argument is the id of the turn to interrupt, if any."""
PaceReads = Callable[[], AbstractAsyncContextManager[None]]
"""Surrounds reads of the log, so that they count against the user's share of the event loop."""


class PostCommands(TurnCommands):
    async def turn_of_message(self, message_id: str) -> str | None:
        """The turn that a message belongs to, though it may have been dropped."""
        # An edited message keeps its id, which may name the turn that the edit replaced.
        return await self.turn_for_key(_MESSAGE_KEY + message_id) or turn_id_in(message_id)

    async def take_post(self, caller: Caller, post: Post, prepare: Prepare, reading: PaceReads) -> str:
        """Start or find the turn that answers the last message, and return its id."""
        async with self.input_lock:
            async with reading():
                earlier_id = await self.turn_of_message(post.prompts[-1].id)
                if earlier_id and await self._is_repeat_of(earlier_id, post):
                    return earlier_id
                replaces = earlier_id if earlier_id and await self._is_current(earlier_id) else None
                new, known = await self._new_prompts(post, earlier_id)
                old = self._turn_to_interrupt(known)
                if replaces is None and known and (later := await self._later_turns(known)):
                    may_go = (self.active_turn is None or old) and await self._may_drop(later, post.route)
                    replaces = later[0] if may_go else None
                removed = await self._removed(post, known, len(new)) if known else None
            taken = PostedTurn(post.route, [], post.run_id)
            steps = InputSteps(
                extend=partial(self._with_earlier, caller, new, post, taken),
                prepare=partial(prepare, None if replaces else old),
                record=partial(self._record, new, taken, removed),
            )
            sent = TurnInput(new[-1].content, post.context)
            turn = await self._accept(caller, sent, queue=bool(old), replaces=replaces, steps=steps)
            return turn.turn_id

    def answer_delivered(self, turn_id: str) -> None:
        """Note that a chat library has been sent the whole of that turn."""
        if self.state.undelivered_turn_id == turn_id and self.refusal is None:
            self.state.undelivered_turn_id = None
            self.log.save_state()

    async def undelivered_turn(self) -> str | None:
        """The last turn, if a chat library posted it and has not been sent all of it."""
        turn_id = self.state.undelivered_turn_id
        return turn_id if turn_id and await self._later_turns(turn_id) == [] else None

    async def posted_turn(self, turn_id: str) -> PostedTurn | None:
        return await self.archive.record(records.POSTED + turn_id, PostedTurn)

    async def _is_repeat_of(self, turn_id: str, post: Post) -> bool:
        """Whether the page only wants to see that turn again."""
        if post.regenerate or not await self._is_input_of(turn_id, post.prompts[-1]):
            return False
        if post.run_id is None or self.active_turn:
            return True
        posted, later = await self.posted_turn(turn_id), await self._later_turns(turn_id)
        if later is None or (posted and posted.run_id == post.run_id):
            return True
        return await self._has_acted(turn_id) or not await self._may_drop(later, post.route)

    async def _is_input_of(self, turn_id: str, prompt: Prompt) -> bool:
        """Whether the message is that turn's input, either as it was posted or as the session shows it."""
        receipt = await self.archive.receipt(_MESSAGE_KEY + prompt.id)
        if receipt and receipt.sent_input == request_digest(prompt.content):
            return True
        try:
            accepted = await self.archive.event(await self.accepted_seq(turn_id), TurnAccepted)
        except TurngateError as error:
            if error.kind != "not_found":  # An inherited turn has no log to replay.
                raise
            return False
        shown = split_input(accepted.input, await self.posted_turn(turn_id))
        return _comparable(prompt.content) == _comparable(dict(shown).get(prompt.id, accepted.input))

    async def _later_turns(self, turn_id: str) -> list[str] | None:
        """The turns that follow that one, open ones included. None if it is not in the conversation."""
        open_ids = [turn.id for turn in self.state.turns]
        if turn_id in open_ids:
            return open_ids[open_ids.index(turn_id) + 1 :]
        await self.flush()
        ended = await turns_after(self.archive, turn_id)
        return None if ended is None else list(dict.fromkeys(ended + open_ids))

    async def _is_current(self, turn_id: str) -> bool:
        return await self._later_turns(turn_id) is not None

    async def _new_prompts(self, post: Post, replaced: str | None) -> tuple[list[Prompt], str | None]:
        """The prompts to take, and the turn of the last message before them that is in the conversation."""
        new, dropped = [post.prompts[-1]], set()
        earlier = [*post.history, *(prompt.id for prompt in post.prompts[:-1])]
        prompts = list(post.prompts[:-1])
        for name in reversed(earlier[-MAX_HISTORY_LOOKUPS:]):
            turn_id = await self.turn_of_message(name)
            if turn_id and turn_id != replaced and turn_id not in dropped:
                if await self._is_current(turn_id):
                    return new, turn_id
                dropped.add(turn_id)
            if prompts and (prompt := prompts.pop()).id not in {each.id for each in new}:
                new.insert(0, prompt)
        return new, None

    async def _removed(self, post: Post, known: str, new: int) -> Removed | None:
        names = [*post.history, *(prompt.id for prompt in post.prompts[:-new])]
        return await removed_by_page(self.archive, names, known, partial(self._may_drop, route=post.route))

    def _turn_to_interrupt(self, known: str | None) -> str | None:
        """The running turn, if the page has it, or if it only waits for a person or a page."""
        if (active := self.active_turn) is None:
            return None
        waits = any(call.kind == "permission" or call.executor == "client" for call in self.open_calls())
        return active.id if active.id == known or waits or active.stopping else None

    async def _may_drop(self, turn_ids: list[str], route: str) -> bool:
        """Whether all these turns came by this route, and none has run a tool that changes something.

        A page may not know of another route's turns, and the model must not forget what it has done.
        """
        for turn_id in turn_ids:
            posted = await self.posted_turn(turn_id)
            if posted is None or posted.route != route or await self._has_acted(turn_id):
                return False
        return True

    async def _has_acted(self, turn_id: str) -> bool:
        """Whether the turn has run, or may be running, a tool that is not `read`."""
        if self.state.open_turn(turn_id):
            span = self._running() if self.state.turns[0].id == turn_id else None
        else:
            span = await self.ended_turn(turn_id)
        if span is None:
            return False
        await self.flush()
        reads = {tool.name for tool in self.config.offered if tool.capability == "read"}
        claimed = {call.request_id for call in self.open_calls() if call.claim or call.executor == "server"}
        return any(
            part.name not in reads and (part.may_have_run or part.request_id in claimed)
            for part in (await self.archive.reduce(span)).parts
            if isinstance(part, LoggedCall)
        )

    async def _with_earlier(
        self, caller: Caller, new: list[Prompt], post: Post, taken: PostedTurn, given: TurnInput
    ) -> TurnInput:
        """Put the earlier new messages before the last one.

        One that is refused or does not fit is left out. The page goes on posting it, so an error would
        end the conversation.
        """
        parts = as_parts(given.content)
        taken.messages.append((new[-1].id, len(parts)))
        for prompt in reversed(new[:-1]):
            try:
                screened, _ = await self._screen(TurnInput(prompt.content, post.context), is_steer=False)
                own = as_parts(screened.content)
                joined = replace(given, content=check_caller_content([*own, *parts], "input"))
                given, _ = await self._with_stored_files(caller, joined)
            except TurngateError as error:
                if error.kind not in _BAD_MESSAGE:
                    raise
                continue
            parts = as_parts(given.content)
            taken.messages.insert(0, (prompt.id, len(own)))
        return given

    def _record(self, new: list[Prompt], taken: PostedTurn, removed: Removed | None, turn: OpenTurn) -> None:
        if removed is not None and turn is self.active_turn and self.state.memory == "history":
            self.log.put(records.REMOVED, removed)
            self.runtime.unload()  # The turn restores it without those messages.
        self.state.undelivered_turn_id = turn.id
        self.log.put(records.POSTED + turn.id, taken)
        for prompt in new:
            receipt = Receipt(turn.id, sent_input=request_digest(prompt.content))
            self.log.put(records.IDEMPOTENCY + digest(_MESSAGE_KEY + prompt.id), receipt)


def split_input(content: Content, posted: PostedTurn | None) -> list[Prompt]:
    """A turn's input as the messages that a page posted. There are none if it came by another route."""
    parts, found = as_parts(content), []
    for name, count in posted.messages if posted else ():
        found.append(Prompt(name, parts[:count]))
        parts = parts[count:]
    return found


def _comparable(content: Content) -> list[Part | str | None]:
    return [part.file.file_id if isinstance(part, FilePart) else part for part in as_parts(content)]
