"""Oda's content blocks, to and from the agent loop's content."""

from typing import Any

import msgspec

from turngate.protocol.conversation.content import check_content
from turngate.protocol.conversation.parts import Content, ImagePart, TextPart, as_parts, text_of
from turngate.protocol.jsonio import JsonObject
from turngate.runtime.transports.oda.routes import refused


class _ImageBlock(msgspec.Struct, tag="image", rename="camel"):
    mime_type: str
    data: str


def from_blocks(value: Any) -> Content:
    try:
        blocks = msgspec.convert(value, list[TextPart | _ImageBlock])
    except msgspec.ValidationError as error:
        raise refused(f"contentBlocks must be a list of text and image blocks: {error}") from None
    parts = [
        ImagePart.from_url(f"data:{block.mime_type};base64,{block.data}")
        if isinstance(block, _ImageBlock)
        else block
        for block in blocks
    ]
    return check_content(msgspec.to_builtins(parts), "contentBlocks")


def to_blocks(content: Content) -> list[JsonObject]:
    """In events an image is a reference, so that its bytes are not sent back."""
    return [
        _reference(part) if isinstance(part, ImagePart) else text_block(text_of([part]))
        for part in as_parts(content)
    ]


def text_block(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def _reference(image: ImagePart) -> JsonObject:
    sha256, size = image.digest
    attachment = {"attachmentId": f"sha256:{sha256}", "mediaType": image.media_type, "bytes": size}
    return {"type": "image", "attachment": attachment}
