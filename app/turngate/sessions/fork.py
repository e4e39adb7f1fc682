"""Copying a conversation into a new session."""

from collections.abc import AsyncIterator
from itertools import takewhile
from typing import NamedTuple

from msgspec import to_builtins

from turngate.protocol.conversation.parts import ImagePart, as_parts, load_content
from turngate.protocol.conversation.transcript import message_id
from turngate.protocol.errors import TurngateError
from turngate.protocol.json_steps import json_size
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.protocol.log_events import SessionForked
from turngate.protocol.tools import Tool
from turngate.protocol.utils.give_way import give_way
from turngate.sessions.log.branches import branch_of, no_such_turn
from turngate.sessions.machine import records
from turngate.sessions.machine.turn_records import EndedTurn
from turngate.sessions.session import Session

_MAX_COPIED_BYTES = MAX_MESSAGE_BYTES - 1024
"""`session/forked` carries every message, and must fit in a frame. If need be its images become files."""


class ForkPoint(NamedTuple):
    """Where a copy ends. With neither field, it has the whole conversation."""

    before_turn_id: str | None = None
    through_turn_id: str | None = None


async def copy_conversation(source: Session, fork: Session, point: ForkPoint) -> None:
    """Fill a new session with the idle source's conversation."""
    await source.flush()
    read_before = source.bytes_read
    branch = await branch_of(source.archive, point.through_turn_id, "throughTurnId")
    kept, left_out = await _messages(source, branch.turns, point)
    messages = [message | {"id": message_id(1, index)} for index, message in enumerate(kept)]
    await give_way(source.bytes_read - read_before)
    fork.machine.inherit(SessionForked(source=source.id, messages=messages))
    await give_way(fork.log.size)
    if page_tools := await source.archive.record(records.ADAPTER_TOOLS, list[Tool]):
        fork.log.put(records.ADAPTER_TOOLS, page_tools)
    if not messages:
        return
    stored = list(takewhile(lambda edit: edit.turn_id not in left_out, branch.edits))
    # If an earlier runtime kept no history, the edits may belong to later turns than those copied.
    if {edit.turn_id for edit in stored} <= {message["turnId"] for message in messages}:
        for edit in (await source.archive.apply_edits(stored))[1]:
            size_before = fork.log.size
            fork.machine.inherit_history(edit)
            await give_way(fork.log.size - size_before)


async def _newest_first(source: Session, turns: list[EndedTurn]) -> AsyncIterator[JsonObject]:
    for turn in reversed(turns):
        for message in reversed(await source.archive.messages_of(turn)):
            yield message


async def _messages(
    source: Session, turns: list[EndedTurn], point: ForkPoint
) -> tuple[list[JsonObject], set[str]]:
    """The messages to copy, and the ids of the turns that are left out."""
    kept: list[JsonObject] = []
    left_out: set[str] = set()
    size, inline_images = 0, True
    before, through = point
    async for message in _newest_first(source, turns):
        turn_id = message["turnId"]
        is_later = through is not None and not kept and turn_id != through
        if is_later or (before is not None and (before not in left_out or turn_id == before)):
            left_out.add(turn_id)
            continue
        kept.append(message if inline_images else await _with_image_files(source, message))
        size += await json_size(kept[-1])
        if size > _MAX_COPIED_BYTES and inline_images:
            kept, inline_images = [await _with_image_files(source, each) for each in kept], False
            size = sum([await json_size(each) for each in kept])
        if size > _MAX_COPIED_BYTES:
            raise TurngateError("too_large", f"the conversation is over {MAX_MESSAGE_BYTES} bytes")
    if before is not None and before not in left_out:
        raise no_such_turn("beforeTurnId")
    return kept[::-1], left_out


async def _with_image_files(source: Session, message: JsonObject) -> JsonObject:
    """The message with file parts in place of its inline images."""
    if not isinstance(message["content"], list):
        return message
    parts = [
        (await source.files.add_inline_image(part)).part if isinstance(part, ImagePart) else part
        for part in as_parts(load_content(message["content"]))
    ]
    return message | {"content": to_builtins(parts)}
