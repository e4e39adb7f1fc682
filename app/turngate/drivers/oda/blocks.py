"""Jan's content as Oda's blocks. Oda stores a malformed block unchecked, and the session never recovers."""

import base64

from turngate.protocol.conversation.content import check_content, decode_image, image_type
from turngate.protocol.conversation.parts import Content, ImagePart, as_parts, text_of
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject


def to_blocks(content: Content, label: str, *, allow_empty: bool = False) -> list[JsonObject]:
    """Checked blocks, or a `TurngateError` that names `label`."""
    parts = as_parts(check_content(content, label, allow_empty=allow_empty))
    return [
        _image(part.url, label) if isinstance(part, ImagePart) else {"type": "text", "text": text_of([part])}
        for part in parts
    ]


def has_image(blocks: list[JsonObject]) -> bool:
    return any(block["type"] == "image" for block in blocks)


def _image(url: str, label: str) -> JsonObject:
    # Oda insists on the true type and on canonical base64, so both are derived from the bytes.
    data = decode_image(url)
    if media_type := image_type(data):
        return {"type": "image", "mimeType": media_type, "data": base64.b64encode(data).decode()}
    raise TurngateError("invalid_request", f"an image in '{label}' is not a PNG, JPEG, GIF or WebP file")
