"""Claims, runs and answers the calls of the tools that the gateway runs itself."""

import asyncio
import contextlib
import functools
import logging
from collections.abc import Awaitable, Callable, Mapping

from turngate.access.caller import OPERATOR
from turngate.protocol.conversation.parts import Content, FilePart, Part, TextPart, as_parts, files_of
from turngate.protocol.errors import TurngateError
from turngate.protocol.tools import Answer
from turngate.protocol.utils.trace_context import in_trace
from turngate.protocol.views import ServerRequest
from turngate.sessions.machine.records import Call
from turngate.sessions.machine.tools.requests import GATEWAY_CLAIM_KEY
from turngate.sessions.resources import StoredRequest
from turngate.sessions.session import Session
from turngate.sessions.toolsets import ToolContext, Toolset, ToolsetError

logger = logging.getLogger(__name__)

RETRY_DELAY = 0.1
"""Seconds between looks at a store that fails, or at a session that is being handed over."""


class ToolRunner:
    """Keeps one task for each open request, and cancels it when the request is resolved or moves away."""

    def __init__(self, toolsets: Mapping[str, Toolset], find_session: Callable[[str], Session]) -> None:
        self._toolsets = toolsets
        self._find_session = find_session
        self._tasks: dict[str, dict[str, asyncio.Task[None]]] = {}

    def update(self, session_id: str, requests: list[StoredRequest]) -> None:
        before, now = self._tasks.pop(session_id, {}), {}
        for view, source in requests:
            if task := before.pop(view.request_id, None):
                now[view.request_id] = task
            elif source:
                session = self._find_session(session_id)
                work = _serve(self._toolsets.get(source), session, view)
                now[view.request_id] = session.resources.spawn(work)
        for task in before.values():
            task.cancel()
        if now:
            self._tasks[session_id] = now


async def _serve(toolset: Toolset | None, session: Session, request: ServerRequest) -> None:
    request_id = request.request_id
    # A command is refused once the request has been resolved another way, or the session has left.
    with contextlib.suppress(TurngateError):
        if (call := _open_call(session, request_id)) and call.claim:
            # The gateway that claimed it has gone. Only a `read` is still open after this.
            await _retried(lambda: session.expire_claim(request_id))
        if call := _open_call(session, request_id):
            answer = await _run(toolset, session, request, call)
            await _retried(lambda: _answer(session, request_id, answer))


async def _run(
    toolset: Toolset | None, session: Session, request: ServerRequest, call: Call
) -> Answer | None:
    """The call's result, or None if nobody can tell whether it has changed anything."""
    request_id, run = request.request_id, None
    try:
        if toolset is None:
            raise ToolsetError("it is no longer configured")
        run = await toolset.prepare(ToolContext(request.owner, request.attributes, request), call)
        while session.leaving:  # The next gateway will run it, and the drain need not wait.
            await asyncio.sleep(RETRY_DELAY)
        await _retried(lambda: session.claim(OPERATOR, request_id, GATEWAY_CLAIM_KEY))
        with in_trace(request.traceparent):
            return await run() if _open_call(session, request_id) else None
    except ToolsetError as error:
        reason, may_have_run = str(error), error.may_have_run
    except TurngateError:
        raise
    except Exception:
        logger.exception("a tool of %s failed", call.source, extra={"session_id": session.id})
        reason, may_have_run = "an error in the gateway", run is not None
    if may_have_run and not call.read:
        return None
    return Answer(f"tool '{call.tool_name}' {'failed' if may_have_run else 'was not run'}: {reason}", True)


async def _answer(session: Session, request_id: str, answer: Answer | None) -> None:
    if answer is None:
        await session.expire_claim(request_id)
        return
    respond = functools.partial(session.respond, OPERATOR, request_id, key=GATEWAY_CLAIM_KEY)
    try:
        content = await _store_files(session, answer.content)
        await respond(content, is_error=answer.is_error, details=answer.details, context=answer.context)
    except TurngateError as error:
        if error.kind in ("unavailable", "not_pending", "not_found"):
            raise
        await respond(f"the tool ran, but its result cannot be used: {error.detail}", is_error=True)


async def _store_files(session: Session, content: Content) -> Content:
    """A file that is refused becomes a note, so that it does not cost the model the rest of the result."""
    if isinstance(content, str) or not files_of(content):
        return content
    parts: list[Part] = []
    for part in content:
        if not isinstance(part, FilePart):
            parts.append(part)
            continue
        try:
            parts.extend(as_parts(await session.with_references(OPERATOR, [part])))
        except TurngateError as error:
            session.check()  # While the store fails, the file is not at fault.
            parts.append(TextPart(f"[a file was left out: {error.detail}]"))
    return parts


def _open_call(session: Session, request_id: str) -> Call | None:
    return next((call for call in session.open_calls() if call.request_id == request_id), None)


async def _retried(command: Callable[[], Awaitable[None]]) -> None:
    """Repeat a command while the store fails. The task is cancelled if the session leaves meanwhile."""
    while True:
        try:
            return await command()
        except TurngateError as error:
            if error.kind != "unavailable":
                raise
        await asyncio.sleep(RETRY_DELAY)
