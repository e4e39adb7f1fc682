"""The AI SDK's message parts and tool outputs, to and from the gateway's content."""

import contextlib
from typing import Any

from turngate.api.adapters.base import image_part, media_type
from turngate.api.adapters.request_models import ChatPart
from turngate.protocol.content import Content
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject, encode, parse


def input_parts(parts: list[ChatPart]) -> list[JsonObject]:
    """Data parts are left out. They belong to the application, and the SDK keeps them from a model too."""
    return [
        image_part(part.url) if part.type == "file" else {"type": part.type, "text": part.text}
        for part in parts
        if not part.type.startswith("data-")
    ]


def output_to_content(output: Any) -> Content:
    """Text stays text, a list of parts with an image stays parts, and any other output becomes JSON."""
    if isinstance(output, str):
        return output
    if isinstance(output, list):
        parts = [part for part in map(_output_part, output) if part]
        if len(parts) == len(output) and any(part["type"] == "image_url" for part in parts):
            return parts
    return encode(output).decode()


def _output_part(value: Any) -> JsonObject | None:
    match value:
        case {"type": "text", "text": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "file", "url": str(url)} if url.startswith("data:image/"):
            return image_part(url)
    return None


def content_to_output(content: Content) -> Any:
    if isinstance(content, list):
        return [part if part["type"] == "text" else _file(part["image_url"]["url"]) for part in content]
    if content.startswith(("{", "[")):
        with contextlib.suppress(TurngateError):
            return parse(content.encode())
    return content


def _file(url: str) -> JsonObject:
    return {"type": "file", "mediaType": media_type(url), "url": url}
