"""Turns an MCP tool's result into content that every model and runtime takes."""

from collections.abc import Sequence
from urllib.parse import unquote

from mcp import types

from turngate.protocol.conversation.content import check_content
from turngate.protocol.conversation.parts import (
    FilePart,
    FileReference,
    ImagePart,
    Part,
    TextPart,
    files_of,
    images_of,
    text_of,
)
from turngate.protocol.conversation.uploads import MAX_FILES, clean_filename
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import encode, too_deep
from turngate.protocol.limits import MAX_JSON_DEPTH
from turngate.protocol.tools import Answer
from turngate.protocol.utils.redact import hide_keys
from turngate.tools.mcp.limits import MAX_RESULT_CHARACTERS

MAX_BLOCKS = 1000


def to_answer(result: types.CallToolResult, secrets: Sequence[str] = ()) -> Answer:
    """What cannot be passed on is replaced by a note, so the model still learns that the tool ran."""
    parts: list[Part] = []
    for block in result.content[:MAX_BLOCKS]:
        part = _to_part(block)
        # No secret could be removed from the file of an error.
        if isinstance(part, FilePart) and (result.is_error or len(files_of(parts)) == MAX_FILES):
            part = TextPart(f"[the file '{part.file.filename}' was left out]")
        parts.append(_checked(part, parts) if isinstance(part, ImagePart) else part)
    if len(result.content) > MAX_BLOCKS:
        parts.append(TextPart(f"[{len(result.content) - MAX_BLOCKS} more blocks were left out]"))
    details = None
    if result.structured_content is not None:
        structured = encode(result.structured_content)
        # Servers are asked to repeat it as text, and most do.
        if not any(isinstance(block, types.TextContent) and block.text.strip() for block in result.content):
            parts.append(TextPart(structured.decode()))
        if len(structured) <= MAX_RESULT_CHARACTERS and not too_deep(structured, MAX_JSON_DEPTH // 2):
            details = {"structuredContent": result.structured_content}
    if result.is_error:  # A server that refuses a key often quotes it.
        parts = [TextPart(hide_keys(p.text, secrets)) if isinstance(p, TextPart) else p for p in parts]
        details = None
    parts = _shortened(parts)
    return Answer(
        parts if images_of(parts) or files_of(parts) else text_of(parts), bool(result.is_error), details
    )


def _to_part(block: types.ContentBlock) -> Part:
    match block:
        case types.TextContent():
            return TextPart(block.text)
        case types.ImageContent():
            return _image(block.mime_type, block.data)
        case types.ResourceLink():
            about = block.model_dump(by_alias=True, include={"uri", "name", "description", "mime_type"})
            return TextPart(f"[resource link] {encode({k: v for k, v in about.items() if v}).decode()}")
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return TextPart(f"[resource {resource.uri}]\n{resource.text}")
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            return _blob(blob)
    return TextPart(f"[{block.type} content was left out]")


def _blob(blob: types.BlobResourceContents) -> Part:
    if (media_type := blob.mime_type or "").startswith("image/"):
        return _image(media_type, blob.blob)
    name = clean_filename(unquote(blob.uri.partition("?")[0]))  # A query may hold a key.
    return FilePart(FileReference(filename=name, file_data=f"data:;base64,{blob.blob}"))


def _image(media_type: str, data: str) -> ImagePart:
    return ImagePart.from_url(f"data:{media_type};base64,{''.join(data.split())}")


def _checked(image: ImagePart, earlier: list[Part]) -> Part:
    try:
        check_content([*images_of(earlier), image], "content")
    except TurngateError as error:
        return TextPart(f"[an image was left out: {error.detail}]")
    return image


def _shortened(parts: list[Part]) -> list[Part]:
    kept: list[Part] = []
    room = MAX_RESULT_CHARACTERS
    for part in parts:
        if not isinstance(part, TextPart):
            kept.append(part)
            continue
        if room > 0 and part.text:
            kept.append(TextPart(part.text[:room]))
        room -= len(part.text)
    if room < 0:
        kept.append(TextPart(f"[{-room} more characters were left out]"))
    return kept
