"""Checks the content that comes from outside, against Jan's rules and caps."""

import base64
import re
from collections.abc import Callable
from typing import Any

import msgspec

from turngate.protocol.conversation.parts import (
    Content,
    FilePart,
    FileReference,
    ImagePart,
    Part,
    PdfPart,
    TextPart,
    files_of,
    images_of,
    text_of,
)
from turngate.protocol.conversation.uploads import MAX_FILES
from turngate.protocol.errors import TurngateError
from turngate.protocol.limits import IMAGE_TYPES, MAX_IMAGE_BYTES, MAX_IMAGES, MAX_MESSAGE_IMAGE_BYTES

_IMAGE_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF.{4}WEBP", re.DOTALL),
}
_SIGNATURE_CHARACTERS = 16


def check_content(value: Any, label: str, *, allow_empty: bool = False) -> Content:
    """Check content for a runtime, and return it without unknown fields. Errors are worded as Jan's are.

    `label` names the content in errors. `allow_empty` admits blank text, which a tool may answer with.
    """
    return _check(value, label, allow_empty, _check_runtime_part)


def check_caller_content(value: Any, label: str, *, allow_empty: bool = False) -> Content:
    """As `check_content`, for what the gateway is given. That may hold file parts."""
    content = _check(value, label, allow_empty, _check_caller_part)
    if isinstance(content, list):
        content = [_with_true_type(part, is_result=allow_empty) for part in content]
    if len(files_of(content)) > MAX_FILES:
        raise _too_large(f"message carries more than {MAX_FILES} files")
    return content


def _check(value: Any, label: str, allow_empty: bool, check_part: Callable[[Any, str], Part]) -> Content:
    if isinstance(value, str):
        if not allow_empty and (not value or value.isspace()):
            raise _invalid(f"'{label}' text is empty")
        return value
    if not isinstance(value, list):
        raise _invalid(f"'{label}' must be text or content parts")
    if not value:
        raise _invalid(f"'{label}' content is empty")
    parts = [check_part(part, label) for part in msgspec.to_builtins(value)]
    urls = [image.url for image in images_of(parts)]
    if len(urls) > MAX_IMAGES:
        raise _too_large(f"message carries more than {MAX_IMAGES} images")
    total = sum(len(decode_image(url)) for url in urls)
    if total > MAX_MESSAGE_IMAGE_BYTES:
        raise _too_large(f"images total {total} bytes decoded, over the {MAX_MESSAGE_IMAGE_BYTES} byte cap")
    if not urls and not text_of(parts).strip():
        raise _invalid(f"'{label}' content carries neither text nor an image")
    return parts


def decode_image(url: str) -> bytes:
    """The bytes of a `data:` URL."""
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
    except ValueError:
        raise _invalid("image data is not valid base64") from None
    if not data:
        raise _invalid("image data is empty")
    if len(data) > MAX_IMAGE_BYTES:
        raise _too_large(f"image is {len(data)} bytes decoded, over the {MAX_IMAGE_BYTES} byte cap")
    return data


def image_type(data: bytes) -> str | None:
    """The media type of an image, read from its first bytes."""
    return next((name for name, signature in _IMAGE_SIGNATURES.items() if signature.match(data)), None)


def labelled_image(url: str) -> ImagePart | None:
    """The image in a base64 `data:` URL under its true type, or None if the URL holds something else."""
    header, _, payload = url.partition(",")
    try:
        media_type = image_type(base64.b64decode(payload.lstrip()[:_SIGNATURE_CHARACTERS]))
    except ValueError:
        return None
    if not (media_type and header.startswith("data:") and "base64" in header.lower().split(";")):
        return None
    image = ImagePart.from_url(url)
    return (
        image if image.media_type == media_type else ImagePart.from_url(f"data:{media_type};base64,{payload}")
    )


def _check_caller_part(part: Any, label: str) -> Part:
    match part:
        case {"type": "file", "file": {"file_data": str(data)} as file} if not file.get("file_id"):
            if not isinstance(filename := file.get("filename"), str | None):
                raise _invalid(f"the 'filename' of a file part of '{label}' must be a string")
            return FilePart(FileReference(filename=filename, file_data=data))
        case {"type": "file", "file": {"file_id": str(file_id)} as file} if not file.get("file_data"):
            return FilePart(FileReference(file_id))
        case {"type": "file"}:
            raise _invalid(f"a file part of '{label}' needs either 'file.file_id' or 'file.file_data'")
    return _check_part(part, label, "text, image_url, file")


def _with_true_type(part: Part, *, is_result: bool) -> Part:
    """An image gets its true type. An input that is only labelled as one is a file, which may be refused."""
    if not isinstance(part, ImagePart):
        return part
    return labelled_image(part.url) or (part if is_result else FilePart(FileReference(file_data=part.url)))


def _check_runtime_part(part: Any, label: str) -> Part:
    match part:
        case {"type": "pdf", "filename": str(name), "url": str(url), "pages": int(pages), "text": str(text)}:
            return PdfPart(name, url, pages, text)
    return _check_part(part, label, "text, image_url")


def _check_part(part: Any, label: str, known: str) -> Part:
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
    raise _invalid(f"unsupported content part '{str(kind)[:64]}' ({known})")


def _invalid(detail: str) -> TurngateError:
    return TurngateError("invalid_request", detail)


def _too_large(detail: str) -> TurngateError:
    return TurngateError("too_large", detail)
