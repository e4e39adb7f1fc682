"""Makes a conversation acceptable to a strict provider, whatever a model or a client once put in it."""

import hashlib
import re
from collections.abc import Sequence

from msgspec.structs import replace

from turngate.protocol.conversation.messages import (
    AssistantMessage,
    Message,
    ToolCallPart,
    ToolMessage,
    UserMessage,
    error_result,
)
from turngate.protocol.conversation.parts import ImagePart, Part, PdfPart, TextPart
from turngate.protocol.conversation.uploads import MAX_NATIVE_PDF_PAGES

UNANSWERED = "the turn ended before this call was answered; it may or may not have run"

_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]")
_MAX_NAME_LENGTH = 64
_MAX_PDF_CHARACTERS = 20_000_000
"""Of base64 in one request. The smallest limit on a whole request is Anthropic's 32 MB."""
IMAGE_PLACEHOLDER = TextPart("(an image that this model does not accept)")


def safe_name(name: str) -> str:
    """`name` in the alphabet and length that providers accept for tool names."""
    return _NOT_IN_NAMES.sub("_", name)[:_MAX_NAME_LENGTH] or "_"


def sanitize(messages: Sequence[Message]) -> list[Message]:
    """In the result, every call is well-formed and has exactly one result, and no message is empty."""
    result: list[Message] = []
    waiting: list[str] = []
    for message in messages:
        if isinstance(message, ToolMessage):
            if message.tool_call_id in waiting:
                waiting.remove(message.tool_call_id)
                result.append(message)
            continue
        result += [error_result(call_id, UNANSWERED) for call_id in waiting]
        waiting = []
        if isinstance(message, AssistantMessage) and (waiting := [call.id for call in message.tool_calls]):
            parts = [_well_formed(p) if isinstance(p, ToolCallPart) else p for p in message.parts]
            result.append(replace(message, parts=parts))
        elif message.content:
            result.append(message)
    return result + [error_result(call_id, UNANSWERED) for call_id in waiting]


def with_call_ids(messages: Sequence[Message], pattern: str, *, unique: bool) -> list[Message]:
    """Replace each call id that does not fit `pattern` or, if they must be unique, that was used before.

    The new id is nine letters and digits, which every provider takes. It is the same in every request.
    """
    fits = re.compile(pattern).fullmatch
    ids: dict[str, str] = {}
    used: set[str] = set()

    def renamed(call: ToolCallPart) -> ToolCallPart:
        new = call.id
        while not fits(new) or (unique and new in used):
            new = hashlib.sha256(f"{len(used)} {new}".encode()).hexdigest()[:9]
        used.add(new)
        ids[call.id] = new
        return replace(call, id=new)

    result: list[Message] = []
    for message in messages:
        if isinstance(message, AssistantMessage):
            parts = [renamed(part) if isinstance(part, ToolCallPart) else part for part in message.parts]
            message = replace(message, parts=parts)
        elif isinstance(message, ToolMessage):
            message = replace(message, tool_call_id=ids.get(message.tool_call_id, message.tool_call_id))
        result.append(message)
    return result


def with_pdfs_as_text(messages: Sequence[Message], *, native: bool) -> list[Message]:
    """Replace each PDF with its text. With `native`, only those for which the request has no room left.

    The earliest PDFs get the room, so that a new one does not change how the conversation begins.
    """
    pages, characters = (MAX_NATIVE_PDF_PAGES, _MAX_PDF_CHARACTERS) if native else (0, 0)

    def accepted(part: Part) -> Part:
        nonlocal pages, characters
        if not isinstance(part, PdfPart):
            return part
        if part.pages > pages or len(part.url) > characters:
            return TextPart(part.text)
        pages, characters = pages - part.pages, characters - len(part.url)
        return part

    return [
        replace(message, content=[*map(accepted, message.content)])
        if isinstance(message, UserMessage | ToolMessage) and isinstance(message.content, list)
        else message
        for message in messages
    ]


def without_earlier_images(messages: Sequence[Message]) -> list[Message]:
    """The conversation with a placeholder for each image that came before the user's last message."""
    last = max((index for index, m in enumerate(messages) if isinstance(m, UserMessage)), default=0)
    return [*map(_without_images, messages[:last]), *messages[last:]]


def _without_images(message: Message) -> Message:
    if isinstance(message.content, str):
        return message
    parts = [IMAGE_PLACEHOLDER if isinstance(part, ImagePart) else part for part in message.content]
    return replace(message, content=parts)


def _well_formed(call: ToolCallPart) -> ToolCallPart:
    arguments = call.arguments if isinstance(call.parse_arguments(), dict) else "{}"
    return ToolCallPart(call.id, safe_name(call.name), arguments, call.provider_data)
