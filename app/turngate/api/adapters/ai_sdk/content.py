"""The AI SDK's message parts and tool outputs, to and from the gateway's content."""

import contextlib
from typing import Any

from turngate.api.adapters.base import posted_file
from turngate.api.adapters.request_models import ChatPart
from turngate.protocol.conversation.parts import (
    Content,
    FilePart,
    ImagePart,
    Part,
    TextPart,
    as_parts,
    files_of,
    images_of,
)
from turngate.protocol.conversation.transcript import LoggedCall
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject, encode, parse

_OUTPUT_TYPE = "outputType"


def input_parts(parts: list[ChatPart]) -> list[Part | JsonObject]:
    """Data parts are left out. They belong to the application, and the SDK keeps them from a model too."""
    return [
        posted_file(part.url, part.filename)
        if part.type == "file"
        else {"type": part.type, "text": part.text}
        for part in parts
        if not part.type.startswith("data-")
    ]


def output_to_content(output: Any) -> Content:
    """Text stays text, a list of parts with a file stays parts, and any other output becomes JSON."""
    if isinstance(output, str):
        return output
    if isinstance(output, list):
        parts = [part for part in map(_output_part, output) if part]
        if len(parts) == len(output) and (images_of(parts) or files_of(parts)):
            return parts
    return encode(output).decode()


def _output_part(value: Any) -> Part | None:
    match value:
        case {"type": "text", "text": str(text)}:
            return TextPart(text)
        case {"type": "file", "url": str(url)} if url.startswith(("data:", "file_")):
            return posted_file(url, value.get("filename"))
    return None


def output_details(output: Any) -> JsonObject | None:
    """Names an output's type where its text would mislead, as with the number 42 or the string "[1]"."""
    if isinstance(output, str):
        return {_OUTPUT_TYPE: "text"} if output.startswith(("{", "[")) else None
    return None if isinstance(output, dict | list) else {_OUTPUT_TYPE: "json"}


def shown_output(call: LoggedCall) -> Any:
    content = call.output.content if call.output else ""
    if isinstance(content, list):
        return sdk_parts(content)
    kind = ((call.answer and call.answer.details) or {}).get(_OUTPUT_TYPE)
    if kind == "json" or (kind != "text" and content.startswith(("{", "["))):
        with contextlib.suppress(TurngateError):
            return parse(content.encode())
    return content


def sdk_parts(content: Content) -> list[JsonObject]:
    return [_sdk_part(part) for part in as_parts(content)]


def _sdk_part(part: Part) -> JsonObject:
    if isinstance(part, ImagePart):
        return {"type": "file", "mediaType": part.media_type, "url": part.url}
    if isinstance(part, FilePart):
        file = part.file
        return {"type": "file", "mediaType": file.media_type, "filename": file.filename, "url": file.file_id}
    return {"type": "text", "text": part.text}
