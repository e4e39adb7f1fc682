"""Starting a session from an earlier conversation, which the operator gives in OpenAI's chat form."""

from typing import Any

import msgspec

from turngate.access.caller import Caller
from turngate.protocol.conversation.chat_form import from_chat, standard_fields
from turngate.protocol.conversation.content import check_content
from turngate.protocol.conversation.messages import (
    AssistantMessage,
    Message,
    ToolMessage,
    UserMessage,
    unanswered_calls,
)
from turngate.protocol.conversation.parts import images_of
from turngate.protocol.conversation.transcript import message_id
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import new_id
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.log_events import SessionImported
from turngate.protocol.tools import Tool
from turngate.protocol.utils.clock import iso
from turngate.sessions.commands.turns import encode_for_frame
from turngate.sessions.machine import choices
from turngate.sessions.machine.turn_records import HistoryEdit
from turngate.sessions.session import Session


async def import_conversation(caller: Caller, session: Session, given: list[Any]) -> None:
    """Fill a new session. Each user message begins a turn, so that it can be truncated or forked there."""
    if not caller.operator:
        raise TurngateError("forbidden", "only the operator may set messages")
    messages, can = _checked(given), await session.capabilities()
    choices.require(can.images or not any(images_of(each.content) for each in messages), "images")
    shown: list[JsonObject] = []
    edits: list[HistoryEdit] = []
    for index, message in enumerate(messages):
        if isinstance(message, UserMessage) or not edits:
            edits.append(HistoryEdit(new_id("turn"), []))
        fields = _with_advertised_names(standard_fields(message), session.config.offered)
        edits[-1].messages.append(fields)
        place = {"turnId": edits[-1].turn_id, "createdAt": iso(session.config.created_at)}
        failure = {"isError": message.is_error} if isinstance(message, ToolMessage) else {}
        shown.append({"id": message_id(1, index), **fields, **failure, **place})
    encode_for_frame(shown, "messages")
    session.machine.inherit(SessionImported(messages=shown))
    if can.history:
        for edit in edits:
            session.machine.inherit_history(edit)


def _checked(given: list[Any]) -> list[Message]:
    """Providers refuse a history whose calls and results do not pair up, and would do so in every turn."""
    messages: list[Message] = []
    for index, value in enumerate(given):
        name = f"messages.{index}"
        if isinstance(value, dict) and value.get("role") in ("system", "developer"):
            raise TurngateError("invalid_request", f"{name}: give the instructions as systemPrompt")
        try:
            message = from_chat(value)
        except msgspec.ValidationError as error:
            raise TurngateError("invalid_request", f"{name}: {error}") from None
        waiting = [call.id for call in unanswered_calls(messages)]
        if isinstance(message, ToolMessage) and message.tool_call_id not in waiting:
            raise TurngateError("invalid_request", f"{name}: tool_call_id is not that of an open call")
        if waiting and not isinstance(message, ToolMessage):
            raise TurngateError("invalid_request", f"{name}: the calls before it need their results first")
        if not isinstance(message, AssistantMessage):
            is_result = isinstance(message, ToolMessage)
            content = check_content(value["content"], name, allow_empty=is_result)
            message = msgspec.structs.replace(message, content=content)
        elif not message.parts:
            continue  # A turn that failed may have left an empty answer.
        messages.append(message)
    if unanswered_calls(messages):
        raise TurngateError("invalid_request", "messages: the last calls need their results")
    if not messages:
        raise TurngateError("invalid_request", "messages: they are all empty")
    return messages


def _with_advertised_names(message: JsonObject, tools: list[Tool]) -> JsonObject:
    """Rename calls to the names that the model is offered, or it would copy names that do not work."""
    advertised = {tool.name: tool.advertised for tool in tools}
    for function in (call["function"] for call in message.get("tool_calls", ())):
        function["name"] = advertised.get(function["name"], function["name"])
    return message
