"""Jan's content as Oda's blocks. Oda stores a malformed block unchecked, and the session never recovers."""

import base64
import re

from turngate.protocol.content import check_content, decode_image
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.parts import Content, TextPart, as_parts

_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF.{4}WEBP", re.DOTALL),
}


def to_blocks(content: Content, label: str, *, allow_empty: bool = False) -> list[JsonObject]:
    """Checked blocks, or a `TurngateError` that names `label`."""
    parts = as_parts(check_content(content, label, allow_empty=allow_empty))
    return [
        {"type": "text", "text": part.text} if isinstance(part, TextPart) else _image(part.url, label)
        for part in parts
    ]


def has_image(blocks: list[JsonObject]) -> bool:
    return any(block["type"] == "image" for block in blocks)


def _image(url: str, label: str) -> JsonObject:
    # Oda insists on the true type and on canonical base64, so both are derived from the bytes.
    _, data = decode_image(url)
    for media_type, signature in _SIGNATURES.items():
        if signature.match(data):
            return {"type": "image", "mimeType": media_type, "data": base64.b64encode(data).decode()}
    raise TurngateError("invalid_request", f"an image in '{label}' is not a PNG, JPEG, GIF or WebP file")
