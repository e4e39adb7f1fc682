"""Checks the content that comes from outside, against Jan's rules and caps."""

import base64
import binascii
from typing import Any

import msgspec

from turngate.protocol.errors import TurngateError
from turngate.protocol.limits import IMAGE_TYPES, MAX_IMAGE_BYTES, MAX_IMAGES, MAX_MESSAGE_IMAGE_BYTES
from turngate.protocol.parts import Content, ImagePart, Part, TextPart, images_of, text_of


def check_content(value: Any, label: str, *, allow_empty: bool = False) -> Content:
    """Return `value` as content with nothing extra in it, or refuse it in Jan's words.

    `label` names it in errors; `allow_empty` admits blank text, as a tool may answer.
    """
    if isinstance(value, str):
        if not allow_empty and not value.strip():
            raise _invalid(f"'{label}' text is empty")
        return value
    if not isinstance(value, list):
        raise _invalid(f"'{label}' must be text or content parts")
    if not value:
        raise _invalid(f"'{label}' content is empty")
    parts = [_check_part(part, label) for part in msgspec.to_builtins(value)]
    urls = [image.url for image in images_of(parts)]
    if len(urls) > MAX_IMAGES:
        raise _too_large(f"message carries more than {MAX_IMAGES} images")
    total = sum(len(decode_image(url)[1]) for url in urls)
    if total > MAX_MESSAGE_IMAGE_BYTES:
        raise _too_large(f"images total {total} bytes decoded, over the {MAX_MESSAGE_IMAGE_BYTES} byte cap")
    if not urls and not text_of(parts).strip():
        raise _invalid(f"'{label}' content carries neither text nor an image")
    return parts


def decode_image(url: str) -> tuple[str, bytes]:
    """The media type and bytes of a `data:` URL."""
    header, comma, payload = url.partition(",")
    if not header.startswith("data:") or not comma:
        raise _invalid("image url must be a data: URL")
    media_type, *options = header.removeprefix("data:").lower().split(";")
    if media_type not in IMAGE_TYPES:
        raise _invalid(f"unsupported image type '{media_type[:64]}' ({', '.join(IMAGE_TYPES)})")
    if "base64" not in options:
        raise _invalid("image url must be base64-encoded")
    try:
        data = base64.b64decode(payload, validate=True)
    except (binascii.Error, ValueError):
        raise _invalid("image data is not valid base64") from None
    if not data:
        raise _invalid("image data is empty")
    if len(data) > MAX_IMAGE_BYTES:
        raise _too_large(f"image is {len(data)} bytes decoded, over the {MAX_IMAGE_BYTES} byte cap")
    return media_type, data


def _check_part(part: Any, label: str) -> Part:
    kind = part.get("type") if isinstance(part, dict) else None
    if kind == "text":
        if not isinstance(part.get("text"), str):
            raise _invalid(f"a text part of '{label}' needs a string 'text'")
        return TextPart(part["text"])
    if kind == "image_url":
        image = part.get("image_url")
        if not isinstance(image, dict) or not isinstance(image.get("url"), str):
            raise _invalid(f"an image part of '{label}' needs 'image_url.url'")
        # The `base64` command and MIME encoders wrap their lines.
        return ImagePart.from_url("".join(image["url"].split()))
    raise _invalid(f"unsupported content part '{str(kind)[:64]}' (text, image_url)")


def _invalid(detail: str) -> TurngateError:
    return TurngateError("invalid_request", detail)


def _too_large(detail: str) -> TurngateError:
    return TurngateError("too_large", detail)
