"""AG-UI's messages and content, to and from the gateway's."""

from typing import Any

from turngate.api.adapters.base import posted_file, simplest
from turngate.api.adapters.request_models import AguiMessage, AguiPart
from turngate.protocol.conversation.parts import (
    Content,
    FilePart,
    ImagePart,
    JsonContent,
    Part,
    load_content,
    text_of,
)
from turngate.protocol.conversation.reducer import TurnReducer, declared_name
from turngate.protocol.conversation.transcript import StreamedText, TextKind, ToolOutput, chat_call, for_model
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject, encode
from turngate.sessions.commands.posted_messages import Prompt, split_input
from turngate.sessions.session import Session

NOTE_ROLE = "developer"
"""The role of an input that the application wrote."""
STEER = "-steer"
"""Ends the id of a user's message that did not begin its turn."""
HISTORY_MESSAGES = 1000
HISTORY_BYTES = 8 * 1024 * 1024
"""`@ag-ui/client` refuses an event over 10 MiB."""


def content_of(message: AguiMessage) -> Content:
    """A posted message's content, which the caller still has to check."""
    if isinstance(message.content, dict):
        raise TurngateError("invalid_request", "messages: content must be text or a list of parts")
    if isinstance(message.content, list):
        return [_part_of(part) for part in message.content] or ""
    return message.content or ""


def _part_of(part: AguiPart) -> Any:
    """A part that is incomplete or of an unknown type is passed on, for the session to refuse."""
    if part.type not in ("image", "document"):
        return {"type": part.type, "text": part.text}
    source = part.source.value if part.source else None
    if part.source and part.source.type == "data":
        source = f"data:{part.source.mime_type};base64,{source}"
    metadata = part.metadata if isinstance(part.metadata, dict) else {}
    return posted_file(source, metadata.get("filename") or metadata.get("name"))


def _agui_content(content: Content) -> JsonContent:
    return content if isinstance(content, str) else [_agui_part(part) for part in content]


def _agui_part(part: Part) -> JsonObject:
    if isinstance(part, ImagePart):
        return {
            "type": "image",
            "source": {"type": "data", "value": part.base64, "mimeType": part.media_type},
        }
    if isinstance(part, FilePart):
        file = part.file
        source = {"type": "file", "value": file.file_id, "provider": "turngate", "mimeType": file.media_type}
        kind = "image" if file.is_image else "document"
        return {"type": kind, "source": source, "metadata": {"filename": file.filename}}
    return {"type": "text", "text": part.text}


def message_id(turn_id: str, round: int, kind: TextKind = "text") -> str:
    return f"{turn_id}-{kind}-{round}"


def result_message(call_id: str, output: ToolOutput) -> JsonObject:
    content = _agui_content(for_model(*output))
    return {"id": f"{call_id}-result", "role": "tool", "toolCallId": call_id, "content": content}


def turn_messages(turn: TurnReducer, sent_calls: set[str]) -> list[JsonObject]:
    """Take the turn so far. A call that has no output is left out, unless the client already has it."""
    found: dict[str, JsonObject] = {}
    for part in turn.parts:
        if isinstance(part, StreamedText):
            if text := part.take():
                name = message_id(turn.turn_id, part.round, part.kind)
                role = "assistant" if part.kind == "text" else "reasoning"
                message = found.setdefault(name, {"id": name, "role": role})
                message["content"] = message.get("content", "") + text
        elif part.output or part.id in sent_calls:
            name = message_id(turn.turn_id, part.round)
            message = found.setdefault(name, {"id": name, "role": "assistant"})
            message.setdefault("toolCalls", []).append(chat_call(part.id, part.name, part.args))
            if part.output:
                found[part.id] = result_message(part.id, part.output)
    return list(found.values())


async def history(session: Session, turn: TurnReducer | None) -> list[JsonObject]:
    """The newest part of the conversation, up to and including the input of `turn`."""
    # The running turn's calls may have no result yet, and a page would run those.
    running = session.active_turn
    stored = (await session.messages(None, HISTORY_MESSAGES)).messages
    found: list[JsonObject] = []
    answer_id = turn_id = ""
    for message in stored:
        if message["turnId"] in (turn and turn.turn_id, running and running.id):
            break
        name, is_first = f"{message['turnId']}-{message['id']}", message["turnId"] != turn_id
        turn_id = message["turnId"]
        if message["role"] == "assistant":
            found += _stored_answer(session, answer_id := name, message)
        elif message["role"] == "tool":
            call_id = f"{answer_id}-{message['tool_call_id']}"
            found.append(result_message(call_id, ToolOutput(load_content(message["content"]), False)))
        elif is_first:
            found += await _inputs(session, turn_id, load_content(message["content"]), message.get("origin"))
        else:
            found.append(_input_message(name + STEER, load_content(message["content"]), None))
    if turn:
        found += await _inputs(session, turn.turn_id, turn.input, turn.origin)
    # Keep the newest messages that fit, and do not begin with a result whose call was left out.
    room, first = HISTORY_BYTES, len(found)
    while first and (room := room - len(encode(found[first - 1]))) >= 0:
        first -= 1
    while first < len(found) and found[first]["role"] == "tool":
        first += 1
    return found[first:]


async def _inputs(session: Session, turn_id: str, content: Content, origin: str | None) -> list[JsonObject]:
    prompts = split_input(content, await session.posted_turn(turn_id)) or [Prompt(turn_id, content)]
    return [_input_message(*prompt, origin) for prompt in prompts]


def _input_message(name: str, content: Content, origin: str | None) -> JsonObject:
    if origin:  # AG-UI lets only a user's message have parts.
        return {"id": name, "role": NOTE_ROLE, "content": text_of(content)}
    return {"id": name, "role": "user", "content": _agui_content(simplest(content))}


def _stored_answer(session: Session, name: str, message: JsonObject) -> list[JsonObject]:
    answer: JsonObject = {"id": name, "role": "assistant", "content": message["content"] or ""}
    for call in message.get("tool_calls", ()):
        function = call["function"] | {
            "name": declared_name(call["function"]["name"], session.config.offered)
        }
        answer.setdefault("toolCalls", []).append(call | {"id": f"{name}-{call['id']}", "function": function})
    if reasoning := message.get("reasoning_content"):
        return [{"id": f"{name}-reasoning", "role": "reasoning", "content": reasoning}, answer]
    return [answer]
