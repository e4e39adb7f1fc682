"""What an authorized caller does with one session, whichever door they came in by.

Each command checks, changes the core in one step, and waits for that to be stored before it answers.
"""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager
from typing import Any

from turngate.access.caller import Caller
from turngate.drivers.base import RuntimeSession
from turngate.protocol.content import as_parts, check_content
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import digest, is_id
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.protocol.tools import check_tools
from turngate.sessions import queries
from turngate.sessions.machine import choices, records
from turngate.sessions.machine.calls import Decision
from turngate.sessions.machine.prompt import RECAP_BYTES
from turngate.sessions.machine.records import Answer, TurnInput
from turngate.sessions.session import Session
from turngate.sessions.views import tools_view, turn_view

logger = logging.getLogger(__name__)

_ENVELOPE_BYTES = 1024
"""Room for the JSON-RPC frame around what a caller sends."""


async def start_turn(
    session: Session,
    caller: Caller,
    content: Any,
    *,
    context: str | None = None,
    queue: bool = False,
    key: str | None = None,
) -> JsonObject:
    """Accept a turn, or find the one that `key` started before, and return it."""
    given = TurnInput(check_content(content, "input"), context)
    size = _frame_size(given, "input", reserve=2 * RECAP_BYTES)
    if any(part["type"] == "image_url" for part in as_parts(given.content)):
        choices.require((await session.capabilities()).images, "images")
    core, services = session.core, session.services
    record = key and records.IDEMPOTENCY + digest(key)
    async with session.lock:
        if record:
            await session.flush()
            if earlier := await session.archive.record(record, str):
                return await queries.turn(session, earlier)
        services.check_open()
        core.check_room(queue=queue)
        async with services.quotas.new_turn(caller, size, running=lambda: core.active is not None):
            session.check()
            turn = core.accept(given, queue=queue, metered=not caller.operator)
            logger.info("turn accepted", extra={"session_id": session.id, "turn_id": turn.id})
            if record:
                session.log.put(record, turn.id)
            if turn is core.active:
                session.runner.next_input = (turn.id, given)
            await session.flush()
    return turn_view(turn)


async def steer(session: Session, caller: Caller, text: str) -> None:
    check_content(text, "input")
    size = _frame_size(text, "input")
    choices.require((await session.capabilities()).steer, "steering")
    async with session.services.quotas.new_turn(caller, size, running=lambda: True):
        session.check()
        session.core.steer(text)
        await session.flush()


async def interrupt(session: Session, turn_id: str | None) -> str:
    """Begin to stop that turn, or else the running one, and return its id for `Session.ended`."""
    if session.core.attached and turn_id in (None, session.state.turns[0].id):
        choices.require((await session.capabilities()).interrupt, "interrupts")
    session.check()
    turn = next((turn for turn in session.state.turns if turn_id in (None, turn.id)), None)
    if turn:
        session.core.stop(turn)
        return turn.id
    if turn_id is None:
        raise TurngateError("no_active_turn", "there is no running turn to interrupt")
    return (await queries.ended_turn(session, turn_id)).id


async def claim(
    session: Session, caller: Caller, request_id: str, key: str, holder: Hashable | None = None
) -> None:
    """`holder` is the claiming socket, which must tell `core.calls.holder_left` when it closes."""
    session.check()
    session.core.calls.claim(request_id, key, holder, operator=caller.operator)
    await session.flush()


async def respond(
    session: Session,
    caller: Caller,
    request_id: str,
    content: Any,
    *,
    is_error: bool = False,
    details: JsonObject | None = None,
    key: str | None = None,
) -> None:
    answer = Answer(check_content(content, "content", allow_empty=True), is_error, details)
    _frame_size(answer, "content")
    session.check()
    try:
        session.core.calls.answer(request_id, answer, key, operator=caller.operator)
    except TurngateError as error:
        if error.kind != "not_pending" or key is None or not is_id(request_id):
            raise
        await session.flush()
        if await session.archive.record(records.ANSWERED + request_id, str) != digest(key):
            raise
    await session.flush()


async def decide(session: Session, request_id: str, decision: Decision) -> None:
    session.check()
    session.core.calls.decide(request_id, decision)
    await session.flush()


async def set_model(session: Session, caller: Caller, model: str) -> JsonObject:
    catalog = session.services.catalog
    model = choices.choose_model(catalog, caller, model)
    choices.require((await session.capabilities()).model_change, "changing the model")
    async with _changing(session, caller):
        await _tell_runtime(session, lambda link: link.set_model(str(catalog.route(model))))
        session.config.model = model
        _updated(session, model=model)
    return {"model": model}


async def set_tools(session: Session, caller: Caller, declarations: list[Any]) -> JsonObject:
    config = session.config
    asked = check_tools(declarations)
    _frame_size(asked, "tools")
    choices.require(not asked or (await session.capabilities()).tools, "host tools")
    async with _changing(session, caller):
        tools, locked = choices.choose_tools(config, caller, asked)
        session.core.require_idle()
        if tools != config.tools:
            await _tell_runtime(session, lambda link: link.set_tools(tools))
            session.core.calls.forget_grants([tool.name for tool in config.tools if tool not in tools])
            config.tools, config.locked_tools = tools, locked
            _updated(session, tools=tools_view(config)["tools"])
        return tools_view(config)


async def reset(session: Session) -> JsonObject:
    async with session.lock:
        await _tell_runtime(session, lambda link: link.reset())
        link, forgotten = session.runner.link, session.state.resume
        session.state.resume = link.resume if link else None
        session.core.reset()
        await session.flush()
        if forgotten and forgotten != session.state.resume:
            await session.services.erase(session.config.runtime, forgotten)
        return tools_view(session.config)


async def update(session: Session, caller: Caller, changes: JsonObject) -> None:
    """Set `title`, `metadata` or both."""
    config = session.config
    async with _changing(session, caller):
        if "metadata" in changes:
            chosen = choices.choose_metadata(config, caller, changes["metadata"] or {})
            config.metadata, config.locked_metadata = chosen
        config.title = changes.get("title", config.title)
        if changes:
            _updated(session, **{name: getattr(config, name) for name in changes})


@asynccontextmanager
async def _changing(session: Session, caller: Caller) -> AsyncIterator[None]:
    async with session.lock:
        await session.services.quotas.check_bytes(caller)
        session.check()
        yield
        await session.flush()


async def _tell_runtime(session: Session, change: Callable[[RuntimeSession], Awaitable[None]]) -> None:
    """Make a change in the idle session's process. One that has none gets the change when it is restored."""
    session.check()
    session.core.require_idle()
    await session.runner.settled()
    if link := session.runner.link:
        try:
            await change(link)
        except TurngateError as error:
            if error.kind != "unavailable":
                raise
            session.runner.drop()
    try:
        session.check()
    except TurngateError:
        session.runner.drop()  # it has a change that will not be stored
        raise


def _updated(session: Session, **changed: Any) -> None:
    session.log.save_config()
    session.log.event("session/updated", **changed)


def _frame_size(value: Any, name: str, reserve: int = 0) -> int:
    size = len(encode(value))
    if size + reserve + _ENVELOPE_BYTES > MAX_MESSAGE_BYTES:
        raise TurngateError("too_large", f"{name} does not fit in a frame of {MAX_MESSAGE_BYTES} bytes")
    return size
