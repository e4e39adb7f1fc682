"""The messages that enter a history from elsewhere than the model: the runtime's notes, and a client's."""

from collections.abc import Sequence
from typing import Any

import msgspec

from turngate.protocol.conversation.chat_form import from_chat
from turngate.protocol.conversation.content import check_content
from turngate.protocol.conversation.messages import (
    AssistantMessage,
    Message,
    SystemMessage,
    UserMessage,
    role_of,
)
from turngate.protocol.errors import TurngateError


def note(text: str) -> UserMessage:
    """A notice from the runtime to the model. The text inside cannot close the note early."""
    return UserMessage(f"<SYSTEM>\n{text.replace('</SYSTEM>', '</ SYSTEM>')}\n</SYSTEM>")


def is_note(message: Message, opening: str = "") -> bool:
    return isinstance(message.content, str) and message.content.startswith(f"<SYSTEM>\n{opening}")


def check_history(entries: Sequence[Any]) -> list[Message]:
    """Read the messages that a client gives in chat form. One bad message refuses them all."""
    messages = []
    for index, entry in enumerate(entries):
        try:
            messages.append(_check_message(entry))
        except (msgspec.ValidationError, ValueError, TurngateError) as error:
            raise TurngateError("invalid_request", f"history[{index}]: {str(error)[:300]}") from None
    return messages


def _check_message(entry: Any) -> Message:
    message = from_chat(entry)
    if isinstance(message, SystemMessage):
        raise ValueError("the system prompt is not part of the history")
    if isinstance(message, AssistantMessage):
        if len({call.id for call in message.tool_calls}) < len(message.tool_calls):
            raise ValueError("two tool calls have the same id")
    elif isinstance(message.content, list):
        return msgspec.structs.replace(message, content=check_content(entry["content"], role_of(message)))
    return message
