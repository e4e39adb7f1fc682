"""AG-UI's messages and content, to and from the gateway's."""

from turngate.api.adapters.bodies import AguiMessage, AguiPart
from turngate.api.adapters.dialect import image_part, media_type
from turngate.api.adapters.view import Kind, TextPart, ToolCallPart, TurnView, declared_name
from turngate.protocol.content import Content, Message
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.transcript import for_model
from turngate.sessions.machine.records import Answer
from turngate.sessions.session import Session

HISTORY_MESSAGES = 1000
HISTORY_BYTES = 8 * 1024 * 1024
"""`@ag-ui/client` refuses an event over 10 MiB."""


def content_of(message: AguiMessage) -> Content:
    """Not checked yet."""
    if isinstance(message.content, dict):
        raise TurngateError("invalid_request", "messages: content must be text or a list of parts")
    if isinstance(message.content, list):
        return [_part_of(part) for part in message.content] or ""
    return message.content or ""


def _part_of(part: AguiPart) -> JsonObject:
    if part.type != "image":
        return {"type": part.type, "text": part.text}
    if part.source and part.source.type == "data":
        return image_part(f"data:{part.source.mime_type};base64,{part.source.value}")
    return image_part(part.source and part.source.value)


def wire_content(content: Content) -> Content:
    if isinstance(content, str):
        return content
    return [part if part["type"] == "text" else _wire_image(part["image_url"]["url"]) for part in content]


def _wire_image(url: str) -> JsonObject:
    source = {"type": "data", "value": url.partition(",")[2], "mimeType": media_type(url)}
    return {"type": "image", "source": source}


def message_id(turn_id: str, round: int, kind: Kind = "text") -> str:
    return f"{turn_id}-{kind}-{round}"


def result_message(call_id: str, result: Answer) -> JsonObject:
    content = wire_content(for_model(result.content, result.is_error))
    return {"id": f"{call_id}-result", "role": "tool", "toolCallId": call_id, "content": content}


def _tool_call(call_id: str, name: str, arguments: str) -> JsonObject:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def turn_messages(view: TurnView, held_calls: set[str]) -> list[JsonObject]:
    """Read the turn so far. A call with no result is left out, unless the client has it already."""
    found: dict[str, JsonObject] = {}
    for part in view.parts:
        if isinstance(part, TextPart):
            name = message_id(view.turn_id, part.round, part.kind)
            if text := part.read():
                role = "assistant" if part.kind == "text" else "reasoning"
                found.setdefault(name, {"id": name, "role": role})["content"] = text
        elif part.result or part.id in held_calls:
            _add_call(found, message_id(view.turn_id, part.round), part)
    return list(found.values())


def _add_call(found: dict[str, JsonObject], parent: str, use: ToolCallPart) -> None:
    calls = found.setdefault(parent, {"id": parent, "role": "assistant"}).setdefault("toolCalls", [])
    calls.append(_tool_call(use.id, use.name, encode(use.args).decode()))
    if use.result:
        found[use.id] = result_message(use.id, use.result)


async def history(session: Session, view: TurnView | None) -> list[JsonObject]:
    """The newest part of the conversation, up to and including the input of the turn in `view`."""
    stored = (await session.messages(None, HISTORY_MESSAGES)).messages
    found: list[JsonObject] = []
    caller = ""
    for message in stored:
        if view and message["turnId"] == view.turn_id:
            break
        name = f"{message['turnId']}-{message['id']}"
        if message["role"] == "assistant":
            found += _stored_answer(session, caller := name, message)
        elif message["role"] == "tool":
            call_id = f"{caller}-{message['tool_call_id']}"
            found.append(result_message(call_id, Answer(message["content"], False)))
        else:
            found.append({"id": name, "role": "user", "content": wire_content(message["content"])})
    if view:
        found.append({"id": view.turn_id, "role": "user", "content": wire_content(view.input)})
    room, first = HISTORY_BYTES, len(found)
    while first and (room := room - len(encode(found[first - 1]))) >= 0:
        first -= 1
    while first < len(found) and found[first]["role"] == "tool":
        first += 1
    return found[first:]


def _stored_answer(session: Session, name: str, message: Message) -> list[JsonObject]:
    answer: JsonObject = {"id": name, "role": "assistant", "content": message["content"] or ""}
    for call in message.get("tool_calls", ()):
        function = call["function"]
        tool = declared_name(str(function["name"]), session.config.tools)
        answer.setdefault("toolCalls", []).append(
            _tool_call(f"{name}-{call['id']}", tool, function["arguments"])
        )
    if reasoning := message.get("reasoning_content"):
        return [{"id": f"{name}-reasoning", "role": "reasoning", "content": reasoning}, answer]
    return [answer]
