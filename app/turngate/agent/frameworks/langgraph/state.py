"""A graph's state as our checkpoints hold it, and our messages as LangChain's."""

import base64
from collections.abc import Mapping
from typing import Any
from uuid import uuid4

from langchain_core import messages as lc
from langgraph.checkpoint.serde.base import SerializerProtocol

from turngate.agent.checkpoints import State
from turngate.protocol.conversation.messages import AssistantMessage, Message, ToolCallPart, ToolMessage
from turngate.protocol.conversation.parts import Content, ImagePart, text_of
from turngate.protocol.ids import new_id
from turngate.protocol.jsonio import encode


def dump_state(values: Mapping[str, Any], serde: SerializerProtocol) -> State:
    """Lists and dicts are split into their items, so that a checkpoint holds only the new ones."""

    def dump(value: Any) -> str:
        kind, data = serde.dumps_typed(value)
        return f"{kind}:{base64.b64encode(data).decode()}"

    state: State = {}
    for name, value in values.items():
        if type(value) is list:
            state[name] = ["list", *map(dump, value)]
        elif type(value) is dict:
            state[name] = ["dict", *(dump({key: item}) for key, item in value.items())]
        else:
            state[name] = ["value", dump(value)]
    return state


def load_state(state: State, serde: SerializerProtocol) -> dict[str, Any]:
    def load(text: str) -> Any:
        kind, _, data = text.partition(":")
        return serde.loads_typed((kind, base64.b64decode(data)))

    values: dict[str, Any] = {}
    for name, (shape, *dumped) in state.items():
        items = [load(text) for text in dumped]
        if shape == "dict":
            values[name] = {key: value for item in items for key, value in item.items()}
        else:
            values[name] = items if shape == "list" else items[0]
    return values


def call_of(call: lc.ToolCall) -> ToolCallPart:
    return ToolCallPart(call["id"] or new_id("call"), call["name"], encode(call["args"]).decode())


def message_content(content: Content) -> str | list[str | dict[Any, Any]]:
    if isinstance(content, str):
        return content
    return [
        {"type": "image", "base64": part.base64, "mime_type": part.media_type}
        if isinstance(part, ImagePart)
        else {"type": "text", "text": text_of([part])}
        for part in content
    ]


def from_chat(message: Message) -> lc.BaseMessage:
    content, message_id = message_content(message.content), str(uuid4())
    if isinstance(message, AssistantMessage):
        calls = [{"id": c.id, "name": c.name, "args": c.parse_arguments() or {}} for c in message.tool_calls]
        return lc.AIMessage(content, id=message_id, tool_calls=calls)
    if isinstance(message, ToolMessage):
        status = "error" if message.is_error else "success"
        return lc.ToolMessage(content, id=message_id, tool_call_id=message.tool_call_id, status=status)
    return lc.HumanMessage(content, id=message_id)
