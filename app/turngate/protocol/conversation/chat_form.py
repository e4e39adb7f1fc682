"""Messages as JSON in OpenAI's chat form, in which histories are stored and cross a runtime's pipe.

Fields that this module does not know become `provider_data`, and are written back where they stood.

Chat form joins an answer's text into one field and its reasoning into another. If that would lose the order
of the parts or their provider data, the message also gets a `layout`, which says how to split them again.
"""

from typing import Annotated, Any, Literal

import msgspec

from turngate.protocol.conversation.messages import (
    ERROR_PREFIX,
    AssistantMessage,
    AssistantPart,
    Message,
    ReasoningPart,
    SystemMessage,
    ToolCallPart,
    ToolMessage,
    UserMessage,
    role_of,
)
from turngate.protocol.conversation.parts import Content, TextPart, text_of
from turngate.protocol.jsonio import JsonObject


class _Function(msgspec.Struct):
    name: str
    arguments: str = "{}"


class _Call(msgspec.Struct):
    id: str
    function: _Function
    type: Literal["function"] = "function"


class _Span(msgspec.Struct, omit_defaults=True):
    """One part in a `layout`: the next `length` characters of the text or the reasoning, or the next call."""

    type: Literal["reasoning", "text", "tool_call"]
    length: Annotated[int, msgspec.Meta(ge=0)] = 0
    provider_data: JsonObject | None = None


class _System(msgspec.Struct, tag_field="role", tag="system"):
    content: Content


class _User(_System, tag="user"):
    pass


class _Tool(_System, tag="tool"):
    tool_call_id: str
    is_error: bool | None = None


class _Assistant(msgspec.Struct, tag_field="role", tag="assistant"):
    content: Content | None = None
    reasoning_content: str | None = None
    tool_calls: list[_Call] | None = None
    layout: list[_Span] | None = None
    thinking_blocks: list[JsonObject] | None = None
    """Signed reasoning, as store format 1 holds it."""


def from_chat(value: Any) -> Message:
    """Read one message from decoded JSON. Raises `msgspec.ValidationError` if it has the wrong shape."""
    known = msgspec.convert(value, _System | _User | _Tool | _Assistant)
    data = _other_fields(value, "role", *known.__struct_fields__)
    if isinstance(known, _Assistant):
        return AssistantMessage(_read_parts(known, value), data)
    if isinstance(known, _Tool):
        is_error = _looks_failed(known.content) if known.is_error is None else known.is_error
        return ToolMessage(known.tool_call_id, known.content, is_error, data)
    return (UserMessage if isinstance(known, _User) else SystemMessage)(known.content, data)


def to_chat(message: Message) -> JsonObject:
    """The whole message as plain JSON values. `from_chat` gives the same message back."""
    fields = standard_fields(message) | (message.provider_data or {})
    if isinstance(message, ToolMessage) and message.is_error != _looks_failed(message.content):
        fields["is_error"] = message.is_error
    elif isinstance(message, AssistantMessage):
        for written, call in zip(fields.get("tool_calls", ()), message.tool_calls, strict=True):
            written |= call.provider_data or {}
        if message.parts != _in_usual_order(message.reasoning, message.content, message.tool_calls):
            fields["layout"] = msgspec.to_builtins([_span(part) for part in message.parts])
    return fields


def standard_fields(message: Message) -> JsonObject:
    """The message without provider data, and without the fields that only Turngate reads."""
    fields: JsonObject = {"role": role_of(message)}
    if isinstance(message, ToolMessage):
        fields["tool_call_id"] = message.tool_call_id
    fields["content"] = msgspec.to_builtins(message.content)
    if isinstance(message, AssistantMessage):
        if reasoning := message.reasoning:
            fields["reasoning_content"] = reasoning
        if calls := message.tool_calls:
            fields["content"] = fields["content"] or None
            fields["tool_calls"] = [
                {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
                for c in calls
            ]
    return fields


def _read_parts(known: _Assistant, value: JsonObject) -> list[AssistantPart]:
    reasoning, text = known.reasoning_content or "", text_of(known.content)
    calls = [
        ToolCallPart(
            call.id,
            call.function.name,
            call.function.arguments,
            _other_fields(given, *call.__struct_fields__),
        )
        for call, given in zip(known.tool_calls or (), value.get("tool_calls") or (), strict=True)
    ]
    if known.layout is not None and (parts := _split(known.layout, reasoning, text, calls)):
        return parts
    signed = [
        ReasoningPart(str(block.get("thinking", "")), _other_fields(block, "thinking"))
        for block in known.thinking_blocks or ()
    ]
    return [*signed, *_in_usual_order("" if signed else reasoning, text, calls)]


def _split(layout: list[_Span], reasoning: str, text: str, calls: list[ToolCallPart]) -> list[AssistantPart]:
    """The parts that `layout` describes. There are none if it no longer fits, as after a client's edit."""
    parts: list[AssistantPart] = []
    for span in layout:
        if span.type == "tool_call" and calls:
            parts.append(calls[0])
            calls = calls[1:]
        elif span.type == "text" and span.length <= len(text):
            parts.append(TextPart(text[: span.length], span.provider_data))
            text = text[span.length :]
        elif span.type == "reasoning" and span.length <= len(reasoning):
            parts.append(ReasoningPart(reasoning[: span.length], span.provider_data))
            reasoning = reasoning[span.length :]
        else:
            return []
    return [] if reasoning or text or calls else parts


def _span(part: AssistantPart) -> _Span:
    if isinstance(part, ToolCallPart):
        return _Span("tool_call")
    return _Span("text" if isinstance(part, TextPart) else "reasoning", len(part.text), part.provider_data)


def _in_usual_order(reasoning: str, text: str, calls: list[ToolCallPart]) -> list[AssistantPart]:
    return [*([ReasoningPart(reasoning)] if reasoning else ()), *([TextPart(text)] if text else ()), *calls]


def _other_fields(fields: JsonObject, *known: str) -> JsonObject | None:
    return {key: value for key, value in fields.items() if key not in known} or None


def _looks_failed(content: Content) -> bool:
    return text_of(content).startswith(ERROR_PREFIX)
