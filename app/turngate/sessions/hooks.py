"""Runs the application's hooks within their limits, and checks what they set.

A hook that fails, in whatever way, stops the message or the call. Only the log is told how it failed.
"""

import asyncio
import concurrent.futures
import inspect
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec.structs import replace

from turngate.hooks import BeforeTool, BeforeTurn, Refused, ToolCall, TurnRequest
from turngate.protocol.conversation.content import check_caller_content
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject, decode, encode
from turngate.protocol.limits import MAX_REASON_LENGTH
from turngate.sessions.machine.config import Config
from turngate.sessions.machine.records import TurnInput

logger = logging.getLogger(__name__)

MAX_HOOK_THREADS = 256
"""How many hooks that are not `async` may run at once, counting those that timed out and still run."""


class _TrackedTurnRequest(TurnRequest):
    """Notes an assignment to `context`. Comparing values would miss one that equals what the page sent."""

    __slots__ = ("context_was_set",)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "context":
            self.context_was_set = True


class Hooks:
    def __init__(
        self, before_turn: BeforeTurn | None, before_tool: BeforeTool | None, timeout: float
    ) -> None:
        self.before_turn = before_turn
        self.before_tool = before_tool
        self._timeout = timeout
        self._threads = asyncio.Semaphore(MAX_HOOK_THREADS)

    async def screen_input(
        self, session_id: str, config: Config, given: TurnInput, *, is_steer: bool
    ) -> tuple[TurnInput, bool]:
        """The input to store, and whether the hook set its context. Raises `refused` or `internal`."""
        if self.before_turn is None:
            return given, False
        coming = None if is_steer else config.choices.next_attributes
        turn = _TrackedTurnRequest(
            session_id=session_id,
            owner=config.owner,
            attributes=dict(config.attributes if coming is None else coming),
            agent=config.agent,
            is_steer=is_steer,
            origin=given.origin,
            input=msgspec.to_builtins(given.content),
            context=given.context,
        )
        turn.context_was_set = False
        with _failing_closed("before_turn", "message", session_id):
            await self._call(self.before_turn, turn)
            if is_steer and not isinstance(turn.input, str):
                raise TypeError("the input of a steer must be a str")
            if not isinstance(turn.context, str | None):
                raise TypeError(f"context must be a str or None, not {type(turn.context).__name__}")
            context = None if is_steer else turn.context
            screened = replace(given, content=check_caller_content(turn.input, "input"), context=context)
            if screened != given:
                encode(screened)  # This raises if the hook has put in text that cannot be stored.
            return screened, turn.context_was_set

    async def screen_call(self, session_id: str, config: Config, name: str, args: msgspec.Raw) -> bool:
        """Whether a person must approve the call. Raises `refused`, or `internal` if the hook has failed."""
        if self.before_tool is None:
            return False
        call = ToolCall(
            session_id=session_id,
            owner=config.owner,
            attributes=dict(config.attributes),
            name=name,
            args=_as_object(args),
        )
        with _failing_closed("before_tool", "call", session_id):
            await self._call(self.before_tool, call)
            if call.args != _as_object(args):  # Its author would believe that the change applies.
                raise TypeError(
                    "a hook cannot change args; raise turngate.Refused, and the model tries again"
                )
            return bool(call.approval)

    async def _call(self, hook: Callable[[Any], Any], argument: object) -> None:
        async with asyncio.timeout(self._timeout) as limit:
            is_async = inspect.iscoroutinefunction(hook)
            result = hook(argument) if is_async else await self._in_thread(hook, argument)
            if inspect.isawaitable(result):
                result = await result
        if limit.expired():  # The hook has caught its cancellation.
            raise TimeoutError
        if result is not None:  # Its author may believe that `return False` refuses.
            raise TypeError("a hook must return None; to say no, raise turngate.Refused")

    async def _in_thread(self, hook: Callable[[Any], Any], argument: object) -> Any:
        """Use a new daemon thread. In a pool, a hook that hangs would block other work and the exit."""
        outcome: concurrent.futures.Future[Any] = concurrent.futures.Future()

        def work() -> None:
            try:
                outcome.set_result(hook(argument))
            except BaseException as error:
                outcome.set_exception(error)

        await self._threads.acquire()
        finished = asyncio.wrap_future(outcome)
        finished.add_done_callback(lambda _: self._threads.release())
        threading.Thread(target=work, name="turngate-hook", daemon=True).start()
        return await asyncio.shield(finished)


@contextmanager
def _failing_closed(hook: str, subject: str, session_id: str) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        message = str(refusal)[:MAX_REASON_LENGTH].encode(errors="replace").decode().strip()
        raise TurngateError("refused", message or f"the application refused this {subject}") from None
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        what = "timed out (see limits.hook_timeout)" if isinstance(error, TimeoutError) else "failed"
        logger.exception("%s %s", hook, what, extra={"session_id": session_id})
        detail = f"the application could not check this {subject}; its log has the cause"
        raise TurngateError("internal", detail) from None


def _as_object(args: msgspec.Raw) -> JsonObject:
    """No schema has been checked for a runtime's own tool, so its arguments may be anything."""
    decoded = decode(args)
    return decoded if isinstance(decoded, dict) else {}
