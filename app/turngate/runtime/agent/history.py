"""A conversation in OpenAI chat form: making its messages, checking a client's, and keeping it sendable."""

import re
from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from turngate.protocol.content import Content, Message, check_content
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject, decode, scrub, too_deep

ERROR_PREFIX = "ERROR: "
UNANSWERED = "the turn ended before this call was answered; it may or may not have run"
MAX_ARGUMENT_DEPTH = 100
"""Leaves room for the frames that carry the arguments, within the depth that clients accept."""

_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]")
_MAX_NAME_LENGTH = 64


def user_message(content: Content) -> Message:
    return {"role": "user", "content": content}


def note(text: str) -> Message:
    """A notice from the runtime to the model. What it quotes cannot close the note early."""
    return user_message(f"<SYSTEM>\n{text.replace('</SYSTEM>', '</ SYSTEM>')}\n</SYSTEM>")


def is_note(message: Message) -> bool:
    return isinstance(message["content"], str) and message["content"].startswith("<SYSTEM>\n")


def tool_message(call_id: str, content: Content, *, is_error: bool = False) -> Message:
    if is_error and isinstance(content, str):
        content = ERROR_PREFIX + content
    elif is_error and isinstance(content, list):
        lead, rest = (content[0]["text"], content[1:]) if content[0]["type"] == "text" else ("", content)
        content = [{"type": "text", "text": ERROR_PREFIX + lead}, *rest]
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def arguments_of(call: JsonObject) -> Any:
    """A call's arguments, or None if they are not JSON."""
    data = scrub(call["function"]["arguments"].encode())
    try:
        return None if too_deep(data, MAX_ARGUMENT_DEPTH) else decode(data)
    except msgspec.DecodeError:
        return None


def unanswered_calls(messages: Sequence[Message]) -> list[JsonObject]:
    """The calls of the closing round that have no result yet."""
    answered = set()
    for message in reversed(messages):
        if message["role"] != "tool":
            return [call for call in message.get("tool_calls", ()) if call["id"] not in answered]
        answered.add(message["tool_call_id"])
    return []


def safe_name(name: str) -> str:
    """`name` in the alphabet and length that providers accept for tool names and call ids."""
    return _NOT_IN_NAMES.sub("_", name)[:_MAX_NAME_LENGTH] or "_"


def sendable(messages: Sequence[Message]) -> list[Message]:
    """The conversation as a strict provider takes it, whatever a model or a client once put in it.

    Every call is well-formed and has exactly one result, and no assistant message is empty.
    """
    result: list[Message] = []
    waiting: list[str] = []
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] in waiting:
                waiting.remove(message["tool_call_id"])
                result.append(message)
            continue
        result += [tool_message(call_id, UNANSWERED, is_error=True) for call_id in waiting]
        calls = message.get("tool_calls", ())
        waiting = [call["id"] for call in calls]
        if calls:
            result.append({**message, "tool_calls": [_well_formed(call) for call in calls]})
        elif message["content"]:
            result.append(message)
    return result + [tool_message(call_id, UNANSWERED, is_error=True) for call_id in waiting]


def without_earlier_images(messages: Sequence[Message]) -> list[Message]:
    """The conversation with a remark in place of each image from before the user's last message."""
    last = max((index for index, message in enumerate(messages) if message["role"] == "user"), default=0)
    remark = {"type": "text", "text": "(an image that this model does not accept)"}
    return [
        {**message, "content": [part if part["type"] == "text" else remark for part in message["content"]]}
        if index < last and isinstance(message["content"], list)
        else message
        for index, message in enumerate(messages)
    ]


def _well_formed(call: JsonObject) -> JsonObject:
    function = call["function"]
    arguments = function["arguments"] if isinstance(arguments_of(call), dict) else "{}"
    return {**call, "function": {"name": safe_name(function["name"]), "arguments": arguments}}


class _Function(msgspec.Struct):
    name: str
    arguments: str = "{}"


class _Call(msgspec.Struct):
    id: str
    function: _Function
    type: Literal["function"] = "function"
    extra_content: JsonObject | msgspec.UnsetType = msgspec.UNSET


class _User(msgspec.Struct, tag_field="role", tag="user"):
    content: Content


class _Assistant(msgspec.Struct, tag_field="role", tag="assistant"):
    content: Content | None = None
    tool_calls: list[_Call] | None = None
    reasoning_content: str | None = None
    thinking_blocks: list[JsonObject] | None = None

    def __post_init__(self) -> None:
        ids = [call.id for call in self.tool_calls or ()]
        if len(set(ids)) < len(ids):
            raise ValueError("two tool calls have the same id")


class _Tool(msgspec.Struct, tag_field="role", tag="tool"):
    tool_call_id: str
    content: Content


def check_history(messages: Sequence[Any]) -> list[Message]:
    """A client's messages with only the fields that providers know. One bad message refuses them all."""
    checked = []
    for index, entry in enumerate(messages):
        try:
            fields = msgspec.to_builtins(msgspec.convert(entry, _User | _Assistant | _Tool))
            if isinstance(fields["content"], list):
                fields["content"] = check_content(fields["content"], fields["role"])
        except (msgspec.ValidationError, TurngateError) as error:
            raise TurngateError("invalid_request", f"history[{index}]: {str(error)[:300]}") from None
        checked.append({k: v for k, v in fields.items() if v or k in ("content", "tool_call_id")})
    return checked
