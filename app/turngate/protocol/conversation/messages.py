"""The messages of a conversation with a model. `chat_form.py` reads and writes them as JSON.

`provider_data` holds whatever a provider attached to a message or a part, such as a signature. It is kept
as it came. Each provider API sends back the keys that it knows, and leaves the others out of its request.
"""

from collections.abc import Sequence
from typing import Any

import msgspec

from turngate.protocol.conversation.parts import Content, TextPart
from turngate.protocol.jsonio import JsonObject, decode, scrub, too_deep

ERROR_PREFIX = "ERROR: "
"""Starts the result of a failed call, because most provider APIs have no other way to say so."""
CONTEXT = "context"
"""The field of a user or tool message that holds the page's context which came with it."""
WITHHELD = "withheld"
"""The field that lists the parts of a history that the built-in runtime no longer sends to its model."""
MAX_ARGUMENT_DEPTH = 100
"""Leaves room for the frames that carry a call's arguments, within the depth that clients accept."""


class ReasoningPart(msgspec.Struct, frozen=True, tag="reasoning"):
    """The model's reasoning. `text` is empty if the provider gave it only in encrypted form."""

    text: str
    provider_data: JsonObject | None = None


class ToolCallPart(msgspec.Struct, frozen=True, tag="tool_call"):
    id: str
    name: str
    arguments: str
    """As the model wrote them, which may not be valid JSON."""
    provider_data: JsonObject | None = None

    def parse_arguments(self) -> Any:
        """The arguments as a JSON value, or None if they are not JSON."""
        data = scrub(self.arguments.encode())
        try:
            return None if too_deep(data, MAX_ARGUMENT_DEPTH) else decode(data)
        except msgspec.DecodeError:
            return None


AssistantPart = ReasoningPart | TextPart | ToolCallPart


class SystemMessage(msgspec.Struct, frozen=True, tag="system"):
    content: Content
    provider_data: JsonObject | None = None


class UserMessage(msgspec.Struct, frozen=True, tag="user"):
    content: Content
    provider_data: JsonObject | None = None


class AssistantMessage(msgspec.Struct, frozen=True, tag="assistant"):
    """One answer of the model, with its parts in the order in which they came."""

    parts: list[AssistantPart]
    provider_data: JsonObject | None = None

    @property
    def content(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, TextPart))

    @property
    def reasoning(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, ReasoningPart))

    @property
    def tool_calls(self) -> list[ToolCallPart]:
        return [part for part in self.parts if isinstance(part, ToolCallPart)]


class ToolMessage(msgspec.Struct, frozen=True, tag="tool"):
    """The result of one tool call, as the model reads it."""

    tool_call_id: str
    content: Content
    is_error: bool = False
    provider_data: JsonObject | None = None


Message = SystemMessage | UserMessage | AssistantMessage | ToolMessage


def role_of(message: Message) -> str:
    return str(message.__struct_config__.tag)


def field_of(message: Message, name: str) -> Any:
    """One of the fields that chat form does not define, which are kept in `provider_data`."""
    return message.provider_data.get(name) if message.provider_data else None


def error_result(call_id: str, content: Content) -> ToolMessage:
    """The result of a failed call, with `ERROR_PREFIX` before its content."""
    if isinstance(content, str):
        content = ERROR_PREFIX + content
    elif isinstance(content[0], TextPart):
        content = [TextPart(ERROR_PREFIX + content[0].text), *content[1:]]
    else:
        content = [TextPart(ERROR_PREFIX), *content]
    return ToolMessage(call_id, content, is_error=True)


def unanswered_calls(messages: Sequence[Message]) -> list[ToolCallPart]:
    """The calls of the last model round that have no result yet."""
    answered = set()
    for message in reversed(messages):
        if not isinstance(message, ToolMessage):
            calls = message.tool_calls if isinstance(message, AssistantMessage) else []
            return [call for call in calls if call.id not in answered]
        answered.add(message.tool_call_id)
    return []


def replace_arguments(messages: list[Message], call_id: str, arguments: str) -> None:
    """Change one call of the last model round."""
    for index in reversed(range(len(messages))):
        if isinstance(answer := messages[index], AssistantMessage):
            parts = [
                msgspec.structs.replace(part, arguments=arguments)
                if isinstance(part, ToolCallPart) and part.id == call_id
                else part
                for part in answer.parts
            ]
            messages[index] = msgspec.structs.replace(answer, parts=parts)
            return
