"""What a model is shown of a history: only the newest context, and nothing that is withheld.

A history is only ever appended to, so these facts are fields of its messages, and a restore keeps them:

- `context`, on a user or tool message, replaces all earlier ones. It is shown with the message that brought
  it, so the start of a request stays the same, and cached, for as long as the context does.
- `withheld` lists parts of earlier messages that are no longer sent.
- `refused`, on an answer, says how the provider stopped it: with `content_filter` or with an `error`.
- `unfinished`, on an answer, says that it broke off at its `length` or in an `error`.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from turngate.protocol.conversation.messages import (
    CONTEXT,
    WITHHELD,
    AssistantMessage,
    Message,
    ToolMessage,
    UserMessage,
    field_of,
)
from turngate.protocol.conversation.parts import (
    Content,
    ImagePart,
    Part,
    PdfPart,
    TextPart,
    as_parts,
    images_of,
)
from turngate.protocol.conversation.tagged_text import unwrap, wrap
from turngate.runtime.providers.sanitize import IMAGE_PLACEHOLDER

REFUSED, UNFINISHED = "refused", "unfinished"
_NO_TEXT = "(left out, because the model's provider refused it)"
M = TypeVar("M", bound=Message)


class Withheld(NamedTuple):
    position: int
    part: Literal["text", "images", "context", "resent", "removed"]
    """The last two are a whole message: a later attempt at its turn has superseded it, or a page lacks it."""
    model: str | None = None
    """Set for images, which another model may well take."""


def with_field(message: M, name: str, value: Any) -> M:
    return replace(message, provider_data={**(message.provider_data or {}), name: value})


def split_context(message: Message) -> tuple[Message, str | None]:
    """The message without its context, and that context. Store format 1 has it as a leading text part."""
    if message.provider_data and CONTEXT in message.provider_data:
        context = message.provider_data[CONTEXT]
        return with_field(message, CONTEXT, None), context if isinstance(context, str) else None
    if isinstance(message, UserMessage) and isinstance(parts := message.content, list):
        index = int(len(parts) > 1 and _unwrapped("recap", parts[0]) is not None)
        if len(parts) > index + 1 and (context := _unwrapped("context", parts[index])) is not None:
            return UserMessage([*parts[:index], *parts[index + 1 :]], {CONTEXT: None}), context
    return message, None


def resolve(history: Sequence[Message], model: str, also: Iterable[Withheld] = ()) -> list[Message]:
    """The history with its fields applied, message for message. One that is not to be sent is empty."""
    messages: list[Message] = []
    withheld, newest = list(also), None
    for entry in history:
        message, context = split_context(entry)
        if context is not None:
            newest = len(messages), context
        if listed := field_of(message, WITHHELD):
            withheld += _read_withheld(listed)
            message = with_field(message, WITHHELD, None)
        messages.append(message)
    if newest:
        messages[newest[0]] = with_field(messages[newest[0]], CONTEXT, newest[1])
    for position, part, only_for in withheld:
        if only_for in (None, model) and 0 <= position < len(messages):
            unanswered = any(isinstance(m, UserMessage) for m in messages[position + 1 : position + 2])
            messages[position] = _without(messages[position], part, unanswered)
    return messages


def render(message: Message) -> Message:
    """A resolved message with its context as text: before a user's words, or after a tool's result."""
    if not (context := field_of(message, CONTEXT)) or isinstance(message, AssistantMessage):
        return message
    shown, own = TextPart(wrap("context", context)), as_parts(message.content or [])
    return replace(message, content=[*own, shown] if isinstance(message, ToolMessage) else [shown, *own])


def _without(message: Message, part: str, unanswered: bool) -> Message:
    if part == "context":
        return with_field(message, CONTEXT, None)
    if isinstance(message, AssistantMessage):
        # Its calls go too, and `sanitize` then drops their results.
        return AssistantMessage([] if part in ("resent", "removed") else [TextPart(_NO_TEXT)])
    content: Content = ""
    if part == "images":
        content = [_as_text(p) for p in as_parts(message.content or [])]
    elif part == "text" and not (unanswered and isinstance(message, UserMessage)):
        images = images_of(message.content)
        content = [TextPart(_NO_TEXT), *images] if images else _NO_TEXT
    return replace(message, content=content)


def _as_text(part: Part) -> Part:
    if isinstance(part, PdfPart):
        return TextPart(part.text)
    return IMAGE_PLACEHOLDER if isinstance(part, ImagePart) else part


def _unwrapped(tag: str, part: Part) -> str | None:
    return unwrap(tag, part.text) if isinstance(part, TextPart) else None


def _read_withheld(listed: Any) -> list[Withheld]:
    try:
        return msgspec.convert(listed, list[Withheld])
    except msgspec.ValidationError:
        return []  # A client's own history may use this name for something else.
